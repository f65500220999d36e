/* The low-bit family in AVX2. quant/codec/low_bit.c defines the formats. */
#include "core/bytes.h"
#include "quant/codec/kernels.h"
#include "quant/x86/avx2.h"

TK_AVX2 static inline __m256i codes_to_levels(__m256i bits)
{
    return _mm256_sub_epi8(_mm256_and_si256(bits, _mm256_set1_epi8(3)), _mm256_set1_epi8(1));
}

/* Each byte gets a dword, and two shifts spread its four codes over that. */
TK_AVX2 static inline void unpack_two_bit(const uint8_t *bytes, size_t count, int8_t *levels)
{
    for (size_t j = 0; j < count; j += 32) {
        __m256i v = _mm256_cvtepu8_epi32(load64(bytes + j / 4));
        v = _mm256_or_si256(v, _mm256_slli_epi32(v, 12));
        v = _mm256_or_si256(v, _mm256_slli_epi32(v, 6));
        store256(levels + j, codes_to_levels(v));
    }
}

/* For the four levels of each dword, l0 + 4·l1 + 16·l2 + 64·l3. Adding 85 gives their byte of
 * codes. */
TK_AVX2 static inline __m256i weigh_fours(const int8_t *levels)
{
    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi32(0x40100401), load256(levels));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

/* 64 levels each from `first` and `second`, to 16 bytes each. */
TK_AVX2 static inline __m256i pack_two_bit(const int8_t *first, const int8_t *second)
{
    const __m256i bias = _mm256_set1_epi16(85);
    __m256i a = _mm256_packs_epi32(weigh_fours(first), weigh_fours(first + 32));
    __m256i b = _mm256_packs_epi32(weigh_fours(second), weigh_fours(second + 32));
    return order_packed_dwords(
        _mm256_packus_epi16(_mm256_add_epi16(a, bias), _mm256_add_epi16(b, bias)));
}

TK_AVX2 static void unpack_pq2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++) {
        scales[b] = tk_load16(in + 34 * b);
        unpack_two_bit(in + 34 * b + 2, 128, levels + 128 * b);
    }
}

TK_AVX2 static void pack_pq2_0(const int8_t *levels, const uint16_t *scales, size_t blocks,
                               uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 34, levels += 128) {
        tk_store16(out, scales[b]);
        store256(out + 2, pack_two_bit(levels, levels + 64));
    }
}

TK_AVX2 static void unpack_q2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++) {
        scales[b] = tk_load16(in + 18 * b);
        unpack_two_bit(in + 18 * b + 2, 64, levels + 64 * b);
    }
}

TK_AVX2 static void pack_q2_0(const int8_t *levels, const uint16_t *scales, size_t blocks,
                              uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 18, levels += 64) {
        tk_store16(out, scales[b]);
        store128(out + 2, low_half(pack_two_bit(levels, levels)));
    }
}

TK_AVX2 static void unpack_oxi(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 34, levels += 128) {
        __m256i codes = load256(in); /* where both bits are set, clear the high one */
        __m256i threes = _mm256_and_si256(_mm256_add_epi8(codes, codes), _mm256_set1_epi8(-0x56));
        uint8_t cleared[32];
        store256(cleared, _mm256_andnot_si256(threes, codes));
        scales[b] = tk_load16(in + 32);
        unpack_two_bit(cleared, 128, levels);
    }
}

TK_AVX2 static void unpack_tq2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 66) {
        scales[b] = tk_load16(in + 64);
        for (size_t h = 0; h < 2; h++) {
            __m256i bits = load256(in + 32 * h);
            for (size_t n = 0; n < 4; n++, levels += 32, bits = _mm256_srli_epi16(bits, 2))
                store256(levels, codes_to_levels(bits));
        }
    }
}

TK_AVX2 static void pack_tq2_0(const int8_t *levels, const uint16_t *scales, size_t blocks,
                               uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 66) {
        for (size_t h = 0; h < 2; h++, levels += 128) {
            __m256i bits = _mm256_setzero_si256();
            for (size_t n = 4; n-- > 0;) {
                __m256i codes = _mm256_add_epi8(load256(levels + 32 * n), _mm256_set1_epi8(1));
                bits = _mm256_or_si256(_mm256_slli_epi16(bits, 2), codes);
            }
            store256(out + 32 * h, bits);
        }
        tk_store16(out + 64, scales[b]);
    }
}

/* Multiplies each base-3 byte by a power of 3, modulo 256, and returns the level of its leading
 * digit: -1 below 86, and +1 above 170. AVX2 only compares signed bytes, so the top bit is flipped
 * first, and multiplying by an odd number keeps it flipped. */
TK_AVX2 static inline __m256i take_digits(__m256i bytes, __m256i powers)
{
    const __m256i low_bytes = _mm256_set1_epi16(0xFF);
    bytes = _mm256_xor_si256(bytes, _mm256_set1_epi8(INT8_MIN));
    __m256i even = _mm256_and_si256(_mm256_mullo_epi16(bytes, powers), low_bytes);
    __m256i odd = _mm256_mullo_epi16(_mm256_andnot_si256(low_bytes, bytes), powers);
    __m256i x = _mm256_or_si256(even, odd);
    return _mm256_sub_epi8(_mm256_cmpgt_epi8(_mm256_set1_epi8(86 - 128), x),
                           _mm256_cmpgt_epi8(x, _mm256_set1_epi8(170 - 128)));
}

/* Four powers, each for eight bytes. */
TK_AVX2 static inline __m256i powers(short a, short b, short c, short d)
{
    return _mm256_setr_epi16(a, a, a, a, b, b, b, b, c, c, c, c, d, d, d, d);
}

TK_AVX2 static void unpack_ptq1_0(const uint8_t *in, size_t blocks, int8_t *levels,
                                  uint16_t *scales)
{
    const __m256i last = _mm256_setr_epi16(9, 9, 9, 9, 27, 27, 27, 27, 81, 81, 81, 81, 1, 3, 9, 27);
    for (size_t b = 0; b < blocks; b++, in += 28, levels += 128) {
        __m256i first = _mm256_broadcastsi128_si256(load128(in));
        __m256i second = _mm256_broadcastq_epi64(load64(in + 16));
        __m256i third = _mm256_set1_epi16((short)tk_load16(in + 24));
        store256(levels, take_digits(first, powers(1, 1, 3, 3)));
        store256(levels + 32, take_digits(first, powers(9, 9, 27, 27)));
        store256(levels + 64,
                 take_digits(_mm256_blend_epi32(first, second, 0xF0), powers(81, 81, 1, 3)));
        store256(levels + 96, take_digits(_mm256_blend_epi32(second, third, 0xC0), last));
        scales[b] = tk_load16(in + 26);
    }
}

TK_AVX2 static void unpack_tq1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    const __m256i last =
        _mm256_setr_epi16(81, 81, 81, 81, 81, 81, 81, 81, 1, 1, 3, 3, 9, 9, 27, 27);
    for (size_t b = 0; b < blocks; b++, in += 54, levels += 256) {
        __m256i first = load256(in), second = _mm256_broadcastsi128_si256(load128(in + 32));
        __m256i third = _mm256_set1_epi32((int)tk_load32(in + 48));
        for (size_t n = 0, power = 1; n < 5; n++, power *= 3)
            store256(levels + 32 * n, take_digits(first, _mm256_set1_epi16((short)power)));
        store256(levels + 160, take_digits(second, powers(1, 1, 3, 3)));
        store256(levels + 192, take_digits(second, powers(9, 9, 27, 27)));
        store256(levels + 224, take_digits(_mm256_blend_epi32(second, third, 0xF0), last));
        scales[b] = tk_load16(in + 52);
    }
}

/* Packs five vectors of levels, most significant first, into base-3 bytes. For every word up to
 * 242, ceil(word × 256 / 243) equals (256 × word + 243) × 34521 >> 23. */
TK_AVX2 static inline __m256i join_digits(const __m256i digits[5])
{
    __m256i word = digits[0];
    for (size_t n = 1; n < 5; n++)
        word = _mm256_add_epi8(_mm256_add_epi8(word, word), _mm256_add_epi8(word, digits[n]));
    word = _mm256_add_epi8(word, _mm256_set1_epi8(121)); /* from levels to codes */

    const __m256i offset = _mm256_set1_epi8((char)243), factor = _mm256_set1_epi16((short)34521);
    __m256i low = _mm256_mulhi_epu16(_mm256_unpacklo_epi8(offset, word), factor);
    __m256i high = _mm256_mulhi_epu16(_mm256_unpackhi_epi8(offset, word), factor);
    return _mm256_packus_epi16(_mm256_srli_epi16(low, 7), _mm256_srli_epi16(high, 7));
}

/* In both packers, the missing fifth digit of the last run is level -1. */
TK_AVX2 static void pack_ptq1_0(const int8_t *levels, const uint16_t *scales, size_t blocks,
                                uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 28, levels += 128) {
        __m256i digits[5];
        for (size_t n = 0; n < 5; n++) {
            short third = (short)(n < 4 ? tk_load16(levels + 120 + 2 * n) : -1);
            __m128i rest = _mm_insert_epi16(load64(levels + 80 + 8 * n), third, 4);
            digits[n] = _mm256_set_m128i(rest, load128(levels + 16 * n));
        }
        __m256i bytes = join_digits(digits);
        __m128i rest = _mm_insert_epi16(high_half(bytes), (short)scales[b], 5);
        store128(out + 12, _mm_alignr_epi8(rest, low_half(bytes), 12));
        store128(out, low_half(bytes));
    }
}

TK_AVX2 static void pack_tq1_0(const int8_t *levels, const uint16_t *scales, size_t blocks,
                               uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 54, levels += 256) {
        __m256i first[5], rest[5];
        for (size_t n = 0; n < 5; n++) {
            int third = n < 4 ? (int)tk_load32(levels + 240 + 4 * n) : -1;
            first[n] = load256(levels + 32 * n);
            rest[n] = _mm256_set_m128i(_mm_cvtsi32_si128(third), load128(levels + 160 + 16 * n));
        }
        __m256i bytes = join_digits(rest);
        store256(out, join_digits(first));
        store128(out + 32, low_half(bytes));
        tk_store32(out + 48, (uint32_t)_mm_cvtsi128_si32(high_half(bytes)));
        tk_store16(out + 52, scales[b]);
    }
}

TK_AVX2 static void unpack_q1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    const long long each = 0x0101010101010101;
    const __m256i byte_of = _mm256_setr_epi64x(0, each, 2 * each, 3 * each);
    const __m256i bit_of = _mm256_set1_epi64x((long long)0x8040201008040201U);
    for (size_t b = 0; b < blocks; b++, in += 18) {
        scales[b] = tk_load16(in);
        for (size_t i = 0; i < 16; i += 4, levels += 32) {
            __m256i v = _mm256_shuffle_epi8(_mm256_set1_epi32((int)tk_load32(in + 2 + i)), byte_of);
            __m256i clear = _mm256_cmpeq_epi8(_mm256_and_si256(v, bit_of), _mm256_setzero_si256());
            store256(levels, _mm256_or_si256(clear, _mm256_set1_epi8(1)));
        }
    }
}

TK_AVX2 static void pack_q1_0(const int8_t *levels, const uint16_t *scales, size_t blocks,
                              uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 18) {
        tk_store16(out, scales[b]);
        for (size_t i = 0; i < 16; i += 4, levels += 32)
            tk_store32(out + 2 + i, ~(uint32_t)_mm256_movemask_epi8(load256(levels)));
    }
}

void tk_codecs_add_low_bit_avx2(tk_codecs *codecs)
{
    codecs->unpack[TK_PQ2_0] = codecs->unpack[TK_Q2_0_LEGACY] = unpack_pq2_0;
    codecs->pack[TK_PQ2_0] = pack_pq2_0;
    codecs->unpack[TK_Q2_0] = unpack_q2_0;
    codecs->pack[TK_Q2_0] = pack_q2_0;
    codecs->unpack[TK_Q2_0_OXI] = unpack_oxi;
    codecs->unpack[TK_TQ2_0] = unpack_tq2_0;
    codecs->pack[TK_TQ2_0] = pack_tq2_0;
    codecs->unpack[TK_PTQ1_0] = unpack_ptq1_0;
    codecs->pack[TK_PTQ1_0] = pack_ptq1_0;
    codecs->unpack[TK_TQ1_0] = unpack_tq1_0;
    codecs->pack[TK_TQ1_0] = pack_tq1_0;
    codecs->unpack[TK_Q1_0] = unpack_q1_0;
    codecs->pack[TK_Q1_0] = pack_q1_0;
}
