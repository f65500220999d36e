/* The text's side of a run: which tokens to score, and the guesses to show. */
#ifndef TK_VERIFY_RUN_PROMPT_H
#define TK_VERIFY_RUN_PROMPT_H

#include "infer/score.h"
#include "infer/tokenizer/vocabulary.h"
#include "ternkit/verify/run/run.h"

/* The text that the verdict was calibrated on. Change it, and measure the thresholds again. */
extern const char tk_passage[];

/* Sets the result's tokens from the options. `vocabulary` may be NULL if they give tokens. */
bool tk_choose_tokens(const tk_network *network, const tk_vocabulary *vocabulary,
                      const tk_run_options *options, tk_run_result *result, tk_arena *arena,
                      tk_report *report);

/* How many bytes of text the result's tokens stand for, all but the first. */
size_t tk_scored_bytes(const tk_vocabulary *vocabulary, const tk_run_result *result);

/* Sets the result's guesses: at words spread over the text, and at its end. */
bool tk_choose_guesses(const tk_vocabulary *vocabulary, const tk_forecast *forecasts,
                       tk_run_result *result, tk_arena *arena, tk_report *report);

/* "11.74", "48210", "3.1e+09". */
tk_label tk_perplexity_label(double perplexity);

#endif
