/* Attention between its projections: each head's queries, keys and values in, its results out. */
#ifndef TK_INFER_MIXERS_HEADS_H
#define TK_INFER_MIXERS_HEADS_H

#include "infer/steps.h"

/* Each array has all of one token's heads after another's. */
typedef struct tk_head_arrays {
    float *queries, *keys, *values, *results;
} tk_head_arrays;

typedef struct tk_heads {
    tk_pass *pass;
    size_t size;      /* of a head */
    size_t positions; /* that `kv` has room for */
    tk_head_arrays of;
    const float *sinks; /* or NULL */
    float *kv;          /* for each sequence and key head: its values, then its keys, transposed */
    float *scores;      /* tk_score_floats of scratch */
} tk_heads;

/* The `positions` for so many tokens. */
size_t tk_head_positions(size_t tokens);
size_t tk_score_floats(const tk_heads *heads);

/* Adds the keys and the values to `kv`, and fills the results. */
bool tk_attend(const tk_heads *heads);

/* After that: given the gradient of the results, fills those of the others, which are zeros. */
bool tk_attend_back(const tk_heads *heads, tk_head_arrays gradients);

#endif
