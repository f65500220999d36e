/* The built-in passage, by which a model talks sense or does not. */
#ifndef TK_VERIFY_RUN_PASSAGE_H
#define TK_VERIFY_RUN_PASSAGE_H

#include "infer/network.h"
#include "ternkit/verify/run/run.h"

/* The text that the verdict was calibrated on. Change it, and measure the thresholds again. */
extern const char tk_passage[];

/* Bits per byte, unlike perplexity, do not depend on the vocabulary. */
tk_verdict tk_verdict_of(double bits_per_byte);

/* All zeros says that the model was not run. */
typedef struct tk_passage_score {
    tk_verdict verdict;
    double perplexity; /* infinite if the model computes NaN */
} tk_passage_score;

/* Fails only if the system does. It leaves `score` alone if the vocabulary cannot spell the text.
 */
bool tk_score_passage(tk_subject subject, tk_passage_score *score, tk_work *work,
                      tk_report *report);

#endif
