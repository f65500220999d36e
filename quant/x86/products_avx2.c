/* The matmul kernels in AVX2. */
#include "quant/x86/maddubs.h"

#define KERNEL TK_AVX2

#include "quant/x86/products.h"

/* Extracting the four codes of a byte takes three shifts. GEMV saves two of them by masking the odd
 * codes where they are, at four times their value. Their products are summed separately in `fours`,
 * which has room for four vectors of them before merge_sums must divide it by 4. */
typedef struct code_sums {
    __m256i ones, fours;
} code_sums;

TK_AVX2 TK_INLINE void add_codes(code_sums *sums, __m256i bytes, const __m256i runs[4])
{
    __m256i high = _mm256_srli_epi16(bytes, 4), products[4];
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; n++)
        products[n] = _mm256_maddubs_epi16(
            _mm256_and_si256(n < 2 ? bytes : high, _mm256_set1_epi8(n % 2 ? 12 : 3)), runs[n]);
    sums->ones = _mm256_add_epi16(sums->ones, _mm256_add_epi16(products[0], products[2]));
    sums->fours = _mm256_add_epi16(sums->fours, _mm256_add_epi16(products[1], products[3]));
    KEEP_IN_ORDER(sums->ones);
    KEEP_IN_ORDER(sums->fours);
}

TK_AVX2 TK_INLINE __m256i merge_sums(code_sums sums)
{
    return _mm256_add_epi16(sums.ones, _mm256_srai_epi16(sums.fours, 2));
}

TK_AVX2 TK_INLINE __m256i sum_interleaved_codes(tk_format format, const uint8_t *block,
                                                const tk_q8_block *x)
{
    size_t run_length = tk_format_about(format).group / 4;
    code_sums sums = {start_sums(format, x)};
#pragma GCC unroll 8
    for (size_t at = 0; at < run_length; at += 4) {
        __m256i runs[4];
#pragma GCC unroll 4
        for (size_t n = 0; n < 4; n++)
            runs[n] = broadcast_quad(x->values + n * run_length + at);
        add_codes(&sums, load256(block + (2 + at) * TK_BAND), runs);
        if (at % 16 == 12)
            sums = (code_sums){merge_sums(sums)};
    }
    return sums.ones;
}

/* With one column, it is cheaper to multiply plain rows as they are stored and then transpose their
 * sums, than to transpose the weights. */
TK_AVX2 TK_INLINE __m256i sum_plain_codes(tk_format format, const uint8_t *block, size_t row_size,
                                          const tk_q8_block *x)
{
    bool wide = format == TK_FORMAT_PQ2_0; /* a row fills a vector, not half of one */
    __m256i runs[4], rows[4];
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; n++)
        runs[n] = wide ? load256(x->values + 32 * n)
                       : _mm256_broadcastsi128_si256(load128(x->values + 16 * n));
#pragma GCC unroll 4
    for (size_t r = 0; r < 4; r++) {
        const uint8_t *upper = block + 2 + r * row_size, *lower = upper + 4 * row_size;
        code_sums a = {0}, b = {0};
        add_codes(&a, wide ? load256(upper) : _mm256_set_m128i(load128(lower), load128(upper)),
                  runs);
        rows[r] = merge_sums(a);
        if (wide) {
            add_codes(&b, load256(lower), runs);
            rows[r] = _mm256_add_epi16(_mm256_blend_epi32(rows[r], merge_sums(b), 0xF0),
                                       _mm256_permute2x128_si256(rows[r], merge_sums(b), 0x21));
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
                                    size_t b, const tk_q8_block *x, __m256 totals)
{
    const uint8_t *block = tk_block_of(band, format, interleaved, b);
    if (!tk_format_about(format).is_strided)
        return add_unpacked(format, interleaved, band, b, x, totals);
    if (interleaved)
        return add_block(totals, widen(format, sum_interleaved_codes(format, block, x)),
                         _mm256_cvtph_ps(load128(block)), x);
    return add_block(totals, widen(format, sum_plain_codes(format, block, band->row_size, x)),
                     gather_scales(block, band->row_size), x);
}

TK_AVX2 TK_INLINE void gemv(tk_format format, bool interleaved, const tk_band *band,
                            const void *column, float *sums)
{
    __m256 totals = _mm256_loadu_ps(sums);
    for (size_t b = 0; b < band->blocks; b++) {
        tk_prefetch_block(band, format, b);
        totals =
            gemv_block(format, interleaved, band, b, tk_q8_block_at(column, format, b), totals);
    }
    _mm256_storeu_ps(sums, totals);
}

TK_AVX2 TK_INLINE void unpack_band(tk_format format, bool interleaved, const tk_band *band,
                                   tk_unpacked_band *unpacked)
{
    const tk_band local = *band; /* the stores could alias it */
    for (size_t b = 0; b < local.blocks; b++) {
        tk_prefetch_block(&local, format, b);
        sink to = {format, true, unpacked->quads + b * tk_format_about(format).group / 4};
        _mm256_store_ps(unpacked->scales[b], unpack_block(&to, interleaved, &local, b));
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

#include "quant/matmul/instances.h"

void tk_products_add_avx2(tk_products *products)
{
    add_instances(products);
}
