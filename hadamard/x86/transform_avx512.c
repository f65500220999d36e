/* The Walsh-Hadamard transform in AVX-512. */
#include "hadamard/kernels.h"
#include "quant/x86/lanes_avx512.h"

/* One stage within a vector. The lanes in `later` are the second of their pair, and get the
 * difference. */
KERNEL TK_INLINE __m512 butterflies(__m512 v, __m512 partners, __mmask16 later)
{
    return _mm512_fmadd_ps(v, _mm512_mask_blend_ps(later, splat(1), splat(-1)), partners);
}

KERNEL TK_INLINE __m512 butterflies_in_vector(__m512 v)
{
    v = butterflies(v, _mm512_shuffle_ps(v, v, 0xB1), 0xAAAA);
    v = butterflies(v, _mm512_shuffle_ps(v, v, 0x4E), 0xCCCC);
    v = butterflies(v, _mm512_shuffle_f32x4(v, v, 0xB1), 0xF0F0);
    return butterflies(v, _mm512_shuffle_f32x4(v, v, 0x4E), 0xFF00);
}

#define NARROWER tk_transform_avx2
#include "hadamard/x86/passes.h"

KERNEL void tk_transform_avx512(const float *in, const float *before, size_t size, float scale,
                                const float *after, float *out)
{
    transform(in, before, size, scale, after, out);
}
