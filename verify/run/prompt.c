#include "verify/run/prompt.h"

#include "core/bytes.h"
#include "infer/text.h"

#include <math.h>

enum { CONTEXT_TOKENS = 6 };

static bool take_passage(const tk_network *network, const tk_vocabulary *vocabulary,
                         tk_chunks *chunks, tk_arena *arena, tk_report *report)
{
    uint64_t context = network->model.context; /* 0 if the model names none */
    bool ok = tk_tokenize_for(network, vocabulary, tk_passage, strlen(tk_passage), TK_TEXT_PLAIN,
                              chunks, arena, report);
    chunks->length = context ? tk_min(chunks->length, tk_max(context, 2)) : chunks->length;
    return ok;
}

/* A text too short for the usual chunk is one chunk. */
static bool take_text(const tk_network *network, const tk_vocabulary *vocabulary,
                      const tk_run_options *options, tk_chunks *chunks, tk_arena *arena,
                      tk_report *report)
{
    tk_chunks all;
    if (!tk_tokenize_start(network, vocabulary, options->text, options->text_size, UINT64_MAX, &all,
                           arena, report))
        return false;
    if (options->text_size == 0 || all.length == 0)
        return TK_FAIL(report, "usage.text", tk_nowhere(), "The text is empty. Give one to score.");
    return tk_cut_tokens(network, vocabulary, all, tk_min(all.length, TK_USUAL_CONTEXT), SIZE_MAX,
                         chunks, report);
}

bool tk_choose_tokens(const tk_network *network, const tk_vocabulary *vocabulary,
                      const tk_run_options *options, tk_chunks *chunks, tk_arena *arena,
                      tk_report *report)
{
    size_t count = options->token_count;
    if (!options->tokens)
        return options->text ? take_text(network, vocabulary, options, chunks, arena, report)
                             : take_passage(network, vocabulary, chunks, arena, report);
    if (count == 0 || count > TK_RUN_MAX_TOKENS)
        return TK_FAIL(report, "usage.tokens", tk_nowhere(),
                       "There are %zu tokens to score. Give from 1 to %d.", count,
                       TK_RUN_MAX_TOKENS);
    *chunks = (tk_chunks){NULL, count, 1};
    return tk_check_ids(network, options->tokens, count, report) &&
           (chunks->ids =
                (void *)tk_arena_copy(arena, options->tokens, count * sizeof(uint32_t), report));
}

size_t tk_scored_bytes(const tk_vocabulary *vocabulary, const uint32_t *ids, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += strlen(tk_detokenize(vocabulary, &ids[i], 1).text);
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
static size_t guess_position(const tk_vocabulary *vocabulary, const tk_prompt *prompt, size_t start,
                             size_t end)
{
    for (size_t at = end; at > start && end < prompt->count; at--)
        if (is_long_word(vocabulary, &prompt->ids[at]))
            return at;
    return end;
}

bool tk_choose_guesses(const tk_vocabulary *vocabulary, const tk_prompt *prompt,
                       const tk_forecast *forecasts, tk_run_result *result, tk_arena *arena,
                       tk_report *report)
{
    size_t tokens = prompt->count, count = tk_min(tokens, TK_RUN_MAX_GUESSES);
    for (size_t i = 0; i < count; i++) {
        size_t at =
            guess_position(vocabulary, prompt, tokens * i / count, tokens * (i + 1) / count);
        size_t shown = tk_min(at, CONTEXT_TOKENS);
        tk_guess guess = {
            text_of(vocabulary, prompt->ids + at - shown, shown, arena, report),
            text_of(vocabulary, &forecasts[at - 1].best, 1, arena, report),
            exp(forecasts[at - 1].best_logprob),
            at < tokens ? text_of(vocabulary, prompt->ids + at, 1, arena, report) : NULL,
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
