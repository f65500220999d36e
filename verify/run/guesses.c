/* A few of a model's guesses, which tell a person more than a perplexity does. */
#include "verify/run/explain.h"

#include "core/bytes.h"

#include <math.h>

enum { CONTEXT_TOKENS = 6 };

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

/* The token to guess in a stretch of the text: its last long word, or else the one after it. */
static size_t guess_position(const tk_vocabulary *vocabulary, tk_chunks text, size_t start,
                             size_t end)
{
    for (size_t at = end; at > start && end < text.length; at--)
        if (is_long_word(vocabulary, &text.ids[at]))
            return at;
    return end;
}

bool tk_choose_guesses(const tk_vocabulary *vocabulary, tk_chunks text,
                       const tk_prediction *predictions, tk_run_result *result, tk_arena *arena,
                       tk_report *report)
{
    size_t tokens = text.length, count = tk_min(tokens, TK_RUN_MAX_GUESSES);
    for (size_t i = 0; i < count; i++) {
        size_t at = guess_position(vocabulary, text, tokens * i / count, tokens * (i + 1) / count);
        size_t context = tk_min(at, CONTEXT_TOKENS);
        tk_guess guess = {
            text_of(vocabulary, text.ids + at - context, context, arena, report),
            text_of(vocabulary, &predictions[at - 1].best, 1, arena, report),
            exp(predictions[at - 1].best_logprob),
            at < tokens ? text_of(vocabulary, text.ids + at, 1, arena, report) : NULL,
        };
        if (!guess.context || !guess.guess || (at < tokens && !guess.actual))
            return false;
        result->guesses[result->guess_count++] = guess;
    }
    return true;
}
