/* The table of transform kernels. */
#ifndef TK_HADAMARD_KERNELS_H
#define TK_HADAMARD_KERNELS_H

#include "core/compute/cpu.h"

/* out = after ⊙ scale·H(before ⊙ in) on one block, whose `size` is a power of two. H is not
 * normalized here. Either vector of signs may be NULL, and `out` may be `in`. To give the same
 * bits, every version does the butterflies at distance 1, then 2, 4 and so on, and scales last. */
typedef void tk_transform_kernel(const float *in, const float *before, size_t size, float scale,
                                 const float *after, float *out);

typedef struct tk_transforms {
    tk_transform_kernel *transform;
} tk_transforms;

void tk_transforms_fill(tk_transforms *transforms, tk_features features);

/* A vector version passes blocks that are too small for it to a narrower one. */
tk_transform_kernel tk_transform_scalar, tk_transform_avx2, tk_transform_avx512, tk_transform_neon;

#endif
