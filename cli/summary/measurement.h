/* Perplexity and KL divergence on a long text, for people and as JSON. */
#ifndef CLI_SUMMARY_MEASUREMENT_H
#define CLI_SUMMARY_MEASUREMENT_H

#include "cli/app/app.h"
#include "infer/perplexity.h"

typedef struct cli_figure {
    const char *label;
    tk_label text;
} cli_figure;

enum { CLI_MAX_FIGURES = 5 };

/* Returns how many it made. */
size_t cli_list_figures(const tk_measurement *m, bool has_reference,
                        cli_figure figures[CLI_MAX_FIGURES]);

void cli_print_measurement(cli_app *app, const tk_measurement *m, bool has_reference);
void cli_put_measurement(json_t *object, const tk_measurement *m, bool has_reference);

/* For tk_measuring's `tell`. */
void cli_show_measurement(const tk_measurement *so_far);

#endif
