/* A file as a runtime would load it, and whether two can be compared. */
#ifndef TK_VERIFY_RUN_RUNNABLE_H
#define TK_VERIFY_RUN_RUNNABLE_H

#include "gguf/model.h"
#include "hadamard/rotation.h"
#include "infer/network.h"

/* tk_network_read for a file that is whole, and is a model. */
tk_network *tk_network_of(const tk_model *model, tk_report *report);

bool tk_require_same_vocabulary(const tk_network *network, const tk_network *reference,
                                tk_report *report);

/* The rotation as runtimes apply it. Sign tables that they ignore are left out. Any other error
 * gives no rotation and a note, since a runtime then refuses the file or ignores the keys.
 * `is_suspect` is tk_rotation_peek's. */
tk_rotation *tk_rotation_as_applied(const tk_header *header, bool *is_suspect, tk_report *report);

#endif
