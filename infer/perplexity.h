/* Perplexity and KL divergence by llama-perplexity's protocol: the first half of each chunk is only
 * context, and the guesses from there on are scored. */
#ifndef TK_INFER_PERPLEXITY_H
#define TK_INFER_PERPLEXITY_H

#include "infer/batches.h"

enum { TK_SHORTEST_CHUNK = 4 };

typedef struct tk_estimate {
    double value, error; /* the second is its standard error */
} tk_estimate;

/* The means over one chunk's scored tokens, in nats. */
typedef struct tk_chunk_score {
    double surprisals[TK_MAX_MODELS], divergence;
} tk_chunk_score;

typedef struct tk_measurement {
    size_t chunk_count, tokens; /* that have been scored */
    tk_chunk_score *chunks;
    tk_estimate perplexities[TK_MAX_MODELS];

    /* With a reference. The ratio is the model's perplexity over the reference's. */
    tk_estimate ratio, divergence;
    double agreement; /* the share of tokens after which both have the same best guess */
    double divergence_p99, divergence_max; /* set at the end */
} tk_measurement;

typedef struct tk_measuring {
    tk_batch_job job;                           /* without `end` and `context` */
    void (*tell)(const tk_measurement *so_far); /* may be NULL */
} tk_measuring;

/* The result lasts as long as the arena. NaN or infinity in a model fails with "run.not_finite". */
bool tk_measure(const tk_measuring *options, tk_measurement *result, tk_arena *arena, tk_work *work,
                tk_report *report);

/* Adds that error, and returns false. */
bool tk_refuse_not_finite(const tk_network *network, tk_report *report);

#endif
