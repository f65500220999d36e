/* The table of transform kernels. */
#ifndef TK_HADAMARD_KERNELS_H
#define TK_HADAMARD_KERNELS_H

#include "core/compute/features.h"

/* out = after ⊙ H(before ⊙ in) on one block. Either vector of signs may be NULL, and `out` may be
 * `in`. To give the same bits, every version adds pairs at distance 1, then 2, 4 and so on, and
 * multiplies by `scale` last. */
typedef void tk_transform_kernel(const float *in, const float *before, size_t size, float scale,
                                 const float *after, float *out);

typedef struct tk_transforms {
    tk_transform_kernel *transform;
} tk_transforms;

void tk_transforms_fill(tk_transforms *transforms, tk_features features);
void tk_transforms_add_neon(tk_transforms *transforms);

/* Each of these leaves small blocks to the one before it. */
tk_transform_kernel tk_transform_scalar, tk_transform_avx2, tk_transform_avx512;

#endif
