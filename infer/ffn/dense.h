/* The gated feed-forward, down(f(gate x) ⊙ up x), in the steps that experts use too. */
#ifndef TK_INFER_FFN_DENSE_H
#define TK_INFER_FFN_DENSE_H

#include "infer/steps.h"

/* Its inner values: `width` of each kind for each token. */
typedef struct tk_gated {
    float *gates, *ups;
    size_t width;
    float *results; /* f(gates) ⊙ ups, which take the gates' place unless a backward step follows */
} tk_gated;

/* Takes `count` runs of `width` gates and as many ups apart. `fused` may be inner.gates. */
void tk_split_gated(const float *fused, size_t count, size_t width, tk_gated inner);

/* The other way, into new room. */
float *tk_join_gated(tk_pass *pass, size_t count, size_t width, tk_gated inner);

/* Sets the results, and shows them under `name`. */
bool tk_pass_activate(tk_pass *pass, tk_gated *inner, const char *name);

/* After that: replaces the gates and the ups with their gradients. */
bool tk_pass_activate_back(tk_pass *pass, tk_gated inner, const float *dy);

#endif
