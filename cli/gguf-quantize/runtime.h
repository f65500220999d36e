/* --for: the types that a runtime needs, and what to do there next. */
#ifndef CLI_GGUF_QUANTIZE_RUNTIME_H
#define CLI_GGUF_QUANTIZE_RUNTIME_H

#include "cli/app/app.h"
#include "convert/route/route.h"

extern const cli_option cli_goal_options[];

/* Leaves the goal without a runtime if there is no --for. */
bool cli_read_goal(cli_app *app, const char *output, bool has_type, tk_goal *goal);

/* Prints the runtime, the types and the next command, after the plan has run. `choice` is NULL if
 * the user named the type. */
bool cli_describe_route(cli_app *app, const tk_plan *plan, const tk_goal *goal,
                        const tk_choice *choice);

#endif
