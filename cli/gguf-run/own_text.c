/* The text that a model writes by itself: to measure it on, or for generate --save-text. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "core/text/json.h"

enum { OWN_CHUNKS = 32 }; /* unless --chunks says otherwise */

bool cli_write_own_text(cli_app *app, const cli_models *models, tk_corpus *corpus,
                        tk_batch_job *job)
{
    uint64_t length = TK_USUAL_CONTEXT, chunks = OWN_CHUNKS, seed = 0, memory = 0;
    if (!cli_uint(app, FLAG_CONTEXT, TK_SHORTEST_CHUNK, TK_MAX_CONTEXT, &length) ||
        !cli_uint(app, FLAG_CHUNKS, 1, TK_MAX_CALIBRATION_CHUNKS, &chunks) ||
        !cli_uint(app, FLAG_SEED, 0, UINT64_MAX, &seed) || !cli_size(app, FLAG_MEMORY, &memory))
        return false;
    corpus->options = (tk_corpus_options){.seed = seed, chunks, length, .holds_none = true, memory};
    cli_put_uint(app->json, "context", length);
    if (!tk_corpus_open(corpus, models->networks[0], false, app->report))
        return false;
    *job = (tk_batch_job){{models->networks[0]}, 1, corpus->chunks, models->precision};
    return tk_corpus_write(corpus, corpus->chunks, models->networks[0], NULL, NULL, &app->work,
                           app->report);
}

/* One line of JSON, as --calibrate and --text read it. They add the start token themselves. */
static bool append_record(cli_app *app, const tk_vocabulary *vocabulary, tk_chunks chunk,
                          const char *kind, tk_buffer *lines)
{
    tk_buffer text = {0};
    bool ok = true;
    for (size_t i = tk_vocabulary_adds_start(vocabulary); ok && i < chunk.length; i++)
        ok = tk_append_token(vocabulary, chunk.ids[i], &text, app->report);
    json_t *record =
        ok ? json_pack("{ssso}", "kind", kind, "text", cli_json_bytes(text.data, text.size)) : NULL;
    const char *line = ok ? tk_json_text(&app->arena, record, app->report) : NULL;
    tk_buffer_free(&text);
    return line && tk_buffer_format(lines, app->report, "%s\n", line);
}

static bool save_records(cli_app *app, const tk_header *header, const tk_corpus *corpus,
                         const tk_output_options *options)
{
    tk_vocabulary *vocabulary = tk_vocabulary_read(header, app->report);
    tk_buffer lines = {0};
    bool ok = vocabulary != NULL;
    for (size_t i = 0; ok && i < corpus->chunks.count; i++)
        ok = append_record(app, vocabulary, tk_chunks_from(corpus->chunks, i, 1),
                           corpus->parts[corpus->part_of[i]].name, &lines);
    cli_catch_signals();
    ok = ok && tk_output_save(cli_value(app, FLAG_SAVE_TEXT), lines.data, lines.size, options,
                              app->report);
    tk_buffer_free(&lines);
    tk_vocabulary_free(vocabulary);
    return ok;
}

static bool save_text(cli_app *app, const cli_models *models)
{
    const char *path = cli_value(app, FLAG_SAVE_TEXT);
    tk_output_options options;
    tk_corpus corpus = {0};
    tk_batch_job job;
    bool ok = cli_protect_inputs(app, FLAG_SAVE_TEXT, &options) &&
              tk_output_check(path, 0, &options, app->report) &&
              cli_write_own_text(app, models, &corpus, &job) && cli_check_unchanged(app) &&
              save_records(app, models->networks[0]->model.header, &corpus, &options);
    if (ok) {
        cli_put_text(app->json, "output", path);
        cli_put_uint(app->json, "chunks", job.chunks.count);
        cli_field(app, "wrote", "%s", path);
        cli_describe_chunks(app, job.chunks);
    }
    tk_arena_free(&corpus.arena);
    return ok;
}

bool cli_save_own_text(cli_app *app)
{
    return cli_forbid(app,
                      CLI_FLAGS(FLAG_PROMPT, FLAG_TOKENS, FLAG_CHAT, FLAG_MESSAGES, FLAG_PREDICT,
                                FLAG_TEMP, FLAG_PRECISE),
                      "a run with --save-text") &&
           cli_with_models(app, NULL, save_text);
}
