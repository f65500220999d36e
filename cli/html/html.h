/* --html: one self-contained page about a model. */
#ifndef CLI_HTML_HTML_H
#define CLI_HTML_HTML_H

#include "cli/html/page.h"

/* --html and --force. The functions do nothing without --html. */
extern const cli_option cli_html_options[];

/* Checks that the page may be written, so as to fail before long work. Open the models first. */
bool cli_check_html(cli_app *app);

/* Writes the findings so far, where the bytes go, and heat maps. Each array has an item for each
 * tensor, or is NULL. `errors` are relative, and NaN for a tensor that was not compared. */
bool cli_write_html(cli_app *app, const tk_model *model, const tk_stats *stats,
                    const double *errors);

/* Writes a page with the same title and style but another body, which may list the findings with
 * cli_page_findings. */
typedef void cli_page_body(cli_page *page, const void *context);
bool cli_write_page(cli_app *app, const tk_model *model, cli_page_body *body, const void *context);
void cli_page_findings(cli_page *page);

#endif
