/* quant/matmul/unpackers.h in AVX2, which the wider levels use too. */
#include "quant/x86/lanes_avx2.h"

#include "quant/x86/maddubs.h"

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

KERNEL TK_INLINE void load_words(const uint8_t *from, size_t row_size, words to[4])
{
    __m256i four[4];
    transpose_words(from, row_size, four);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        to[i] = (words)four[i];
}

KERNEL TK_INLINE floats half_in(words w)
{
    __m256i halves = (__m256i)(w & 0xFFFF);
    return _mm256_cvtph_ps(_mm_packus_epi32(low_half(halves), high_half(halves)));
}

KERNEL TK_INLINE words look_up(const int8_t table[16], words w)
{
    return (words)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load128(table)), (__m256i)w);
}

KERNEL TK_INLINE ints block_sums(tk_format format, const words *quads, words multiples,
                                 const tk_q8_block *x)
{
    __m256i sums = start_sums(format, x);
#pragma GCC unroll 8
    for (size_t q = 0; q < tk_format_about(format).group / 4U; q++)
        sums = add_quad(format, sums, (__m256i)quads[q], broadcast_quad(x->values + 4 * q));
    return (ints)(tk_format_about(format).span > 1 ? widen_times(sums, (__m256i)multiples)
                                                   : widen(format, sums));
}

KERNEL TK_INLINE floats fused(floats a, floats b, floats c)
{
    return multiply_add(a, b, c);
}

#include "quant/matmul/unpackers.h"

void tk_products_add_unpackers_avx2(tk_products *products)
{
    memcpy(products->unpackers, unpackers, sizeof unpackers);
}
