/* --run: the options and the output of a forward pass. */
#include "cli/gguf-verify/checks.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "core/text/textfile.h"

#include <math.h>

const cli_option cli_run_options[] = {
    {FLAG_RUN, "run", NULL,
     "score a short English passage, and say whether the model talks sense; ask a chat model a "
     "question, and see that the answer ends; with --against, also "
     "give the KL divergence"},
    {FLAG_TEXT, "text", "FILE",
     "score this text instead, as gguf-run score does, with no verdict (SentencePiece, and BPE "
     "with the pre-tokenizers " TK_PRETOKENIZER_NAMES ")"},
    {FLAG_TOKENS, "tokens", "ID,ID,...", "score up to 1024 token ids instead, with no verdict"},
    {FLAG_PRECISE, "precise", NULL, "keep activations as floats rather than 8 bits; slower"},
    {0},
};

bool cli_read_run_options(cli_app *app, tk_run_options *options)
{
    const char *path = cli_value(app, FLAG_TEXT);
    options->precise = cli_has(app, FLAG_PRECISE);
    return cli_requires(app, FLAG_TEXT, FLAG_RUN) && cli_requires(app, FLAG_TOKENS, FLAG_RUN) &&
           cli_requires(app, FLAG_PRECISE, FLAG_RUN) &&
           cli_exclusive(app, FLAG_TEXT, FLAG_TOKENS) &&
           cli_tokens(app, FLAG_TOKENS, &options->tokens, &options->token_count) &&
           (!path ||
            (options->text = tk_read_text(&app->arena, path, &options->text_size, app->report)));
}

static void print_guesses(cli_app *app, const tk_run_result *result)
{
    for (size_t i = 0; i < result->guess_count; i++) {
        const tk_guess *g = &result->guesses[i];
        bool missed = g->actual && strcmp(g->guess, g->actual) != 0;
        cli_field(app, i == 0 ? "guesses" : "", "...%s[%s] %.0f%%%s",
                  g->context + (*g->context == ' '), g->guess, 100 * g->probability,
                  missed ? tk_label_format(", for [%.60s]", g->actual).text : "");
    }
}

static void print_result(cli_app *app, const tk_run_result *result)
{
    size_t count = result->token_count;
    if (!isnan(result->perplexity))
        cli_field(app, "perplexity", "%s over %zu tokens%s",
                  tk_perplexity_label(result->perplexity).text, count,
                  isnan(result->bits_per_byte)
                      ? ""
                      : tk_label_format(", %.2f bits per byte", result->bits_per_byte).text);
    print_guesses(app, result);
    if (!isnan(result->divergence))
        cli_field(app, "divergence", "mean KL %.3g nats, same best guess after %.1f%% of tokens",
                  result->divergence, 100 * result->agreement);
    if (!isnan(result->reference_perplexity))
        cli_field(app, "", "the reference's perplexity is %s",
                  tk_perplexity_label(result->reference_perplexity).text);
    if (result->answer) {
        cli_field(app, "question", "%s", TK_RUN_QUESTION);
        cli_field(app, "answer", "%s (%s %zu token%s)", result->answer,
                  result->answer_ends ? "ends after" : "has not ended after", result->answer_tokens,
                  tk_plural(result->answer_tokens));
    }
    if (result->verdict != TK_VERDICT_NONE)
        cli_field(app, "verdict", "%s", tk_verdict_name(result->verdict));
}

static void put_figure(cli_app *app, const char *key, double figure)
{
    if (!isnan(figure))
        cli_put_real(app->json, key, figure);
}

static void put_details(cli_app *app, const tk_run_result *result)
{
    cli_put_ids(app->json, "tokens", result->tokens, result->token_count);
    json_t *guesses = cli_put_array(app->json, "guesses");
    for (const tk_guess *g = result->guesses; g < result->guesses + result->guess_count; g++) {
        json_t *guess = cli_append_object(guesses);
        cli_put_text(guess, "context", g->context);
        cli_put_text(guess, "guess", g->guess);
        cli_put_real(guess, "probability", g->probability);
        cli_put_text(guess, "actual", g->actual);
    }
    if (result->verdict != TK_VERDICT_NONE) {
        cli_put_text(app->json, "passage", tk_passage);
        return;
    }
    json_t *logprobs = cli_put_array(app->json, "last_logprobs");
    for (size_t id = 0; id < result->vocabulary; id++)
        json_array_append_new(logprobs, cli_json_real(result->last_logprobs[id]));
}

static void put_result(cli_app *app, const tk_run_result *result)
{
    if (result->verdict != TK_VERDICT_NONE)
        cli_put_text(app->json, "verdict", tk_verdict_name(result->verdict));
    put_figure(app, "perplexity", result->perplexity);
    put_figure(app, "bits_per_byte", result->bits_per_byte);
    put_figure(app, "repaired_perplexity", result->repaired_perplexity);
    put_figure(app, "reference_perplexity", result->reference_perplexity);
    put_figure(app, "kl_divergence", result->divergence);
    put_figure(app, "top1_agreement", result->agreement);
    json_t *chat = result->answer ? cli_put_object(app->json, "chat") : NULL;
    cli_put_text(chat, "question", TK_RUN_QUESTION);
    cli_put_text(chat, "answer", result->answer);
    cli_put_bool(chat, "ended", result->answer_ends);
    if (result->verdict != TK_VERDICT_NOT_CHECKED)
        put_details(app, result);
}

bool cli_verify_run(cli_app *app, const cli_tested *tested)
{
    tk_run_options options = tested->run;
    options.reference = tested->reference;
    if (!cli_has(app, FLAG_RUN))
        return true;
    tk_run_result *result = tk_run(tested->model, &options, &app->work, app->report);
    if (!result)
        return false;
    app->has_unjudged_score = result->verdict == TK_VERDICT_NONE;
    (app->json ? put_result : print_result)(app, result);
    tk_run_result_free(result);
    return true;
}
