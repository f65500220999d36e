/* What some models predict after each token of a batch.
 *
 * The logits of a whole batch would take gigabytes, so they are computed for TK_LOGIT_SLICE ids at
 * a time and reduced as they come, as in an online softmax. */
#ifndef TK_INFER_PREDICT_H
#define TK_INFER_PREDICT_H

#include "infer/pass.h"

#include <math.h>

#define TK_NO_TOKEN UINT32_MAX

typedef struct tk_prediction {
    uint32_t best;
    double best_logprob;
    double next_logprob; /* of the token that does follow; 0 if none does */
    double divergence;   /* KL(reference ‖ this) in nats; 0 without a reference */
} tk_prediction;

static inline bool tk_prediction_is_finite(const tk_prediction *prediction)
{
    return isfinite(prediction->best_logprob) && isfinite(prediction->next_logprob);
}

enum { TK_BEST_GUESSES = 64 };

/* The likeliest tokens after one token, best first, with their probabilities. */
typedef struct tk_best_guesses {
    uint32_t ids[TK_BEST_GUESSES]; /* TK_NO_TOKEN beyond a smaller vocabulary */
    float shares[TK_BEST_GUESSES];
} tk_best_guesses;

/* Of two or more models, the last is the reference. */
typedef struct tk_predicting {
    size_t models, vocabulary, tokens;
    const uint32_t *next;   /* the id that follows each token, or TK_NO_TOKEN; may be NULL */
    tk_pass *const *passes; /* after tk_pass_end */
    tk_prediction *const *predictions; /* for each model: gets one for each token */
    float *last_logprobs;     /* unless NULL, gets the first model's after the last token, by id */
    tk_best_guesses *guesses; /* unless NULL, gets the first model's after each token */
} tk_predicting;

bool tk_predict(const tk_predicting *job, tk_work *work, tk_report *report);

#endif
