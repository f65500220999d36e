/* Perplexity and KL divergence: the one scorer, for texts, the built-in passage and token ids. */
#ifndef TK_INFER_SCORE_H
#define TK_INFER_SCORE_H

#include "infer/batches.h"
#include "infer/predict.h"

enum { TK_SHORTEST_CHUNK = 4 }; /* of which the second half has a token to score */

enum { TK_PAIR = 2 }; /* a model, and then its reference or else the model again */

typedef struct tk_estimate {
    double value, error; /* the second is its standard error */
} tk_estimate;

/* The means over one chunk's scored tokens, in nats. */
typedef struct tk_chunk_score {
    double nll[TK_PAIR]; /* negative log-likelihood */
    double divergence;
} tk_chunk_score;

typedef struct tk_scores {
    size_t chunk_count, tokens; /* that have been scored */
    tk_chunk_score *chunks;
    tk_estimate perplexities[TK_PAIR]; /* NaN if no token was scored */
    bool is_finite[TK_PAIR];           /* no logit was NaN or infinite */

    /* With a reference. The ratio is the model's perplexity over the reference's. */
    tk_estimate ratio, divergence;
    tk_estimate agreement; /* the share of tokens after which both have the same best guess */

    /* These are set at the end. */
    tk_estimate divergence_p99;
    double divergence_max;
    const float *divergences; /* after each token that was compared */
    size_t compared;
    size_t last_count; /* of the last chunk's tokens, those that were predicted from */
    const tk_prediction *last_predictions; /* the model's, one after each of those */
    const float *last_logprobs;            /* after the very last, by id */
} tk_scores;

typedef struct tk_scoring {
    tk_batch_job job; /* without `end` and `context` */
    /* As in llama-perplexity, the first half of each chunk is only context. With this, every token
     * but the first is scored, and the models are compared after every token, the last too. */
    bool scores_all;
    bool allows_nan;   /* otherwise NaN or infinity in a model fails with "run.not_finite" */
    const char *stage; /* names the work; NULL for "scoring" */
    void (*on_progress)(const tk_scores *so_far); /* may be NULL */
} tk_scoring;

/* Fills `scores` for each model but a reference. What they point to lasts as long as the arena.
 * Only the first has `last_logprobs`. */
bool tk_score(const tk_scoring *options, tk_scores *scores, tk_arena *arena, tk_work *work,
              tk_report *report);

/* By how much one model's KL divergence exceeds another's, on the same tokens. */
typedef struct tk_contrast {
    tk_estimate excess; /* its error is NaN if the text is too short to tell */
    bool is_real;       /* chance would give one so large less than once in 100 times */
} tk_contrast;

tk_contrast tk_contrast_of(const tk_scores *a, const tk_scores *b);

#endif
