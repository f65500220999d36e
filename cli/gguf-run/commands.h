/* The subcommands of gguf-run, each in the file of its name, and what they share. */
#ifndef CLI_GGUF_RUN_COMMANDS_H
#define CLI_GGUF_RUN_COMMANDS_H

#include "cli/app/app.h"
#include "cli/html/html.h"
#include "convert/calibrate/corpus.h"
#include "infer/score.h"

bool cli_score(cli_app *app);
bool cli_prompt(cli_app *app);
bool cli_generate_text(cli_app *app);
bool cli_save_own_text(cli_app *app); /* for generate --save-text */
bool cli_score_choices(cli_app *app); /* for score --choices */
bool cli_trace(cli_app *app);
bool cli_imatrix(cli_app *app);
bool cli_sensitivity(cli_app *app); /* in imatrix.c */

/* Each MODEL, and then the model of --against if there is one. */
typedef struct cli_models {
    const tk_model *models[TK_MAX_MODELS];
    tk_network *networks[TK_MAX_MODELS];
    size_t count;
    tk_precision precision;
} cli_models;

typedef bool cli_job(cli_app *app, const cli_models *models);

/* Opens each MODEL, with its adapters, and `reference`, which may be NULL, and runs the job on
 * them. */
bool cli_with_models(cli_app *app, const char *reference, cli_job *job);

/* The model's keys and tensors with each --lora merged. The caller frees it. */
tk_header *cli_merged_header(cli_app *app, const tk_model *model);

/* Fails if a file of a model or an adapter has been written since it was opened. */
bool cli_check_unchanged(cli_app *app);

/* A job for all the models, with no text yet. */
tk_batch_job cli_batch_job_of(const cli_models *models);

/* Reads and tokenizes --text, and cuts it as --context, --chunks and --memory say. */
bool cli_read_batch_job(cli_app *app, const cli_models *models, tk_batch_job *job);

/* Has the model write a text instead, as --context, --chunks and --seed say. `corpus` starts as
 * zeros, and the caller frees its arena. */
bool cli_write_own_text(cli_app *app, const cli_models *models, tk_corpus *corpus,
                        tk_batch_job *job);

/* Prints how much text was run, and how long that took. */
void cli_describe_chunks(cli_app *app, tk_chunks chunks);

/* Whether --chat or --messages is given; and its text by the model's template, which lasts until
 * exit. */
bool cli_has_chat(const cli_app *app);
const char *cli_render_chat(cli_app *app, const tk_header *header, size_t *size);

/* Fails unless exactly one of those, --prompt and --tokens is given. */
bool cli_require_prompt(cli_app *app);

/* Reads a prompt of 1 to `most` tokens. All but --tokens need a `vocabulary`. */
bool cli_read_prompt(cli_app *app, const tk_network *network, const tk_vocabulary *vocabulary,
                     size_t most, tk_chunks *prompt);

/* What the page of score --html plots. */
typedef struct cli_plot {
    const tk_scores *measurement;
    size_t length;                /* of a chunk, in tokens */
    const char *text, *reference; /* paths; `reference` may be NULL */
} cli_plot;

/* A cli_page_body whose context is a cli_plot. */
void cli_page_plot(cli_page *page, const void *context);

#endif
