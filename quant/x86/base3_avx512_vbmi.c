/* Direct conversion between two-bit codes (PQ2_0, Q2_0) and PTQ1_0 with AVX-512 VBMI, with two
 * blocks in a vector. Each block has 32 byte lanes: its code bytes, or its 26 base-3 bytes and six
 * unused.
 *
 * vpermb brings any byte to any lane, and vpmultishiftqb then shifts each byte by its own amount.
 * Together they make a "move", which gives every lane a two-bit code from anywhere in its block.
 * The indices and shifts are computed once, from the format as quant/codec/low_bit.c defines it.
 *
 * To encode, five moves fetch the five digits of every byte. Tables weight them by 81, 27, 9, 3 and
 * 1, and turn their sum into the stored fraction. To decode, multiplying a byte by 81 carries out
 * its first four digits, which a table turns into four codes, and multiplying the rest by 3 carries
 * out the fifth. Four moves then fill the four positions of every code byte. */
#include "core/system/system.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/x86/avx2.h"

#define KERNEL TK_AVX512_VBMI

enum { DIGITS = 5, LANES = 64, BLOCK = 32 };

/* For each lane, the byte to fetch, and the bit of its 64-bit word at which the result starts. */
typedef struct move {
    uint8_t indices[LANES], shifts[LANES];
} move;

static struct {
    move to_codes[4], to_digits[DIGITS];
    uint8_t four_digits[2 * LANES];     /* from 0..80 to two bits each, the first lowest */
    uint8_t place_value[DIGITS][LANES]; /* digit × its power of 3, by the low two bits */
    uint8_t fractions[4 * LANES];       /* from five digits' value to their byte */
} tables;

/* Records, for both directions, that this weight is this digit of this PTQ1_0 byte. */
static void add_moves(size_t block, size_t weight, size_t byte, size_t digit)
{
    size_t pairs = block * BLOCK + weight / 4, digits = block * BLOCK + byte, pair = weight % 4;
    tables.to_codes[pair].indices[pairs] = (uint8_t)(digits + (digit == 4 ? LANES : 0));
    tables.to_codes[pair].shifts[pairs] = (uint8_t)((8 * pairs + 2 * (digit % 4) - 2 * pair) % 64);
    tables.to_digits[digit].indices[digits] = (uint8_t)pairs;
    tables.to_digits[digit].shifts[digits] = (uint8_t)((8 * digits + 2 * pair) % 64);
}

static void fill_tables(void)
{
    static const size_t runs[3][2] = {{16, 5}, {8, 5}, {2, 4}}; /* bytes and digits */
    for (size_t r = 0, weight = 0, first = 0; r < TK_COUNT(runs); first += runs[r++][0])
        for (size_t i = 0; i < runs[r][0] * runs[r][1]; i++, weight++)
            for (size_t block = 0; block < 2; block++)
                add_moves(block, weight, first + i % runs[r][0], i / runs[r][0]);
    for (unsigned i = 0; i < 81; i++)
        tables.four_digits[i] = (uint8_t)(i / 27 | i / 9 % 3 << 2 | i / 3 % 3 << 4 | i % 3 << 6);
    for (unsigned digit = 0, place_value = 81; digit < DIGITS; digit++, place_value /= 3)
        for (unsigned i = 0; i < LANES; i++)
            tables.place_value[digit][i] = (uint8_t)(i % 4 * place_value);
    for (unsigned i = 0; i < 243; i++)
        tables.fractions[i] = (uint8_t)((i * 256 + 242) / 243);
}

KERNEL TK_INLINE __m512i load(const uint8_t *from)
{
    return _mm512_loadu_si512(from);
}

KERNEL TK_INLINE __m512i look_up(const uint8_t table[2 * LANES], __m512i indices)
{
    return _mm512_permutex2var_epi8(load(table), indices, load(table + LANES));
}

KERNEL TK_INLINE __m512i join(__m256i low, __m256i high)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

KERNEL TK_INLINE __m256i half_of(__m512i both, size_t which)
{
    return which ? _mm512_extracti64x4_epi64(both, 1) : _mm512_castsi512_si256(both);
}

/* In both directions, an odd last block fills both halves of the vector. */
KERNEL static bool two_bit_to_base3(const uint8_t *in, bool is_q2_0, size_t blocks, uint8_t *out)
{
    const size_t gap = is_q2_0 ? 2 : 0, size = 34 + gap;
    __m512i level_twos = _mm512_setzero_si512();
    bool ok = true;
    for (size_t b = 0; b < blocks; b += 2) {
        const size_t which[2] = {b, tk_min(b + 1, blocks - 1)};
        const uint8_t *from[2] = {in + which[0] * size, in + which[1] * size};
        __m512i codes = join(_mm256_set_m128i(load128(from[0] + 18 + gap), load128(from[0] + 2)),
                             _mm256_set_m128i(load128(from[1] + 18 + gap), load128(from[1] + 2)));
        __m512i value = _mm512_setzero_si512();
        level_twos =
            _mm512_or_si512(level_twos, _mm512_and_si512(codes, _mm512_add_epi8(codes, codes)));
#pragma GCC unroll 5
        for (size_t n = 0; n < DIGITS; n++) {
            const move *m = &tables.to_digits[n];
            __m512i digits = _mm512_multishift_epi64_epi8(
                load(m->shifts), _mm512_permutexvar_epi8(load(m->indices), codes));
            value =
                _mm512_mask_add_epi8(value, n < 4 ? UINT64_MAX : 0x00FFFFFF00FFFFFF, value,
                                     _mm512_permutexvar_epi8(digits, load(tables.place_value[n])));
        }
        __m512i bytes =
            _mm512_mask_blend_epi8(_mm512_movepi8_mask(value), look_up(tables.fractions, value),
                                   look_up(tables.fractions + 2 * LANES, value));
#pragma GCC unroll 2
        for (size_t i = 0; i < 2; i++) {
            uint16_t scale = tk_load16(from[i]);
            ok &= tk_half_is_finite(scale) && tk_load16(from[i] + (is_q2_0 ? 18 : 0)) == scale;
            _mm256_mask_storeu_epi32(out + 28 * which[i], 0x7F, half_of(bytes, i));
            tk_store16(out + 28 * which[i] + 26, scale);
        }
    }
    return ok && _mm512_test_epi8_mask(level_twos, _mm512_set1_epi8((char)0xAA)) == 0;
}

/* Merges the high bytes of the 16-bit products of the even bytes and of the odd bytes. */
KERNEL TK_INLINE __m512i carries(__m512i even, __m512i odd)
{
    return _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA, _mm512_srli_epi16(even, 8), odd);
}

KERNEL static bool base3_to_two_bit(const uint8_t *in, size_t blocks, uint8_t *out, bool is_q2_0)
{
    const size_t gap = is_q2_0 ? 2 : 0, size = 34 + gap;
    const __m512i three = _mm512_set1_epi16(3);
    bool ok = true;
    for (size_t b = 0; b < blocks; b += 2) {
        const size_t which[2] = {b, tk_min(b + 1, blocks - 1)};
        __m512i bytes = join(_mm256_maskz_loadu_epi32(0x7F, in + 28 * which[0]),
                             _mm256_maskz_loadu_epi32(0x7F, in + 28 * which[1]));
        __m512i even = _mm512_maddubs_epi16(bytes, _mm512_set1_epi16(81));
        __m512i odd = _mm512_maddubs_epi16(bytes, _mm512_set1_epi16(81 << 8));
        __m512i four = look_up(tables.four_digits, carries(even, odd));
        __m512i fifth =
            carries(_mm512_maddubs_epi16(even, three), _mm512_maddubs_epi16(odd, three));
        __m512i codes = _mm512_setzero_si512();
#pragma GCC unroll 4
        for (size_t n = 0; n < 4; n++) {
            const move *m = &tables.to_codes[n];
            __m512i moved = _mm512_multishift_epi64_epi8(
                load(m->shifts), _mm512_permutex2var_epi8(four, load(m->indices), fifth));
            codes = _mm512_or_si512(codes,
                                    _mm512_and_si512(moved, _mm512_set1_epi8((char)(3 << 2 * n))));
        }
#pragma GCC unroll 2
        for (size_t i = 0; i < 2; i++) {
            uint8_t *to = out + which[i] * size;
            uint16_t scale = tk_load16(in + 28 * which[i] + 26);
            ok &= tk_half_is_finite(scale);
            tk_store16(to, scale);
            store128(to + 2, low_half(half_of(codes, i)));
            tk_store16(to + 18, scale); /* for Q2_0; in PQ2_0 the codes overwrite it */
            store128(to + 18 + gap, high_half(half_of(codes, i)));
        }
    }
    return ok;
}

void tk_codecs_add_base3_avx512_vbmi(tk_codecs *codecs)
{
    static atomic_bool once;
    tk_run_once(&once, fill_tables);
    codecs->two_bit_to_base3 = two_bit_to_base3;
    codecs->base3_to_two_bit = base3_to_two_bit;
}
