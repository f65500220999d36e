/* What a network makes of some tokens. Logits are reduced a slice of the vocabulary at a time. */
#ifndef TK_INFER_SCORE_H
#define TK_INFER_SCORE_H

#include "core/memory.h"
#include "infer/pass.h"

#include <math.h>

/* A model, and perhaps a reference with a vocabulary of the same size. */
enum { TK_MAX_MODELS = 2 };

typedef struct tk_prompt {
    const uint32_t *ids; /* each below the size of the vocabulary */
    size_t count;        /* at least 1 */
    tk_precision precision;
} tk_prompt;

/* What a network expects after one token. */
typedef struct tk_forecast {
    uint32_t best;
    double best_logprob;
    double next_logprob; /* of the token that does follow; 0 if none does */
    double divergence;   /* KL(reference ‖ this) in nats; 0 without a reference */
} tk_forecast;

#define TK_NO_TOKEN UINT32_MAX

/* The tokens that some passes have ended with. Each pass gets a forecast for each token and, unless
 * that pointer is NULL, the log-probabilities after the last. */
typedef struct tk_forecasting {
    size_t subjects, vocabulary, tokens;
    const uint32_t *next; /* the ids that follow them, or TK_NO_TOKEN */
    tk_pass *passes[TK_MAX_MODELS];
    tk_forecast *forecasts[TK_MAX_MODELS];
    float *last_logprobs[TK_MAX_MODELS];
} tk_forecasting;

bool tk_forecast_tokens(const tk_forecasting *job, tk_work *work, tk_report *report);

static inline bool tk_forecast_is_finite(const tk_forecast *forecast)
{
    return isfinite(forecast->best_logprob) && isfinite(forecast->next_logprob);
}

typedef struct tk_scores {
    tk_forecast *forecasts; /* one for each token */
    float *last_logprobs;   /* by id */
    double surprisal;       /* in nats, summed over all tokens but the first */
    bool is_finite;         /* no logit was NaN or infinite */
    double divergence;      /* KL(reference ‖ this) in nats, summed over all tokens */
    size_t agreements;      /* after how many tokens both have the same best guess */
} tk_scores;

/* Runs one subject, or two with vocabularies of one size: the second is then the reference. Each
 * gets its scores, which last as long as the arena. `stage` names the work. */
bool tk_score(const tk_subject *subjects, size_t count, const tk_prompt *prompt, tk_scores *scores,
              tk_arena *arena, const char *stage, tk_work *work, tk_report *report);

#endif
