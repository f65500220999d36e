/* RoPE: each pair of a head's values is rotated by an angle that grows with the position. */
#ifndef TK_INFER_MIXERS_ROPE_H
#define TK_INFER_MIXERS_ROPE_H

#include "infer/steps.h"

/* Rotates `heads` heads of each token in place, as the layer's attention says. */
bool tk_pass_rope(tk_pass *pass, float *x, size_t heads);

#endif
