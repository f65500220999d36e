/* The matmul kernels in AVX2. quant/products.c defines what they compute.
 *
 * A vector holds one quad of each of a band's eight rows, and meets four activations broadcast
 * from memory. So lanes are rows, nothing is summed across a register, and a whole block of
 * low-bit codes adds up in 16 bits: 32 quads × 2 × 3 × 127 is 24384. */
#include "quant/products.h"
#include "quant/x86/avx2.h"

/* Left alone, compilers regroup a chain of sums into a tree, and run out of registers. */
#define KEEP_IN_ORDER(sum) __asm__ volatile("" : "+x"(sum))

TK_AVX2 TK_INLINE __m256i broadcast_quad(const void *from)
{
    return _mm256_set1_epi32((int)tk_load32(from));
}

TK_AVX2 TK_INLINE __m256i start_sums(tk_format format, const tk_rounded *x)
{
    return format == TK_FORMAT_Q8_0 ? _mm256_setzero_si256() : broadcast_quad(x->bias);
}

/* The multiplication takes one unsigned operand, so Q8_0 hands its signs to the activations. */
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

TK_AVX2 TK_INLINE __m256 add_block(tk_format format, __m256 totals, __m256i sums, __m256 scales,
                                   const tk_rounded *x)
{
    if (format != TK_FORMAT_Q8_0)
        sums = _mm256_madd_epi16(sums, _mm256_set1_epi16(1));
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(sums),
                           _mm256_mul_ps(scales, _mm256_set1_ps(x->scale)), totals);
}

/* Where a block's quads go as they are unpacked: into a strip, or straight into GEMV's sums. */
typedef struct sink {
    tk_format format;
    bool stores;
    int8_t (*quads)[TK_BAND][4];
    const int8_t *values;
    __m256i sums[2];
} sink;

TK_AVX2 TK_INLINE void emit(sink *to, size_t quad, __m256i codes)
{
    if (to->stores)
        store256(to->quads[quad], codes);
    else
        to->sums[quad % 2] =
            add_quad(to->format, to->sums[quad % 2], codes, broadcast_quad(to->values + 4 * quad));
}

/* 16 bytes from each of eight plain rows, as four vectors with a word of every row. */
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

/* In the integer units, which are otherwise idle. */
TK_AVX2 TK_INLINE __m256 gather_scales(const uint8_t *from, size_t row_size)
{
    uint64_t halves[2] = {0};
#pragma GCC unroll 8
    for (size_t r = 0; r < TK_BAND; r++) {
        halves[r / 4] |= (uint64_t)tk_load16(from + r * row_size) << 16 * (r % 4);
        __asm__("" : "+r"(halves[r / 4])); /* or the compiler vectorizes it */
    }
    return _mm256_cvtph_ps(_mm_set_epi64x((long long)halves[1], (long long)halves[0]));
}

TK_AVX2 TK_INLINE void emit_word(sink *to, size_t word, __m256i bytes)
{
    if (to->format == TK_FORMAT_Q8_0) {
        emit(to, word, bytes);
        return;
    }
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; n++)
        emit(to, tk_input_slot(tk_format_about(to->format), 16 * word + n) / 4,
             _mm256_and_si256(_mm256_srli_epi16(bytes, 2 * (int)n), _mm256_set1_epi8(3)));
}

/* PQ2_0, Q2_0 and Q8_0: a scale, then words of codes. Returns the scales. */
TK_AVX2 TK_INLINE __m256 unpack_words(sink *to, bool interleaved, const uint8_t *block,
                                      size_t row_size)
{
#pragma GCC unroll 2
    for (size_t at = 0; at < tk_format_about(to->format).bytes - 2U; at += 16) {
        __m256i words[4];
        if (!interleaved)
            transpose_words(block + 2 + at, row_size, words);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            emit_word(to, at / 4 + i,
                      interleaved ? load256(block + (2 + at + 4 * i) * TK_BAND) : words[i]);
    }
    return interleaved ? _mm256_cvtph_ps(load128(block)) : gather_scales(block, row_size);
}

/* A base-3 byte is a fraction. At the top of 16 bits, times 9, it carries out its next two digits
 * as a number up to 8, which two small tables take apart. */
TK_AVX2 TK_INLINE __m256i carry_out(__m256i low, __m256i high, short factor)
{
    return _mm256_packus_epi16(_mm256_mulhi_epu16(low, _mm256_set1_epi16(factor)),
                               _mm256_mulhi_epu16(high, _mm256_set1_epi16(factor)));
}

TK_AVX2 TK_INLINE __m256i first_digit(__m256i pairs)
{
    return _mm256_shuffle_epi8(_mm256_setr_epi64x(0x0202010101000000, 2, 0x0202010101000000, 2),
                               pairs);
}

TK_AVX2 TK_INLINE __m256i second_digit(__m256i pairs)
{
    return _mm256_shuffle_epi8(_mm256_setr_epi64x(0x0100020100020100, 2, 0x0100020100020100, 2),
                               pairs);
}

/* The five digits of a word's bytes go to quads `step` apart. */
TK_AVX2 TK_INLINE void emit_digits(sink *to, size_t quad, size_t step, __m256i bytes)
{
    __m256i low = _mm256_unpacklo_epi8(_mm256_setzero_si256(), bytes);
    __m256i high = _mm256_unpackhi_epi8(_mm256_setzero_si256(), bytes);
#pragma GCC unroll 2
    for (size_t n = 0; n < 4;
         n += 2, low = multiply_words(low, 9), high = multiply_words(high, 9)) {
        __m256i pairs = carry_out(low, high, 9);
        emit(to, quad + n * step, first_digit(pairs));
        emit(to, quad + (n + 1) * step, second_digit(pairs));
    }
    emit(to, quad + 4 * step, carry_out(low, high, 3));
}

/* Two rounds of an 8x2 layout, as a word of every row. */
TK_AVX2 TK_INLINE __m256i join_rounds(const uint8_t *from)
{
    const __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15));
    return _mm256_shuffle_epi8(_mm256_permute4x64_epi64(load256(from), 0xD8), order);
}

/* PTQ1_0: runs of four words, two words and two bytes, then the scale. Returns the scales. */
TK_AVX2 TK_INLINE __m256 unpack_digits(sink *to, bool interleaved, const uint8_t *block,
                                       size_t row_size)
{
    __m256i words[4], last;
    __m128i scales;
#pragma GCC unroll 6
    for (size_t i = 0; i < 6; i++) {
        if (!interleaved && i % 4 == 0) /* the second load ends with the block */
            transpose_words(block + 3 * i, row_size, words);
        emit_digits(to, i < 4 ? i : 16 + i, i < 4 ? 4 : 2,
                    interleaved ? join_rounds(block + (2 + 4 * i) * TK_BAND)
                                : words[i < 4 ? i : i - 3]);
    }
    if (interleaved) {
        last = _mm256_slli_epi16(_mm256_cvtepu8_epi16(load128(block + 26 * TK_BAND)), 8);
        scales = load128(block);
    } else {
        const __m256i widen = _mm256_broadcastsi128_si256(
            _mm_setr_epi8(-1, 0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13));
        __m256i tops = _mm256_srli_epi32(words[3], 16);
        last = _mm256_shuffle_epi8(words[3], widen);
        scales = _mm_packus_epi32(low_half(tops), high_half(tops));
    }
    __m256i pairs = carry_out(last, multiply_words(last, 9), 9);
    emit(to, 30, _mm256_unpacklo_epi16(first_digit(pairs), second_digit(pairs)));
    emit(to, 31, _mm256_unpackhi_epi16(first_digit(pairs), second_digit(pairs)));
    return _mm256_cvtph_ps(scales);
}

TK_AVX2 TK_INLINE __m256 unpack_block(sink *to, bool interleaved, const tk_band *band, size_t b)
{
    const uint8_t *block = tk_block_of(band, to->format, interleaved, b);
    return to->format == TK_FORMAT_PTQ1_0 ? unpack_digits(to, interleaved, block, band->row_size)
                                          : unpack_words(to, interleaved, block, band->row_size);
}

/* GEMV on two-bit codes saves two shifts of three by taking every other code at four times its
 * value. Those sums are kept apart, and hold four vectors' worth. */
typedef struct code_sums {
    __m256i ones, fours;
} code_sums;

TK_AVX2 TK_INLINE void add_codes(code_sums *sums, __m256i bytes, const __m256i piles[4])
{
    __m256i high = _mm256_srli_epi16(bytes, 4), products[4];
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; n++)
        products[n] = _mm256_maddubs_epi16(
            _mm256_and_si256(n < 2 ? bytes : high, _mm256_set1_epi8(n % 2 ? 12 : 3)), piles[n]);
    sums->ones = _mm256_add_epi16(sums->ones, _mm256_add_epi16(products[0], products[2]));
    sums->fours = _mm256_add_epi16(sums->fours, _mm256_add_epi16(products[1], products[3]));
    KEEP_IN_ORDER(sums->ones);
    KEEP_IN_ORDER(sums->fours);
}

TK_AVX2 TK_INLINE __m256i settle(code_sums sums)
{
    return _mm256_add_epi16(sums.ones, _mm256_srai_epi16(sums.fours, 2));
}

TK_AVX2 TK_INLINE __m256i sum_interleaved_codes(tk_format format, const uint8_t *block,
                                                const tk_rounded *x)
{
    size_t pile = tk_format_about(format).group / 4;
    code_sums sums = {start_sums(format, x)};
#pragma GCC unroll 8
    for (size_t at = 0; at < pile; at += 4) {
        __m256i piles[4];
#pragma GCC unroll 4
        for (size_t n = 0; n < 4; n++)
            piles[n] = broadcast_quad(x->values + n * pile + at);
        add_codes(&sums, load256(block + (2 + at) * TK_BAND), piles);
        if (at % 16 == 12)
            sums = (code_sums){settle(sums)};
    }
    return sums.ones;
}

/* With one column it is cheaper to multiply plain rows as they lie, and transpose their sums. */
TK_AVX2 TK_INLINE __m256i sum_plain_codes(tk_format format, const uint8_t *block, size_t row_size,
                                          const tk_rounded *x)
{
    bool wide = format == TK_FORMAT_PQ2_0; /* a row fills a vector, not half of one */
    __m256i piles[4], rows[4];
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; n++)
        piles[n] = wide ? load256(x->values + 32 * n)
                        : _mm256_broadcastsi128_si256(load128(x->values + 16 * n));
#pragma GCC unroll 4
    for (size_t r = 0; r < 4; r++) {
        const uint8_t *upper = block + 2 + r * row_size, *lower = upper + 4 * row_size;
        code_sums a = {0}, b = {0};
        add_codes(&a, wide ? load256(upper) : _mm256_set_m128i(load128(lower), load128(upper)),
                  piles);
        rows[r] = settle(a);
        if (wide) {
            add_codes(&b, load256(lower), piles);
            rows[r] = _mm256_add_epi16(_mm256_blend_epi32(rows[r], settle(b), 0xF0),
                                       _mm256_permute2x128_si256(rows[r], settle(b), 0x21));
        }
        KEEP_IN_ORDER(rows[r]);
    }
#pragma GCC unroll 2
    for (size_t r = 0; r < 4; r += 2)
        rows[r] = _mm256_add_epi16(_mm256_unpacklo_epi32(rows[r], rows[r + 1]),
                                   _mm256_unpackhi_epi32(rows[r], rows[r + 1]));
    return _mm256_add_epi16(_mm256_add_epi16(_mm256_unpacklo_epi64(rows[0], rows[2]),
                                             _mm256_unpackhi_epi64(rows[0], rows[2])),
                            start_sums(format, x));
}

TK_AVX2 TK_INLINE __m256 gemv_block(tk_format format, bool interleaved, const tk_band *band,
                                    size_t b, const tk_rounded *x, __m256 totals)
{
    const uint8_t *block = tk_block_of(band, format, interleaved, b);
    if (tk_format_about(format).dealt && interleaved)
        return add_block(format, totals, sum_interleaved_codes(format, block, x),
                         _mm256_cvtph_ps(load128(block)), x);
    if (tk_format_about(format).dealt)
        return add_block(format, totals, sum_plain_codes(format, block, band->row_size, x),
                         gather_scales(block, band->row_size), x);
    sink to = {format, false, NULL, x->values, {start_sums(format, x)}};
    __m256 scales = unpack_block(&to, interleaved, band, b);
    __m256i both = format == TK_FORMAT_Q8_0 ? _mm256_add_epi32(to.sums[0], to.sums[1])
                                            : _mm256_add_epi16(to.sums[0], to.sums[1]);
    return add_block(format, totals, both, scales, x);
}

TK_AVX2 TK_INLINE void gemv(tk_format format, bool interleaved, const tk_band *band,
                            const void *column, float *sums)
{
    __m256 totals = _mm256_loadu_ps(sums);
    for (size_t b = 0; b < band->blocks; b++) {
        tk_prefetch_block(band, format, b);
        totals = gemv_block(format, interleaved, band, b, tk_rounded_at(column, format, b), totals);
    }
    _mm256_storeu_ps(sums, totals);
}

TK_AVX2 TK_INLINE void spread(tk_format format, bool interleaved, const tk_band *band,
                              tk_strip *strip)
{
    const tk_band local = *band; /* the stores could alias it */
    for (size_t b = 0; b < local.blocks; b++) {
        tk_prefetch_block(&local, format, b);
        sink to = {format, true, strip->quads + b * tk_format_about(format).group / 4};
        _mm256_store_ps(strip->scales[b], unpack_block(&to, interleaved, &local, b));
    }
}

TK_AVX2 TK_INLINE void gemm(tk_format format, const tk_strip *strips, size_t blocks,
                            const void *const *columns, tk_tile_sums *sums)
{
    size_t quads = tk_format_about(format).group / 4;
    for (size_t b = 0; b < blocks; b++) {
        const tk_rounded *x[TK_GEMM_COLUMNS];
        __m256i tile[TK_GEMM_COLUMNS][TK_GEMM_BANDS];
#pragma GCC unroll 4
        for (size_t c = 0; c < TK_GEMM_COLUMNS; c++) {
            x[c] = tk_rounded_at(columns[c], format, b);
            tile[c][0] = tile[c][1] = start_sums(format, x[c]);
        }
#pragma GCC unroll 32
        for (size_t q = 0; q < quads; q++) {
            __m256i upper = load256(strips[0].quads[b * quads + q]);
            __m256i lower = load256(strips[1].quads[b * quads + q]);
#pragma GCC unroll 4
            for (size_t c = 0; c < TK_GEMM_COLUMNS; c++) {
                __m256i values = broadcast_quad(x[c]->values + 4 * q);
                tile[c][0] = add_quad(format, tile[c][0], upper, values);
                tile[c][1] = add_quad(format, tile[c][1], lower, values);
            }
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < TK_GEMM_COLUMNS * TK_GEMM_BANDS; i++) {
            size_t c = i / TK_GEMM_BANDS, s = i % TK_GEMM_BANDS;
            float *totals = sums[c] + s * TK_BAND;
            _mm256_storeu_ps(totals, add_block(format, _mm256_loadu_ps(totals), tile[c][s],
                                               _mm256_load_ps(strips[s].scales[b]), x[c]));
        }
    }
}

TK_AVX2 TK_INLINE __m256 load_weights(tk_type type, const uint8_t *row, size_t j)
{
    if (type == TK_F16)
        return _mm256_cvtph_ps(load128(row + 2 * j));
    return _mm256_castsi256_ps(
        type == TK_F32 ? load256(row + 4 * j)
                       : _mm256_slli_epi32(_mm256_cvtepu16_epi32(load128(row + 2 * j)), 16));
}

TK_AVX2 TK_INLINE void dot(tk_type type, const tk_float_rows *rows, const void *const *columns,
                           size_t column_count, float (*sums)[TK_DOT_ROWS])
{
    __m256 tile[TK_DOT_COLUMNS][TK_DOT_ROWS] = {0};
    size_t j = 0;
    for (; j + 8 <= rows->count; j += 8) {
        tk_prefetch_weights(rows, type, j);
#pragma GCC unroll 4
        for (size_t r = 0; r < TK_DOT_ROWS; r++) {
            __m256 weights = load_weights(type, rows->data[r], j);
#pragma GCC unroll 3
            for (size_t c = 0; c < column_count; c++)
                tile[c][r] = _mm256_fmadd_ps(
                    weights, _mm256_loadu_ps((const float *)columns[c] + j), tile[c][r]);
        }
    }
#pragma GCC unroll 3
    for (size_t c = 0; c < column_count; c++) {
        __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(tile[c][0], tile[c][1]),
                                       _mm256_hadd_ps(tile[c][2], tile[c][3]));
        __m128 four = _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1));
        _mm_storeu_ps(sums[c], _mm_add_ps(_mm_loadu_ps(sums[c]), four));
    }
    if (j < rows->count)
        tk_dot_from(j, type, rows, columns, column_count, sums);
}

#define KERNEL TK_AVX2
#include "quant/instances.h"

void tk_products_add_avx2(tk_products *products)
{
    add_instances(products);
}
