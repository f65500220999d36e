#include "verify/run/prompt.h"

#include "core/bytes.h"
#include "infer/text.h"

#include <math.h>

enum { CONTEXT_TOKENS = 6 };

const char tk_passage[] =
    "Every morning the baker opens his shop before the sun comes up. He mixes flour, water and "
    "salt, and then he waits for the dough to rise. When the bread is ready, he takes it out of "
    "the oven and puts it on the table to cool. Soon the first customers of the day walk in "
    "through the";

/* The size of the whole characters within the limit. */
static size_t shorten(const char *text, size_t size)
{
    size_t end = tk_min(size, TK_RUN_MAX_TEXT_BYTES);
    while (end < size && end > TK_RUN_MAX_TEXT_BYTES - 4 && (text[end] & 0xC0) == 0x80)
        end--;
    return end;
}

static bool keep_tokens(const uint32_t *ids, size_t count, tk_run_result *result, tk_arena *arena,
                        tk_report *report)
{
    result->tokens = (uint32_t *)(void *)tk_arena_copy(arena, ids, count * sizeof *ids, report);
    result->token_count = count;
    return result->tokens != NULL;
}

static bool take_text(const tk_network *network, const tk_vocabulary *vocabulary,
                      const tk_run_options *options, tk_run_result *result, tk_arena *arena,
                      tk_report *report)
{
    const char *text = options->text ? options->text : tk_passage;
    size_t size = options->text ? shorten(text, options->text_size) : strlen(tk_passage);
    uint64_t context = network->model.context; /* 0 if the model names none */
    size_t limit = context ? tk_min(tk_max(context, 2), TK_RUN_MAX_TOKENS) : TK_RUN_MAX_TOKENS;
    if (size == 0)
        return TK_FAIL(report, "usage.text", tk_nowhere(), "The text is empty. Give one to score.");
    tk_chunks tokens = {0};
    bool ok =
        tk_tokenize_for(network, vocabulary, text, size,
                        options->text ? TK_TEXT_PROMPT : TK_TEXT_PLAIN, &tokens, arena, report);
    result->tokens = tokens.ids;
    result->token_count = tk_min(tokens.length, limit);
    if (ok && options->text && (tokens.length > limit || size < options->text_size))
        tk_warning(report, "run.text_cut", tk_nowhere(),
                   "Only the first %zu tokens of the text were scored: a run of this model takes "
                   "at most %zu, from at most %s. Split the text to score the rest.",
                   result->token_count, limit, tk_size_label(TK_RUN_MAX_TEXT_BYTES).text);
    return ok;
}

bool tk_choose_tokens(const tk_network *network, const tk_vocabulary *vocabulary,
                      const tk_run_options *options, tk_run_result *result, tk_arena *arena,
                      tk_report *report)
{
    if (!options->tokens)
        return take_text(network, vocabulary, options, result, arena, report);
    if (options->token_count == 0 || options->token_count > TK_RUN_MAX_TOKENS)
        return TK_FAIL(report, "usage.tokens", tk_nowhere(),
                       "There are %zu tokens to score. Give from 1 to %d.", options->token_count,
                       TK_RUN_MAX_TOKENS);
    return tk_check_ids(network, options->tokens, options->token_count, report) &&
           keep_tokens(options->tokens, options->token_count, result, arena, report);
}

size_t tk_scored_bytes(const tk_vocabulary *vocabulary, const tk_run_result *result)
{
    size_t bytes = 0;
    for (size_t i = 1; i < result->token_count; i++)
        bytes += strlen(tk_detokenize(vocabulary, &result->tokens[i], 1).text);
    return bytes;
}

static const char *text_of(const tk_vocabulary *vocabulary, const uint32_t *ids, size_t count,
                           tk_arena *arena, tk_report *report)
{
    return tk_arena_format(arena, report, "%s", tk_detokenize(vocabulary, ids, count).text);
}

/* Shorter words, such as "the", say little about a model. */
static bool is_long_word(const tk_vocabulary *vocabulary, const uint32_t *id)
{
    tk_label word = tk_detokenize(vocabulary, id, 1);
    return word.text[0] == ' ' && strlen(word.text) > strlen(" the");
}

/* Where a guess is made, given how many tokens come before its stretch of text ends. */
static size_t guess_position(const tk_vocabulary *vocabulary, const tk_run_result *result,
                             size_t start, size_t end)
{
    for (size_t at = end; at > start && end < result->token_count; at--)
        if (is_long_word(vocabulary, &result->tokens[at]))
            return at;
    return end;
}

bool tk_choose_guesses(const tk_vocabulary *vocabulary, const tk_forecast *forecasts,
                       tk_run_result *result, tk_arena *arena, tk_report *report)
{
    size_t tokens = result->token_count, count = tk_min(tokens, TK_RUN_MAX_GUESSES);
    for (size_t i = 0; i < count; i++) {
        size_t at =
            guess_position(vocabulary, result, tokens * i / count, tokens * (i + 1) / count);
        size_t shown = tk_min(at, CONTEXT_TOKENS);
        tk_guess guess = {
            text_of(vocabulary, result->tokens + at - shown, shown, arena, report),
            text_of(vocabulary, &forecasts[at - 1].best, 1, arena, report),
            exp(forecasts[at - 1].best_logprob),
            at < tokens ? text_of(vocabulary, result->tokens + at, 1, arena, report) : NULL,
        };
        if (!guess.context || !guess.guess || (at < tokens && !guess.actual))
            return false;
        result->guesses[result->guess_count++] = guess;
    }
    return true;
}

tk_label tk_perplexity_label(double perplexity)
{
    return perplexity < 1e9 ? tk_label_format("%.*f", perplexity < 1000 ? 2 : 0, perplexity)
                            : tk_label_format("%.2g", perplexity);
}
