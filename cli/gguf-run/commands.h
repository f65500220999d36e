/* The commands of gguf-run, and what they share. */
#ifndef CLI_GGUF_RUN_COMMANDS_H
#define CLI_GGUF_RUN_COMMANDS_H

#include "cli/html/page.h"
#include "infer/perplexity.h"

/* MODEL, and the model of --against if there is one. */
typedef struct cli_models {
    const tk_model *models[TK_MAX_MODELS];
    tk_subject subjects[TK_MAX_MODELS];
    size_t count;
    tk_precision precision;
} cli_models;

typedef bool cli_job(cli_app *app, const cli_models *models);

/* Opens MODEL and `reference`, which may be NULL, and runs the job on them. */
bool cli_with_models(cli_app *app, const char *reference, cli_job *job);

/* Fails if a model's file has been written since it was opened. */
bool cli_check_unchanged(cli_app *app, const cli_models *models);

/* From --text, --context, --chunks and --memory. */
bool cli_read_batch_job(cli_app *app, const cli_models *models, tk_batch_job *job);

/* From --prompt or --tokens: from 1 to `most` tokens. `vocabulary` may be NULL with the second. */
bool cli_read_prompt(cli_app *app, const tk_network *network, const tk_vocabulary *vocabulary,
                     size_t most, tk_chunks *prompt);

/* Fails unless one of those two options is given. */
bool cli_require_prompt(cli_app *app);

/* Prints what was run, and how long that took. */
void cli_tell_chunks(cli_app *app, tk_chunks chunks);

json_t *cli_json_ids(const uint32_t *ids, size_t count);

bool cli_score(cli_app *app);
bool cli_generate_text(cli_app *app);
bool cli_trace(cli_app *app);
bool cli_imatrix(cli_app *app);

/* The body of score's page. Its context is a cli_plot. */
typedef struct cli_plot {
    const tk_measurement *measurement;
    size_t length; /* of a chunk */
    const char *text, *reference;
} cli_plot;

void cli_page_plot(cli_page *page, const void *context);

#endif
