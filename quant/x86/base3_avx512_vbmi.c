/* Straight between two-bit codes and PTQ1_0 with VBMI, two blocks to a vector. Any byte can come
 * from any other, and any bits of it, so both ways are tables that follow from
 * quant/codec/low_bit.c's definition.
 *
 * A block has 32 lanes: its code bytes, or its 26 bytes of digits and six to spare. */
#include "core/system/system.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/x86/avx2.h"

#define KERNEL TK_AVX512_VBMI

enum { DIGITS = 5, LANES = 64, BLOCK = 32 };

/* For each lane: which byte to take, and the bit of its eight-byte word from which to keep it. */
typedef struct move {
    uint8_t places[LANES], shifts[LANES];
} move;

static struct {
    move to_pairs[4], to_digits[DIGITS];
    uint8_t four_digits[2 * LANES]; /* from 0..80 to two bits each, the first lowest */
    uint8_t worth[DIGITS][LANES];   /* of the digit in an index's last two bits */
    uint8_t fractions[4 * LANES];   /* from five digits' value to their byte */
} tables;

static void add_moves(size_t block, size_t weight, size_t byte, size_t digit)
{
    size_t pairs = block * BLOCK + weight / 4, digits = block * BLOCK + byte, pair = weight % 4;
    tables.to_pairs[pair].places[pairs] = (uint8_t)(digits + (digit == 4 ? LANES : 0));
    tables.to_pairs[pair].shifts[pairs] = (uint8_t)((8 * pairs + 2 * (digit % 4) - 2 * pair) % 64);
    tables.to_digits[digit].places[digits] = (uint8_t)pairs;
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
    for (unsigned digit = 0, worth = 81; digit < DIGITS; digit++, worth /= 3)
        for (unsigned i = 0; i < LANES; i++)
            tables.worth[digit][i] = (uint8_t)(i % 4 * worth);
    for (unsigned i = 0; i < 243; i++)
        tables.fractions[i] = (uint8_t)((i * 256 + 242) / 243);
}

KERNEL TK_INLINE __m512i load(const uint8_t *from)
{
    return _mm512_loadu_si512(from);
}

KERNEL TK_INLINE __m512i look_up(const uint8_t table[2 * LANES], __m512i places)
{
    return _mm512_permutex2var_epi8(load(table), places, load(table + LANES));
}

KERNEL TK_INLINE __m512i join(__m256i low, __m256i high)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

KERNEL TK_INLINE __m256i half_of(__m512i both, size_t which)
{
    return which ? _mm512_extracti64x4_epi64(both, 1) : _mm512_castsi512_si256(both);
}

/* In both directions, a last block on its own is taken twice. */
KERNEL static bool pairs_to_base3(const uint8_t *in, bool halves, size_t blocks, uint8_t *out)
{
    const size_t gap = halves ? 2 : 0, size = 34 + gap;
    __m512i threes = _mm512_setzero_si512();
    bool plain = true;
    for (size_t b = 0; b < blocks; b += 2) {
        const size_t which[2] = {b, tk_min(b + 1, blocks - 1)};
        const uint8_t *from[2] = {in + which[0] * size, in + which[1] * size};
        __m512i codes = join(_mm256_set_m128i(load128(from[0] + 18 + gap), load128(from[0] + 2)),
                             _mm256_set_m128i(load128(from[1] + 18 + gap), load128(from[1] + 2)));
        __m512i value = _mm512_setzero_si512();
        threes = _mm512_or_si512(threes, _mm512_and_si512(codes, _mm512_add_epi8(codes, codes)));
#pragma GCC unroll 5
        for (size_t n = 0; n < DIGITS; n++) {
            const move *m = &tables.to_digits[n];
            __m512i digits = _mm512_multishift_epi64_epi8(
                load(m->shifts), _mm512_permutexvar_epi8(load(m->places), codes));
            value = _mm512_mask_add_epi8(value, n < 4 ? UINT64_MAX : 0x00FFFFFF00FFFFFF, value,
                                         _mm512_permutexvar_epi8(digits, load(tables.worth[n])));
        }
        __m512i bytes =
            _mm512_mask_blend_epi8(_mm512_movepi8_mask(value), look_up(tables.fractions, value),
                                   look_up(tables.fractions + 2 * LANES, value));
#pragma GCC unroll 2
        for (size_t i = 0; i < 2; i++) {
            uint16_t scale = tk_load16(from[i]);
            plain &= tk_half_is_finite(scale) && tk_load16(from[i] + (halves ? 18 : 0)) == scale;
            _mm256_mask_storeu_epi32(out + 28 * which[i], 0x7F, half_of(bytes, i));
            tk_store16(out + 28 * which[i] + 26, scale);
        }
    }
    return plain && _mm512_test_epi8_mask(threes, _mm512_set1_epi8((char)0xAA)) == 0;
}

/* What the even bytes and the odd ones have carried out into the tops of their words. */
KERNEL TK_INLINE __m512i carries(__m512i even, __m512i odd)
{
    return _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA, _mm512_srli_epi16(even, 8), odd);
}

KERNEL static bool base3_to_pairs(const uint8_t *in, size_t blocks, uint8_t *out, bool halves)
{
    const size_t gap = halves ? 2 : 0, size = 34 + gap;
    const __m512i three = _mm512_set1_epi16(3);
    bool plain = true;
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
            const move *m = &tables.to_pairs[n];
            __m512i moved = _mm512_multishift_epi64_epi8(
                load(m->shifts), _mm512_permutex2var_epi8(four, load(m->places), fifth));
            codes = _mm512_or_si512(codes,
                                    _mm512_and_si512(moved, _mm512_set1_epi8((char)(3 << 2 * n))));
        }
#pragma GCC unroll 2
        for (size_t i = 0; i < 2; i++) {
            uint8_t *to = out + which[i] * size;
            uint16_t scale = tk_load16(in + 28 * which[i] + 26);
            plain &= tk_half_is_finite(scale);
            tk_store16(to, scale);
            store128(to + 2, low_half(half_of(codes, i)));
            tk_store16(to + 18, scale); /* the codes overwrite it in a whole block */
            store128(to + 18 + gap, high_half(half_of(codes, i)));
        }
    }
    return plain;
}

void tk_codecs_add_base3_avx512_vbmi(tk_codecs *codecs)
{
    static atomic_bool once;
    tk_run_once(&once, fill_tables);
    codecs->pairs_to_base3 = pairs_to_base3;
    codecs->base3_to_pairs = base3_to_pairs;
}
