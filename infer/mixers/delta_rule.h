/* The delta net between its projections and its last one: the scan of each head over the tokens. */
#ifndef TK_INFER_MIXERS_DELTA_RULE_H
#define TK_INFER_MIXERS_DELTA_RULE_H

#include "infer/steps.h"

/* For each token: the query heads, the key heads and the value heads; then for each value head its
 * g, its β and its gate. */
typedef struct tk_delta_arrays {
    float *qkv, *decays, *betas, *gates;
} tk_delta_arrays;

typedef struct tk_delta_scan {
    tk_pass *pass;
    size_t size, heads, key_heads, channels;
    const float *norm;
    tk_delta_arrays of;
    float *results; /* may be the gates, unless a backward step follows */
    float *states;  /* for each worker: S, and one row more */
    float *cache; /* or NULL. For each sequence, tk_delta_net_state_size floats that start with S */
} tk_delta_scan;

/* Scales the queries and the keys in place, and fills the results. */
bool tk_scan_delta(const tk_delta_scan *scan);

/* After that: fills the gradients, which are zeros, from that of the results. */
bool tk_scan_delta_back(const tk_delta_scan *scan, const float *dy, tk_delta_arrays gradients);

#endif
