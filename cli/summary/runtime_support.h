/* Where a model runs, and the command that gets it to where it does not. */
#ifndef CLI_SUMMARY_RUNTIME_SUPPORT_H
#define CLI_SUMMARY_RUNTIME_SUPPORT_H

#include "cli/summary/summary.h"
#include "convert/route/route.h"

typedef struct cli_support {
    const tk_runtime *runtime;
    tk_support support;
    const char *description; /* the runtime's title, and then the reason if there is one */
    tk_route route;
    const char *command; /* that takes the route, or NULL if there is none; it lasts until exit */
} cli_support;

/* Fills `supports` for `count` runtimes, and appends each to the JSON array `entries`. */
bool cli_find_support(cli_app *app, const tk_model *model, const tk_runtime *runtimes, size_t count,
                      json_t *entries, cli_support *supports);

/* "Exact as Q4_0, 4.29 GiB", if `item->command` is not NULL. */
tk_label cli_route_label(const cli_support *item);

/* Adds the lines "runs on", "refused by", "nonsense in" and "not sure of". */
void cli_summarize_support(cli_summary *summary, const tk_model *model);

/* Whether errors keep the model from being judged against the runtimes. A truncated file can still
 * be judged. The caller must have run tk_check_model with the app's report. */
bool cli_has_header_errors(cli_app *app, const tk_model *model);

#endif
