/* quant/simd/lanes.h, eight wide. */
#ifndef TK_QUANT_X86_LANES_AVX2_H
#define TK_QUANT_X86_LANES_AVX2_H

#include "core/compute/cpu.h"

#include <immintrin.h>

#ifndef KERNEL
#define KERNEL TK_AVX2
#endif
enum { LANES = 8 };
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));

KERNEL TK_INLINE floats splat(float x)
{
    return _mm256_set1_ps(x);
}

KERNEL TK_INLINE floats pick(ints condition, floats yes, floats no)
{
    return _mm256_blendv_ps(no, yes, (floats)condition);
}

KERNEL TK_INLINE floats multiply_add(floats a, floats b, floats c)
{
    return _mm256_fmadd_ps(a, b, c);
}

KERNEL TK_INLINE floats lesser(floats a, floats b)
{
    return _mm256_min_ps(a, b);
}

KERNEL TK_INLINE floats greater(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

KERNEL TK_INLINE bool any(ints condition)
{
    return _mm256_movemask_ps((floats)condition) != 0;
}

KERNEL TK_INLINE void load_across(const float *from, size_t stride, floats to[4])
{
    __m256 rows[4];
    for (size_t i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128(from + (i + 4) * stride, from + i * stride);
    __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]);
    __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    to[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    to[1] = _mm256_shuffle_ps(low01, low23, 0xEE);
    to[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    to[3] = _mm256_shuffle_ps(high01, high23, 0xEE);
}

#endif
