/* The built-in passage, by which a model talks sense or does not. */
#ifndef TK_VERIFY_RUN_PASSAGE_H
#define TK_VERIFY_RUN_PASSAGE_H

#include "infer/score.h"
#include "ternkit/verify/run/run.h"

/* The text that the verdict was calibrated on. Change it, and measure the thresholds again. */
extern const char tk_passage[];

/* Its tokens, as one chunk that fits the model's context. */
bool tk_tokenize_passage(const tk_network *network, const tk_vocabulary *vocabulary,
                         tk_chunks *chunk, tk_arena *arena, tk_report *report);

/* What a perplexity on `count` tokens comes to for each byte of their text. Unlike the perplexity,
 * that does not depend on the vocabulary. */
double tk_bits_per_byte(const tk_vocabulary *vocabulary, const uint32_t *ids, size_t count,
                        double perplexity);

tk_verdict tk_verdict_of(double bits_per_byte);

/* All zeros says that the model was not run. */
typedef struct tk_passage_score {
    tk_verdict verdict;
    double perplexity; /* infinite if the model computes NaN */
    double divergence; /* from the other model, for the first of two */
} tk_passage_score;

/* Scores one model or two, which have this vocabulary. Fails only if the system does. If that
 * cannot spell the text, the results stay as they are. */
bool tk_score_passage(const tk_network *const *networks, size_t count,
                      const tk_vocabulary *vocabulary, tk_passage_score *results, tk_work *work,
                      tk_report *report);

/* "11.74", "48210", "3.1e+09". */
tk_label tk_perplexity_label(double perplexity);

#endif
