/* Multiplying quads in AVX2, by vpmaddubsw. But for Q8_0, a whole block adds up in two halves of 16
 * bits: at most 16 products of level -16 and 127, say, which make -32512. */
#ifndef TK_QUANT_X86_MADDUBS_H
#define TK_QUANT_X86_MADDUBS_H

#include "quant/matmul/products.h"
#include "quant/x86/avx2.h"

TK_AVX2 TK_INLINE __m256i start_sums(tk_format format, const tk_q8_block *x)
{
    return tk_format_about(format).zero ? broadcast_quad(x->bias) : _mm256_setzero_si256();
}

/* vpmaddubsw needs one unsigned operand, so Q8_0's signs move to the activations, as in ggml. */
TK_AVX2 TK_INLINE __m256i add_quad(tk_format format, __m256i sums, __m256i codes, __m256i values)
{
    if (format == TK_FORMAT_Q8_0) {
        __m256i pairs =
            _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(values, codes));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    } else {
        sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(codes, values));
    }
    KEEP_IN_ORDER(sums);
    return sums;
}

TK_AVX2 TK_INLINE __m256i widen(tk_format format, __m256i sums)
{
    return format == TK_FORMAT_Q8_0 ? sums : _mm256_madd_epi16(sums, _mm256_set1_epi16(1));
}

/* As widen, and times each row's multiple, which comes twice in 16 bits. */
TK_AVX2 TK_INLINE __m256i widen_times(__m256i sums, __m256i multiples)
{
    return _mm256_madd_epi16(sums, multiples);
}

#endif
