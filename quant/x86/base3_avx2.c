/* Direct conversion between two-bit codes (PQ2_0, Q2_0) and PTQ1_0 in AVX2, with one block of 128
 * weights in a vector. quant/codec/low_bit.c defines the formats.
 *
 * A byte of codes has four consecutive weights. A PTQ1_0 byte has five weights that lie far apart,
 * as base-3 digits. So four neighbouring PTQ1_0 bytes take each of their digits from one byte of
 * codes, and a conversion is a byte shuffle and a small transposition. With `a` and `b` the two
 * halves of a block's 32 code bytes, and "lane" the 128-bit half of the vector:
 *
 *     PTQ1_0 bytes        lane     digits 0 to 3                  digit 4
 *     4q to 4q + 3        low      a[q], a[4 + q], ...            b[q]
 *     16 + 4q to 19 + 4q  high     b[4 + q], b[6 + q], ...        b[12 + q]
 *     24 and 25           high     the nibbles of b[14], b[15]    none
 *
 * Both directions handle digits 0 to 3 in pairs, as 3 × first + second, which fits in a nibble. To
 * encode, a shuffle gathers the four code bytes of each line above into a dword. One vpmaddubsw
 * makes the pairs, a second makes 27 × pair + 3 × pair, the fifth digit is added, and that value is
 * scaled from 243 to 256. To decode, multiplications by 9 carry the pairs out of each byte, a table
 * turns them into codes, and shuffles put those in order. */
#include "core/bytes.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/x86/avx2.h"

enum { Z = -1 }; /* in a shuffle: a zero */

/* `usual` in every dword but the one for PTQ1_0 bytes 24 and 25, which gets `last_run`. */
TK_AVX2 static inline __m256i dword_pattern(uint32_t usual, uint32_t last_run)
{
    return _mm256_blend_epi32(_mm256_set1_epi32((int)usual), _mm256_set1_epi32((int)last_run),
                              0x40);
}

/* Each dword of `codes` has a code byte for each of digits 0 to 3. In the result, each 16-bit
 * element has the pair of digits 0 and 1 in its first byte, and of 2 and 3 in its second. The low
 * nibbles are for two PTQ1_0 bytes, and the high nibbles for the next two. */
TK_AVX2 static inline __m256i join_digit_pairs(__m256i codes)
{
    const __m256i weights = dword_pattern(0x01030103, 0x01300130);
    const __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
    __m256i even = _mm256_and_si256(codes, dword_pattern(0x33333333, 0x30033003));
    __m256i odd = _mm256_and_si256(codes, dword_pattern(0xCCCCCCCC, 0xC00CC00C));
    even = _mm256_maddubs_epi16(even, weights);
    odd = _mm256_slli_epi16(_mm256_maddubs_epi16(odd, weights), 6);
    return _mm256_shuffle_epi8(_mm256_or_si256(even, odd), order);
}

/* Makes 16 PTQ1_0 bytes, one in each 16-bit element, from the low nibbles of `pairs` and a fifth
 * digit, which `multipliers` shifts to the top of `fifths`. For a word up to 242, ceil(word × 256 /
 * 243) is word - floor(word × -3506 / 65536). */
TK_AVX2 static inline __m256i finish_bytes(__m256i pairs, __m256i fifths, int multipliers)
{
    pairs = _mm256_and_si256(pairs, _mm256_set1_epi8(15));
    fifths = _mm256_srli_epi16(_mm256_mullo_epi16(fifths, _mm256_set1_epi32(multipliers)), 14);
    __m256i word = _mm256_add_epi16(_mm256_maddubs_epi16(pairs, _mm256_set1_epi16(0x031B)), fifths);
    return _mm256_sub_epi16(word, _mm256_mulhi_epi16(word, _mm256_set1_epi16(-3506)));
}

TK_AVX2 static bool two_bit_to_base3(const uint8_t *in, bool is_q2_0, size_t blocks, uint8_t *out)
{
    /* clang-format off */
    const __m256i first_four = _mm256_setr_epi8(
        0, 4, 8, 12,   1, 5, 9, 13,    2,  6, 10, 14,   3, 7, 11, 15,
        4, 6, 8, 10,   5, 7, 9, 11,   14, 14, 15, 15,   Z, Z,  Z,  Z);
    const __m256i fifth = _mm256_setr_epi8(
        Z,  0, Z,  0,   Z,  1, Z,  1,   Z, 2, Z, 2,   Z, 3, Z, 3,
        Z, 12, Z, 12,   Z, 13, Z, 13,   Z, Z, Z, Z,   Z, Z, Z, Z);
    const __m256i place = _mm256_setr_epi8(
        0, 1, 8, 9,   2, 3, 10, 11,   4, 5, 12, 13,    6,  7, 14, 15,
        Z, Z, Z, Z,   0, 1,  8,  9,   2, 3, 10, 11,   12, 13,  Z,  Z);
    /* clang-format on */
    const size_t gap = is_q2_0 ? 2 : 0;
    __m256i level_twos = _mm256_setzero_si256();
    bool ok = true;
    for (; blocks > 0; blocks--, in += 34 + gap, out += 28) {
        uint16_t scale = tk_load16(in);
        ok &= tk_half_is_finite(scale);
        ok &= tk_load16(in + (is_q2_0 ? 18 : 0)) == scale;
        __m256i b = _mm256_broadcastsi128_si256(load128(in + 18 + gap));
        __m256i codes = _mm256_inserti128_si256(b, load128(in + 2), 0);
        level_twos =
            _mm256_or_si256(level_twos, _mm256_and_si256(codes, _mm256_add_epi8(codes, codes)));

        __m256i pairs = join_digit_pairs(_mm256_shuffle_epi8(codes, first_four));
        __m256i fifths = _mm256_shuffle_epi8(b, fifth);
        __m256i low = finish_bytes(pairs, fifths, 16 << 16 | 64);
        __m256i high = finish_bytes(_mm256_srli_epi16(pairs, 4), fifths, 1 << 16 | 4);
        __m256i bytes = _mm256_shuffle_epi8(_mm256_packus_epi16(low, high), place);
        store128(out + 12, high_half(bytes));
        store128(out, low_half(bytes));
        tk_store16(out + 26, scale);
    }
    return ok && _mm256_testz_si256(level_twos, _mm256_set1_epi8((char)0xAA));
}

/* `fractions` has a PTQ1_0 byte at the top of each 16-bit element. Multiplying by `earlier`
 * discards leading digits, and multiplying by `factor` carries out the next ones, which are
 * returned. */
TK_AVX2 static inline __m256i carry(__m256i fractions, short earlier, short factor)
{
    if (earlier > 1)
        fractions = multiply_words(fractions, earlier);
    return _mm256_mulhi_epu16(fractions, _mm256_set1_epi16(factor));
}

/* In each lane, eight bytes with digits 0 and 1 in their nibbles, then eight with digits 2 and 3.
 * The digits are shifted left by `shift`. */
TK_AVX2 static inline __m256i first_four_digits(__m256i fractions, int shift)
{
    const __m256i apart = _mm256_setr_epi64x(0x1202211101201000, 0x22, 0x1202211101201000, 0x22);
    return _mm256_shuffle_epi8(_mm256_slli_epi16(apart, shift),
                               _mm256_packus_epi16(carry(fractions, 1, 9), carry(fractions, 9, 9)));
}

/* Swaps the middle nibbles of each 16-bit element, except in those for PTQ1_0 bytes 24 and 25. */
TK_AVX2 static inline __m256i swap_nibbles(__m256i words)
{
    const __m256i where = _mm256_setr_epi64x(0x00F000F000F000F0, 0x00F000F000F000F0,
                                             0x000000F000F000F0, 0x000000F000F000F0);
    __m256i delta = _mm256_and_si256(_mm256_xor_si256(words, _mm256_srli_epi16(words, 4)), where);
    return _mm256_xor_si256(_mm256_xor_si256(words, delta), _mm256_slli_epi16(delta, 4));
}

TK_AVX2 static bool base3_to_two_bit(const uint8_t *in, size_t blocks, uint8_t *out, bool is_q2_0)
{
    /* clang-format off */
    const __m256i first_four = _mm256_setr_epi8(
        0, 2, 4, 6,   1, 3, 5, 7,    8, 10, 12, 14,   9, 11, 13, 15,
        Z, Z, Z, Z,   2, 4, 3, 5,   10, 12, 11, 13,   Z,  Z,  6, 14);
    const __m256i fifth = _mm256_setr_epi8(
        0, 4, 8, 12,   Z, Z, Z, Z,   Z, Z, Z, Z,   Z, Z, Z, Z,
        Z, Z, Z,  Z,   Z, Z, Z, Z,   Z, Z, Z, Z,   4, 8, Z, Z);
    /* clang-format on */
    const size_t gap = is_q2_0 ? 2 : 0;
    bool ok = true;
    for (; blocks > 0; blocks--, in += 28, out += 34 + gap) {
        __m256i bytes = _mm256_set_m128i(load128(in + 12), load128(in));
        __m256i even = _mm256_slli_epi16(bytes, 8);
        __m256i odd = _mm256_and_si256(bytes, _mm256_set1_epi16(~0xFF));

        __m256i codes = _mm256_or_si256(first_four_digits(even, 0), first_four_digits(odd, 2));
        codes = _mm256_shuffle_epi8(swap_nibbles(codes), first_four);
        __m256i fifths =
            _mm256_or_si256(carry(even, 81, 3), _mm256_slli_epi16(carry(odd, 81, 3), 2));
        fifths = _mm256_madd_epi16(fifths, _mm256_set1_epi32(16 << 16 | 1));
        fifths = _mm256_shuffle_epi8(fifths, fifth);

        uint16_t scale = tk_load16(in + 26);
        ok &= tk_half_is_finite(scale);
        tk_store16(out, scale);
        store128(out + 2, low_half(codes));
        tk_store16(out + 18, scale); /* for Q2_0; in PQ2_0 the codes overwrite it */
        store128(out + 18 + gap, high_half(_mm256_or_si256(codes, fifths)));
        tk_store32(out + 18 + gap, (uint32_t)_mm_cvtsi128_si32(low_half(fifths)));
    }
    return ok;
}

void tk_codecs_add_base3_avx2(tk_codecs *codecs)
{
    codecs->two_bit_to_base3 = two_bit_to_base3;
    codecs->base3_to_two_bit = base3_to_two_bit;
}
