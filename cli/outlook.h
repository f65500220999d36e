/* Where a model runs, and the command that gets it to where it does not. */
#ifndef CLI_OUTLOOK_H
#define CLI_OUTLOOK_H

#include "cli/summary.h"
#include "ternkit/convert/route.h"

typedef struct cli_outlook {
    const tk_runtime *runtime;
    tk_prospect prospect;
    tk_route route;
    const char *command; /* or NULL; it lasts until exit */
} cli_outlook;

/* Also appends it to the JSON array `entries`. */
bool cli_find_outlook(cli_app *app, const tk_model *model, const tk_runtime *runtime,
                      json_t *entries, cli_outlook *outlook);

/* "runs on", "refused by" and "nonsense in". */
void cli_summarize_outlook(cli_summary *summary, const tk_model *model);

#endif
