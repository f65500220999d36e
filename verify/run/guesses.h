/* A few of a model's guesses, which tell a person more than a perplexity does. */
#ifndef TK_VERIFY_RUN_GUESSES_H
#define TK_VERIFY_RUN_GUESSES_H

#include "infer/score.h"
#include "ternkit/verify/run/run.h"

/* Sets the result's guesses: at words spread over one chunk, and at its end. There is a prediction
 * after each of its tokens. */
bool tk_choose_guesses(const tk_vocabulary *vocabulary, tk_chunks text,
                       const tk_prediction *predictions, tk_run_result *result, tk_arena *arena,
                       tk_report *report);

#endif
