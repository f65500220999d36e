/* Adding a block's integer sums to eight rows' totals, as tk_gemv_kernel defines it. */
#ifndef TK_QUANT_X86_TOTALS_H
#define TK_QUANT_X86_TOTALS_H

#include "quant/matmul/products.h"
#include "quant/x86/avx2.h"

TK_AVX2 TK_INLINE __m256 add_block(__m256 totals, __m256i sums, __m256 scales, const tk_q8_block *x)
{
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(sums),
                           _mm256_mul_ps(scales, _mm256_set1_ps(x->scale)), totals);
}

TK_AVX2 TK_INLINE __m256 add_offsets(tk_format format, __m256 totals, __m256 offsets,
                                     const tk_q8_block *x)
{
    return tk_format_about(format).has_offsets
               ? _mm256_fmadd_ps(offsets, _mm256_set1_ps(x->minus_sum), totals)
               : totals;
}

#endif
