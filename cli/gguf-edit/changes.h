/* What an edit changed, in text and in JSON. */
#ifndef CLI_GGUF_EDIT_CHANGES_H
#define CLI_GGUF_EDIT_CHANGES_H

#include "cli/app/app.h"
#include "convert/plan/plan.h"

/* Says how the plan's keys, tensors and container differ from its model's. */
bool cli_describe_changes(cli_app *app, const tk_plan *plan);

#endif
