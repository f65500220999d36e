/* --html: one self-contained page about a model. */
#ifndef CLI_HTML_HTML_H
#define CLI_HTML_HTML_H

#include "cli/app/app.h"
#include "verify/weights/stats.h"

/* --html and --force. cli_check_html and cli_write_page do nothing without --html. */
extern const cli_option cli_html_options[];

/* Checks that the page may be written, so as to fail before long work. Open the models first. */
bool cli_check_html(cli_app *app);

/* What the heat maps show. Each array has an item for each tensor, or is NULL. */
typedef struct cli_map_data {
    const tk_stats *stats;
    const double *errors; /* relative; NaN for a tensor that was not compared */
} cli_map_data;

enum { CLI_MAX_KINDS = 64 };

/* The tensors that share a name, but for its "blk.N.". */
typedef struct cli_kind {
    const char *name;
    const tk_tensor *largest;
    bool in_layers; /* the names start with "blk.N." */
    bool is_mixed;  /* the types differ */
    uint64_t tensors, weights, bytes;
} cli_kind;

/* A page being built in memory. */
typedef struct cli_page {
    cli_app *app;
    const tk_model *model;
    cli_kind kinds[CLI_MAX_KINDS]; /* in the file's order; any more are left out */
    size_t kind_count;
    tk_buffer html; /* incomplete if the report has "system.memory" */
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

/* Appends the maps that have anything to show. */
void cli_page_heat_maps(cli_page *page, const cli_map_data *data);

typedef void cli_page_body(cli_page *page, const void *context);

/* Writes a page with a title, and a body that may list the findings with cli_page_findings. */
bool cli_write_page(cli_app *app, const tk_model *model, cli_page_body *body, const void *context);
void cli_page_findings(cli_page *page);

/* The body for a model: its summary, the findings so far, where the bytes go, and heat maps. The
 * context is a cli_map_data. */
void cli_page_model(cli_page *page, const void *context);

#endif
