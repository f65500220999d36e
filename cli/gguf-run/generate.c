/* gguf-run generate: continues a prompt, and prints each token as it comes. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "core/bytes.h"
#include "infer/generate.h"
#include "model/end_tokens.h"

enum { DEFAULT_COUNT = 128, DEFAULT_ANSWER = 1024, LONGEST_CHARACTER = 4 };

typedef struct stream {
    cli_app *app;
    const tk_vocabulary *vocabulary; /* without one, ids are printed */
    tk_end_tokens ends;
    tk_buffer ids, text;
    size_t printed; /* bytes of the text */
    bool has_ended;
} stream;

/* Prints the new text. A token may end inside a UTF-8 character, whose bytes then wait for the next
 * token. */
static bool print_text(stream *s, bool is_last)
{
    const char *text = s->text.data;
    size_t start = s->printed;
    for (size_t length; !s->app->json && s->printed < s->text.size;
         s->printed += tk_max(length, 1)) {
        size_t left = s->text.size - s->printed;
        length = tk_utf8_decode(text + s->printed, left, &(uint32_t){0});
        if (length == 0 && left < LONGEST_CHARACTER && !is_last)
            break;
    }
    cli_clear_progress();
    bool ok = s->printed == start || cli_print_lines(s->app, text + start, s->printed - start);
    fflush(stdout);
    return ok;
}

static bool add_token(stream *s, uint32_t id, tk_report *report)
{
    return s->vocabulary ? tk_append_token(s->vocabulary, id, &s->text, report)
                         : tk_buffer_format(&s->text, report, s->text.size ? ",%u" : "%u", id);
}

static atomic_bool has_lost_pages;

/* Each token takes all of the weights, so copying them out of the system's cache would cost as much
 * as multiplying them. A file that cannot be mapped is read. */
static void map_weights(const tk_model *model)
{
    if (model->format || !tk_process_catch_lost_pages(&has_lost_pages))
        return;
    for (size_t i = 0; i < model->shard_count; i++)
        tk_file_map(model->shards[i].file, NULL);
}

static bool check_pages(cli_app *app)
{
    return !has_lost_pages ||
           (cli_check_unchanged(app) &&
            TK_FAIL(app->report, "system.io", tk_nowhere(),
                    "A part of the model could not be read. Check its disk, and try again."));
}

static bool on_token(void *context, uint32_t *id, bool *is_done, tk_report *report)
{
    stream *s = context;
    if (!check_pages(s->app))
        return false;
    s->app->work.stage = NULL; /* from now on, the text shows the progress */
    s->has_ended = tk_end_tokens_has(&s->ends, *id);
    *is_done = s->has_ended || ferror(stdout);
    return s->has_ended || (tk_buffer_append(&s->ids, id, sizeof *id, report) &&
                            add_token(s, *id, report) && print_text(s, false));
}

static bool write_text(stream *s, const cli_models *models, tk_generation *job)
{
    cli_app *app = s->app;
    const tk_network *network = models->networks[0];
    const char *prompt = cli_value(app, FLAG_PROMPT);
    size_t echo = prompt ? strlen(prompt) : 0, context = network->model.context;
    if (!cli_read_prompt(app, network, s->vocabulary, TK_MAX_CONTEXT, &job->prompts) ||
        (echo > 0 && !tk_buffer_append(&s->text, prompt, echo, app->report)))
        return false;
    tk_work_begin(&app->work, "reading the prompt",
                  tk_divide_up(job->prompts.length, TK_STEP_TOKENS) * tk_pass_bytes(network));
    bool ok = tk_generate(models->networks[0], job, &app->work, app->report) && print_text(s, true);
    if (s->printed > 0)
        putchar('\n');
    if (!ok)
        return false;
    size_t count = s->ids.size / sizeof(uint32_t);
    if (context > 0 && job->prompts.length + count > context)
        tk_note(
            app->report, "run.long_context", tk_nowhere(),
            "The text is longer than the model's context of %zu tokens, so its end may be poor.",
            context);
    if (cli_has_chat(app) && !s->has_ended && count == job->count)
        tk_note(app->report, "run.unfinished", tk_nowhere(),
                "The answer had not ended after %zu token%s." TK_CURE "Allow more with -n.", count,
                tk_plural(count));
    cli_put_ids(app->json, "generated", s->ids.data, count);
    cli_put(app->json, "text",
            cli_json_bytes(s->text.size ? (char *)s->text.data + echo : "", s->text.size - echo));
    cli_put_bool(app->json, "ended", s->has_ended);
    return cli_check_unchanged(app);
}

static bool generate(cli_app *app, const cli_models *models)
{
    stream s = {app, .ends = tk_end_tokens_of(models->networks[0]->model.header, TK_ENDS_IN_CHAT)};
    uint64_t count = cli_has_chat(app) ? DEFAULT_ANSWER : DEFAULT_COUNT;
    tk_generation job = {.precision = models->precision, on_token, &s};
    if (!cli_uint(app, FLAG_PREDICT, 1, TK_MAX_CONTEXT, &count) ||
        !cli_real(app, FLAG_TEMP, 0, 100, &job.temperature) ||
        !cli_uint(app, FLAG_SEED, 0, UINT64_MAX, &job.seed))
        return false;
    job.count = count;
    map_weights(models->models[0]);
    bool has_ids = cli_has(app, FLAG_TOKENS);
    tk_report *found = has_ids ? tk_report_quiet(app->report) : app->report;
    tk_vocabulary *vocabulary = tk_vocabulary_read(models->networks[0]->model.header, found);
    s.vocabulary = vocabulary;
    bool ok = (vocabulary || (has_ids && !tk_report_blames_environment(app->report))) &&
              write_text(&s, models, &job);
    tk_vocabulary_free(vocabulary);
    tk_buffer_free(&s.ids);
    tk_buffer_free(&s.text);
    return ok;
}

bool cli_generate_text(cli_app *app)
{
    if (cli_has(app, FLAG_SAVE_TEXT))
        return cli_save_own_text(app);
    return cli_forbid(app, CLI_FLAGS(FLAG_CHUNKS, FLAG_CONTEXT, FLAG_MEMORY, FLAG_FORCE),
                      "a run without --save-text") &&
           cli_require_prompt(app) && cli_requires(app, FLAG_SEED, FLAG_TEMP) &&
           cli_with_models(app, NULL, generate);
}
