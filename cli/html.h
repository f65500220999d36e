/* --html: one self-contained page about a model. */
#ifndef CLI_HTML_H
#define CLI_HTML_H

#include "cli/app.h"
#include "ternkit/verify/stats.h"

/* --html and --force. The functions do nothing without --html. */
extern const cli_option cli_html_options[];

/* Whether the page may be written: a way to fail before long work. Open the models first. */
bool cli_check_html(cli_app *app);

/* Writes the findings so far, where the bytes go, and heat maps. Each array has an item for each
 * tensor, or is NULL. `errors` are
 * relative, and NaN for a tensor that was not compared. No open model is ever replaced. */
bool cli_write_html(cli_app *app, const tk_model *model, const tk_stats *stats,
                    const double *errors);

#endif
