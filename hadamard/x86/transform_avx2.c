/* The Walsh-Hadamard transform in AVX2. */
#include "hadamard/kernels.h"
#include "quant/x86/lanes_avx2.h"

/* The butterflies between the lanes of one vector. Multiplying by ±1 is exact, so each fused
 * multiply-add rounds just as a sum or a difference does. */
KERNEL TK_INLINE __m256 butterflies_in_vector(__m256 v)
{
    v = _mm256_fmadd_ps(v, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(v, 0xB1));
    v = _mm256_fmadd_ps(v, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(v, 0x4E));
    return _mm256_fmadd_ps(v, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1),
                           _mm256_permute2f128_ps(v, v, 1));
}

#define NARROWER tk_transform_scalar
#include "hadamard/x86/passes.h"

KERNEL void tk_transform_avx2(const float *in, const float *before, size_t size, float scale,
                              const float *after, float *out)
{
    transform(in, before, size, scale, after, out);
}
