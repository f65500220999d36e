/* What tk_plan_run shares with other writers. */
#ifndef TK_CONVERT_RUN_H
#define TK_CONVERT_RUN_H

#include "ternkit/convert/plan.h"

/* The last check before files get their names: with `strict`, a warning is a refusal. */
bool tk_may_commit(const tk_write_options *options, tk_report *report);

#endif
