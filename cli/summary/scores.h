/* Perplexity and KL divergence on a long text, for people and as JSON. */
#ifndef CLI_SUMMARY_SCORES_H
#define CLI_SUMMARY_SCORES_H

#include "cli/app/app.h"
#include "infer/score.h"

typedef struct cli_figure {
    const char *label;
    tk_label text;
} cli_figure;

enum { CLI_MAX_FIGURES = 5 };

/* Fills `figures` with the lines to print, and returns their number. */
size_t cli_list_figures(const tk_scores *m, bool has_reference,
                        cli_figure figures[CLI_MAX_FIGURES]);

void cli_print_scores(cli_app *app, const tk_scores *m, bool has_reference);
void cli_put_scores(json_t *object, const tk_scores *m, bool has_reference);

/* The progress callback of tk_scoring: puts the score so far on the progress bar. */
void cli_show_running_score(const tk_scores *so_far);

#endif
