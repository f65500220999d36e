/* The gated feed-forward, down(f(gate x) ⊙ up x), in the steps that experts use too. */
#ifndef TK_INFER_FFN_DENSE_H
#define TK_INFER_FFN_DENSE_H

#include "infer/steps.h"

/* Its inner values: `width` of each kind for each token. */
typedef struct tk_gated {
    float *gates, *ups;
    size_t width;
} tk_gated;

/* Takes `count` runs of `width` gates and as many ups apart. `fused` may be inner.gates. */
void tk_split_gated(const float *fused, size_t count, size_t width, tk_gated inner);

/* Replaces the gates with f(gates) ⊙ ups, and shows them under `name`. */
bool tk_pass_activate(tk_pass *pass, tk_gated inner, const char *name);

/* All of it, with these three matrices. It replaces pass->values. */
bool tk_pass_gated_ffn(tk_pass *pass, tk_role gate, tk_role up, tk_role down, tk_gated inner);

#endif
