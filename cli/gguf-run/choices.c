/* gguf-run score --choices: how many multiple-choice questions each model gets right. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "infer/choices.h"

/* Puts a share of the questions into the JSON and the table, with its standard error. */
static void put_share(cli_app *app, cli_table *table, json_t *json, const char *key, size_t some,
                      size_t all)
{
    double share = (double)some / (double)all,
           error = sqrt(share * (1 - share) / fmax((double)all - 1, 1));
    cli_put_real(json, key, share);
    cli_put_real(json, tk_label_format("%s_error", key).text, error);
    cli_cell(app, table, "%.1f%% ± %.1f", 100 * share, 100 * error);
}

/* `reference` has that model's picks, or is NULL. */
static void describe_model(cli_app *app, cli_table *table, json_t *json, tk_questions questions,
                           const tk_pick *picks, const tk_pick *reference)
{
    size_t right = 0, right_per_byte = 0, same = 0;
    json_t *list = cli_put_array(json, "by_question");
    for (size_t i = 0; i < questions.count; i++) {
        const tk_question *q = &questions.items[i];
        right += picks[i].likeliest == q->answer;
        right_per_byte += picks[i].per_byte == q->answer;
        same += reference && picks[i].likeliest == reference[i].likeliest;
        json_t *entry = cli_append_object(list);
        cli_put_uint(entry, "line", q->line);
        cli_put_uint(entry, "answer", q->answer);
        cli_put_uint(entry, "choice", picks[i].likeliest);
        cli_put_uint(entry, "choice_per_byte", picks[i].per_byte);
        json_t *logprobs = cli_put_array(entry, "logprobs");
        for (size_t c = 0; logprobs && c < q->choice_count; c++)
            json_array_append_new(logprobs, cli_json_real(picks[i].logprobs[c]));
    }
    put_share(app, table, json, "accuracy", right, questions.count);
    put_share(app, table, json, "accuracy_per_byte", right_per_byte, questions.count);
    if (reference)
        put_share(app, table, json, "agreement", same, questions.count);
}

static void describe(cli_app *app, size_t models, tk_questions questions, const tk_pick *picks)
{
    const char *against = cli_value(app, FLAG_AGAINST);
    const tk_pick *reference = against ? picks + (models - 1) * questions.count : NULL;
    cli_table table = {
        {"model", ">right", ">right per byte", against ? ">as the reference" : NULL}};
    json_t *json = cli_put_object(app->json, "choices"), *list = cli_put_array(json, "models");
    for (size_t m = 0; m < models; m++) {
        const char *path = against && m + 1 == models ? against : app->operands[1 + m];
        json_t *entry = cli_append_object(list);
        cli_put_text(entry, "file", path);
        cli_cell(app, &table, "%s", path);
        describe_model(app, &table, entry, questions, picks + m * questions.count, reference);
    }
    cli_print_table(app, &table);
    double chance = 0, seconds = tk_seconds() - app->started;
    for (size_t i = 0; i < questions.count; i++)
        chance += 1 / (double)(questions.items[i].choice_count * questions.count);
    cli_put_uint(json, "questions", questions.count);
    cli_put_real(json, "chance", chance);
    cli_put_real(app->json, "seconds", seconds);
    cli_field(app, "questions", "%zu, of which guessing gets %.1f%%", questions.count,
              100 * chance);
    cli_field(app, "time", "%.2f s", seconds);
}

static bool answer(cli_app *app, const cli_models *models)
{
    const char *path = cli_value(app, FLAG_CHOICES);
    tk_batch_job job = cli_batch_job_of(models);
    size_t size;
    tk_questions questions;
    const char *text = cli_size(app, FLAG_MEMORY, &job.memory)
                           ? tk_read_text(&app->arena, path, &size, app->report)
                           : NULL;
    if (!text || !tk_parse_questions(text, size, path, &questions, &app->arena, app->report))
        return false;
    tk_pick *picks =
        tk_arena_alloc(&app->arena, questions.count, job.count * sizeof *picks, app->report);
    if (!picks || !tk_answer_questions(&job, questions, picks, &app->work, app->report) ||
        !cli_check_unchanged(app))
        return false;
    describe(app, job.count, questions, picks);
    app->has_unjudged_score = true;
    return true;
}

bool cli_score_choices(cli_app *app)
{
    return cli_forbid(app,
                      CLI_FLAGS(FLAG_TEXT, FLAG_CONTEXT, FLAG_CHUNKS, FLAG_MAX_KL, FLAG_MAX_RATIO,
                                FLAG_HTML, FLAG_FORCE),
                      "a run with --choices") &&
           (app->operand_count == 2 ||
            cli_forbid(app, CLI_FLAGS(FLAG_LORA), "a score of several models")) &&
           cli_with_models(app, cli_value(app, FLAG_AGAINST), answer);
}
