/* Where a model runs, and the command that gets it to where it does not. */
#ifndef CLI_SUMMARY_RUNTIME_SUPPORT_H
#define CLI_SUMMARY_RUNTIME_SUPPORT_H

#include "cli/summary/summary.h"
#include "convert/route/route.h"

typedef struct cli_support {
    const tk_runtime *runtime;
    tk_support support;
    tk_route route;
    tk_label types;      /* that the route takes */
    const char *command; /* or NULL; it lasts until exit */
} cli_support;

/* For `count` neighbours in tk_runtimes. It also appends each to the JSON array `entries`. */
bool cli_find_support(cli_app *app, const tk_model *model, const tk_runtime *runtimes, size_t count,
                      json_t *entries, cli_support *supports);

/* "Exact as Q4_0, 4.29 GiB", for one that has a command. */
tk_label cli_route_label(const cli_support *o);

/* "runs on", "refused by" and "nonsense in". */
void cli_summarize_support(cli_summary *summary, const tk_model *model);

/* Whether the model has an error other than being cut short, which leaves the support as it is.
 * The findings of tk_check_model are in the report already. */
bool cli_is_faulty(cli_app *app, const tk_model *model);

#endif
