/* Helpers that the AVX2 files share. */
#ifndef TK_QUANT_X86_AVX2_H
#define TK_QUANT_X86_AVX2_H

#include "core/bytes.h"
#include "core/compute/cpu.h"

#include <immintrin.h>

TK_AVX2 static inline __m256i load256(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

TK_AVX2 static inline __m128i load128(const void *from)
{
    return _mm_loadu_si128((const __m128i *)from);
}

/* Left alone, compilers regroup a chain of sums into a tree, and run out of registers. */
#define KEEP_IN_ORDER(sum) __asm__ volatile("" : "+x"(sum))

TK_AVX2 TK_INLINE __m256i broadcast_quad(const void *from)
{
    return _mm256_set1_epi32((int)tk_load32(from));
}

TK_AVX2 static inline __m128i load64(const void *from)
{
    return _mm_loadl_epi64((const __m128i *)from);
}

TK_AVX2 static inline void store256(void *to, __m256i value)
{
    _mm256_storeu_si256((__m256i *)to, value);
}

TK_AVX2 static inline void store128(void *to, __m128i value)
{
    _mm_storeu_si128((__m128i *)to, value);
}

TK_AVX2 static inline __m128i low_half(__m256i value)
{
    return _mm256_castsi256_si128(value);
}

TK_AVX2 static inline __m128i high_half(__m256i value)
{
    return _mm256_extracti128_si256(value, 1);
}

/* Loads 16 bytes from each of eight plain rows, so that words[i] has four bytes, word i, of every
 * row. */
TK_AVX2 TK_INLINE void transpose_words(const uint8_t *from, size_t row_size, __m256i words[4])
{
    __m256i rows[4];
#pragma GCC unroll 4
    for (size_t r = 0; r < 4; r++)
        rows[r] =
            _mm256_set_m128i(load128(from + (r + 4) * row_size), load128(from + r * row_size));
    __m256i a = _mm256_unpacklo_epi32(rows[0], rows[1]),
            b = _mm256_unpackhi_epi32(rows[0], rows[1]);
    __m256i c = _mm256_unpacklo_epi32(rows[2], rows[3]),
            d = _mm256_unpackhi_epi32(rows[2], rows[3]);
    words[0] = _mm256_unpacklo_epi64(a, c);
    words[1] = _mm256_unpackhi_epi64(a, c);
    words[2] = _mm256_unpacklo_epi64(b, d);
    words[3] = _mm256_unpackhi_epi64(b, d);
}

TK_AVX2 TK_INLINE __m256i multiply_words(__m256i words, short factor)
{
    __m256i factors = _mm256_set1_epi16(factor);
    __asm__("" : "+x"(factors)); /* one multiplication, not shifts and sums */
    return _mm256_mullo_epi16(words, factors);
}

/* The pack instructions work within each 128-bit half, so packing four vectors interleaves their
 * dwords. This restores the order. */
TK_AVX2 static inline __m256i order_packed_dwords(__m256i packed)
{
    return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* 32 small signed integers, to bytes in order. */
TK_AVX2 static inline __m256i narrow_to_bytes(const __m256i v[4])
{
    return order_packed_dwords(
        _mm256_packs_epi16(_mm256_packs_epi32(v[0], v[1]), _mm256_packs_epi32(v[2], v[3])));
}

/* Eight signed bytes, as floats. */
TK_AVX2 static inline __m256 widen_to_floats(const void *bytes)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(load64(bytes)));
}

TK_AVX2 static inline __m256 broadcast_half(uint16_t half)
{
    return _mm256_cvtph_ps(_mm_set1_epi16((short)half));
}

TK_AVX2 static inline uint16_t narrow_to_half(float value)
{
    return (uint16_t)_mm_cvtsi128_si32(_mm_cvtps_ph(_mm_set_ss(value), _MM_FROUND_TO_NEAREST_INT));
}

/* The bits of eight magnitudes. As integers they order like the floats, with NaN on top. */
TK_AVX2 static inline __m256i magnitude_bits(const float *from)
{
    return _mm256_and_si256(load256(from), _mm256_set1_epi32(INT32_MAX));
}

/* The largest of eight integers, in every lane. */
TK_AVX2 static inline __m256i horizontal_max(__m256i v)
{
    v = _mm256_max_epi32(v, _mm256_permute2x128_si256(v, v, 1));
    v = _mm256_max_epi32(v, _mm256_shuffle_epi32(v, 0x4E));
    return _mm256_max_epi32(v, _mm256_shuffle_epi32(v, 0xB1));
}

TK_AVX2 static inline float first_float(__m256i bits)
{
    return _mm256_cvtss_f32(_mm256_castsi256_ps(bits));
}

#endif
