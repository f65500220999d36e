/* An HTML page being built in memory, with the model's tensors grouped into kinds . */
#ifndef CLI_HTML_PAGE_H
#define CLI_HTML_PAGE_H

#include "cli/app/app.h"
#include "verify/weights/stats.h"

enum { CLI_MAX_KINDS = 64 };

/* The tensors that share a name, but for its "blk.N.". */
typedef struct cli_kind {
    const char *name;
    const tk_tensor *largest;
    bool in_layers; /* the names start with "blk.N." */
    bool is_mixed;  /* the types differ */
    uint64_t tensors, weights, bytes;
} cli_kind;

typedef struct cli_page {
    cli_app *app;
    const tk_model *model;
    cli_kind kinds[CLI_MAX_KINDS]; /* in the file's order; any more are left out */
    size_t kind_count;
    tk_buffer html;
    bool failed; /* for lack of memory */
} cli_page;

/* Sorts the model's tensors into kinds. */
void cli_page_start(cli_page *page, cli_app *app, const tk_model *model);

/* The kind's place in `kinds`, or `kind_count`. */
size_t cli_page_kind_of(const cli_page *page, const tk_tensor *tensor);

/* Appends markup. Text from a file must go through cli_page_text instead. */
void cli_markup(cli_page *page, const char *format, ...) TK_PRINTF(2);

/* Each appends text, escaped for an element or a quoted attribute. A kind loses its ".weight". */
void cli_page_text(cli_page *page, const char *text);
void cli_page_kind(cli_page *page, const cli_kind *kind);

/* Appends the maps that have anything to show. See cli_write_html for the arrays. */
void cli_page_heat_maps(cli_page *page, const tk_stats *stats, const double *errors);

#endif
