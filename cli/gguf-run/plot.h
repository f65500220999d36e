/* The page of score --html: the figures, and how they settle as the chunks add up. */
#ifndef CLI_GGUF_RUN_PLOT_H
#define CLI_GGUF_RUN_PLOT_H

#include "cli/html/page.h"
#include "infer/score.h"

typedef struct cli_plot {
    const tk_scores *measurement;
    size_t length;                /* of a chunk, in tokens */
    const char *text, *reference; /* paths; `reference` may be NULL */
} cli_plot;

/* A cli_page_body whose context is a cli_plot. */
void cli_page_plot(cli_page *page, const void *context);

#endif
