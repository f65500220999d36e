/* The text's side of a run: which tokens to score, and the guesses to show. */
#ifndef TK_VERIFY_RUN_PROMPT_H
#define TK_VERIFY_RUN_PROMPT_H

#include "infer/score.h"
#include "infer/text.h"
#include "verify/run/passage.h"

/* The tokens that the options ask for: several chunks only of a text. `vocabulary` may be NULL if
 * they give tokens. */
bool tk_choose_tokens(const tk_network *network, const tk_vocabulary *vocabulary,
                      const tk_run_options *options, tk_chunks *chunks, tk_arena *arena,
                      tk_report *report);

/* How many bytes of text these tokens stand for. */
size_t tk_scored_bytes(const tk_vocabulary *vocabulary, const uint32_t *ids, size_t count);

/* Sets the result's guesses: at words spread over the prompt, and at its end. */
bool tk_choose_guesses(const tk_vocabulary *vocabulary, const tk_prompt *prompt,
                       const tk_forecast *forecasts, tk_run_result *result, tk_arena *arena,
                       tk_report *report);

/* "11.74", "48210", "3.1e+09". */
tk_label tk_perplexity_label(double perplexity);

#endif
