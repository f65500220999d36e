/* Whether a file can be run, and two can be compared. */
#ifndef TK_VERIFY_RUN_RUNNABLE_H
#define TK_VERIFY_RUN_RUNNABLE_H

#include "gguf/model.h"
#include "infer/network.h"

/* tk_network_read for a file that is whole, and is a model. */
tk_network *tk_network_of(const tk_model *model, tk_report *report);

bool tk_require_same_vocabulary(const tk_network *network, const tk_network *reference,
                                tk_report *report);

#endif
