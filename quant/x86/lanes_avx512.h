/* quant/simd/lanes.h, sixteen wide. */
#ifndef TK_QUANT_X86_LANES_AVX512_H
#define TK_QUANT_X86_LANES_AVX512_H

#include "core/compute/cpu.h"

#include <immintrin.h>

#ifndef KERNEL
#define KERNEL TK_AVX512
#endif
enum { LANES = 16 };
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));

KERNEL TK_INLINE floats splat(float x)
{
    return _mm512_set1_ps(x);
}

KERNEL TK_INLINE floats pick(ints condition, floats yes, floats no)
{
    return (floats)((condition & (ints)yes) | (~condition & (ints)no));
}

KERNEL TK_INLINE floats multiply_add(floats a, floats b, floats c)
{
    return _mm512_fmadd_ps(a, b, c);
}

KERNEL TK_INLINE floats lesser(floats a, floats b)
{
    return _mm512_min_ps(a, b);
}

KERNEL TK_INLINE floats greater(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

KERNEL TK_INLINE bool any(ints condition)
{
    return _mm512_movepi32_mask((__m512i)condition) != 0;
}

KERNEL TK_INLINE void load_across(const float *from, size_t stride, floats to[4])
{
    __m512 rows[4];
    for (size_t i = 0; i < 4; i++, from += stride)
        rows[i] =
            _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu2_m128(from + 4 * stride, from)),
                               _mm256_loadu2_m128(from + 12 * stride, from + 8 * stride), 1);
    __m512 low01 = _mm512_unpacklo_ps(rows[0], rows[1]);
    __m512 low23 = _mm512_unpacklo_ps(rows[2], rows[3]);
    __m512 high01 = _mm512_unpackhi_ps(rows[0], rows[1]);
    __m512 high23 = _mm512_unpackhi_ps(rows[2], rows[3]);
    to[0] = _mm512_shuffle_ps(low01, low23, 0x44);
    to[1] = _mm512_shuffle_ps(low01, low23, 0xEE);
    to[2] = _mm512_shuffle_ps(high01, high23, 0x44);
    to[3] = _mm512_shuffle_ps(high01, high23, 0xEE);
}

#endif
