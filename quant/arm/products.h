/* The matmul kernels in NEON. quant/matmul/products.h explains bands and quads, and products.c
 * there defines the results.
 *
 * A vector holds one quad from each of four rows, so a band is handled in two halves. One set of
 * functions unpacks a block, and either stores its quads for GEMM or multiplies them at once for
 * GEMV. A "word" here is four stored bytes of a row.
 *
 * The including file supplies the multiplication: the type row_sums starts as zeros, add_quad adds
 * the products of one vector of quads, and total_of gives the four rows' sums in 32 bits. */
#include "quant/arm/neon.h"
#include "quant/matmul/products.h"

enum { HALF = TK_BAND / 2 };

/* One block of the four rows from `row`, and where its unpacked quads go: into `quads` if it
 * `stores`, and otherwise, times `values`, into `sums`. */
typedef struct half_block {
    tk_format format;
    bool interleaved, stores;
    size_t row;
    int8_t (*quads)[TK_BAND][4];
    const int8_t *values;
    row_sums sums[2];
} half_block;

TK_INLINE void emit(half_block *h, size_t quad, uint8x16_t codes)
{
    if (h->stores)
        vst1q_s8((int8_t *)&h->quads[quad] + 4 * h->row, vreinterpretq_s8_u8(codes));
    else
        h->sums[quad % 2] =
            add_quad(h->format, h->sums[quad % 2], vreinterpretq_s8_u8(codes), h->values, quad);
}

/* Loads 16 bytes from each of four plain rows, so that words[i] has word i of every row. */
TK_INLINE void transpose_words(const uint8_t *from, size_t row_size, uint8x16_t words[4])
{
    uint32x4_t rows[HALF];
#pragma GCC unroll 4
    for (size_t r = 0; r < HALF; r++)
        rows[r] = vreinterpretq_u32_u8(vld1q_u8(from + r * row_size));
    uint32x4_t a = vzip1q_u32(rows[0], rows[2]), b = vzip2q_u32(rows[0], rows[2]);
    uint32x4_t c = vzip1q_u32(rows[1], rows[3]), d = vzip2q_u32(rows[1], rows[3]);
    words[0] = vreinterpretq_u8_u32(vzip1q_u32(a, c));
    words[1] = vreinterpretq_u8_u32(vzip2q_u32(a, c));
    words[2] = vreinterpretq_u8_u32(vzip1q_u32(b, d));
    words[3] = vreinterpretq_u8_u32(vzip2q_u32(b, d));
}

/* PQ2_0, Q2_0 and Q8_0: words of codes. */
TK_INLINE void unpack_words(half_block *h, const uint8_t *block, size_t row_size)
{
    uint8x16_t words[4];
    const size_t count = tk_format_about(h->format).bytes / 4;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        if (h->interleaved)
            words[i % 4] = vld1q_u8(block + (2 + 4 * i) * TK_BAND + 4 * h->row);
        else if (i % 4 == 0)
            transpose_words(block + 2 + 4 * i, row_size, words);
        if (h->format == TK_FORMAT_Q8_0) {
            emit(h, i, words[i % 4]);
            continue;
        }
#pragma GCC unroll 4
        for (size_t n = 0; n < 4; n++)
            emit(h, n * count + i, take_codes(words[i % 4], n));
    }
}

/* The 8x2 layout has two bytes of each row in turn. This joins two such rounds into words. */
TK_INLINE uint8x16_t join_rounds(const half_block *h, const uint8_t *block, size_t first,
                                 size_t second)
{
    const uint8_t *codes = block + 2 * TK_BAND + 2 * h->row;
    uint16x4_t a = load_halves(codes + first * 2 * TK_BAND);
    uint16x4_t b = load_halves(codes + second * 2 * TK_BAND);
    return vreinterpretq_u8_u16(vzip1q_u16(vcombine_u16(a, a), vcombine_u16(b, b)));
}

/* PTQ1_0: runs of four words, two words and two bytes. */
TK_INLINE void unpack_digits(half_block *h, const uint8_t *block, size_t row_size)
{
    static const uint8_t powers[5] = {1, 3, 9, 27, 81};
    uint8x16_t words[4] = {0};
#pragma GCC unroll 6
    for (size_t i = 0; i < 6; i++) {
        if (!h->interleaved && i % 4 == 0) /* the second load ends with the block */
            transpose_words(block + 3 * i, row_size, words);
        uint8x16_t bytes =
            h->interleaved ? join_rounds(h, block, 2 * i, 2 * i + 1) : words[i < 4 ? i : i - 3];
#pragma GCC unroll 5
        for (size_t n = 0; n < 5; n++)
            emit(h, i < 4 ? 4 * n + i : 16 + 2 * n + i, take_digits(bytes, vdupq_n_u8(powers[n])));
    }
    uint16x8_t end = vreinterpretq_u16_u8(words[3]);
    uint8x16_t twice =
        h->interleaved ? join_rounds(h, block, 12, 12) : vreinterpretq_u8_u16(vtrn1q_u16(end, end));
    emit(h, 30, take_digits(twice, vreinterpretq_u8_u32(vdupq_n_u32(0x03030101))));
    emit(h, 31, take_digits(twice, vreinterpretq_u8_u32(vdupq_n_u32(0x1B1B0909))));
}

/* Unpacks block `b` of the four rows, and returns their scales. */
TK_INLINE float32x4_t unpack_half(half_block *h, const tk_band *band, size_t b)
{
    tk_format_info info = tk_format_about(h->format);
    const uint8_t *block = tk_block_of(band, h->format, h->interleaved, b);
    if (!h->interleaved)
        block += h->row * band->row_size;
    if (h->format == TK_FORMAT_PTQ1_0)
        unpack_digits(h, block, band->row_size);
    else
        unpack_words(h, block, band->row_size);
    if (h->interleaved)
        return widen_halves(load_halves(block + 2 * h->row));
    uint64_t scales = 0;
#pragma GCC unroll 4
    for (size_t r = 0; r < HALF; r++)
        scales |= (uint64_t)tk_load16(block + r * band->row_size + info.scale_at) << 16 * r;
    return widen_halves(vcreate_u16(scales));
}

TK_INLINE void gemv(tk_format format, bool interleaved, const tk_band *band, const void *column,
                    float *sums)
{
    float32x4_t totals[2] = {vld1q_f32(sums), vld1q_f32(sums + HALF)};
    for (size_t b = 0; b < band->blocks; b++) {
        const tk_q8_block *x = tk_q8_block_at(column, format, b);
        tk_prefetch_block(band, format, b);
#pragma GCC unroll 2
        for (size_t i = 0; i < 2; i++) {
            half_block h = {format, interleaved, false, i * HALF, NULL, x->values};
            float32x4_t scales = unpack_half(&h, band, b);
            int32x4_t both = vaddq_s32(total_of(format, h.sums[0]), total_of(format, h.sums[1]));
            totals[i] = add_span(totals[i], add_bias(format, both, x), scales, x);
        }
    }
    vst1q_f32(sums, totals[0]);
    vst1q_f32(sums + HALF, totals[1]);
}

TK_INLINE void unpack_band(tk_format format, bool interleaved, const tk_band *band,
                           tk_unpacked_band *unpacked)
{
    size_t quads = tk_format_about(format).group / 4;
    for (size_t b = 0; b < band->blocks; b++) {
        tk_prefetch_block(band, format, b);
        for (size_t row = 0; row < TK_BAND; row += HALF) {
            half_block h = {format, interleaved, true, row, unpacked->quads + b * quads};
            vst1q_f32(unpacked->scales[b] + row, unpack_half(&h, band, b));
        }
    }
}

TK_INLINE void gemm_block(tk_format format, const tk_unpacked_band *unpacked, size_t b,
                          const tk_q8_block *const x[TK_GEMM_COLUMNS], band_totals *totals)
{
    size_t group = tk_format_about(format).group;
    const int8_t *codes = (const int8_t *)unpacked->quads + b * group * TK_BAND;
    row_sums tile[TK_GEMM_COLUMNS * 2] = {0};
    for (size_t j = 0; j < group; j += 16) {
#pragma GCC unroll 4
        for (size_t q = 0; q < 4; q++, codes += 4 * TK_BAND) {
#pragma GCC unroll 8
            for (size_t i = 0; i < TK_GEMM_COLUMNS * 2; i++)
                tile[i] = add_quad(format, tile[i], vld1q_s8(codes + i % 2 * 4 * HALF),
                                   x[i / 2]->values + j, q);
        }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < TK_GEMM_COLUMNS * 2; i++)
        add_unpacked_block(format, &totals[i / 2], i % 2, total_of(format, tile[i]), unpacked, b,
                           x[i / 2]);
}

#include "quant/arm/gemm.h"

TK_INLINE float32x4_t load_weights(tk_type type, const uint8_t *row, size_t j)
{
    if (type == TK_F32)
        return vreinterpretq_f32_u8(vld1q_u8(row + 4 * j));
    uint16x4_t halves = load_halves(row + 2 * j);
    return type == TK_F16 ? widen_halves(halves) : widen_bfloats(halves);
}

TK_INLINE void dot(tk_type type, const tk_float_rows *rows, const void *const *columns,
                   size_t column_count, float (*sums)[TK_DOT_ROWS])
{
    float32x4_t tile[TK_DOT_COLUMNS][TK_DOT_ROWS] = {0};
    size_t whole = rows->count - rows->count % 8;
    for (size_t j = 0; j < whole; j += 8) {
        tk_prefetch_weights(rows, type, j);
#pragma GCC unroll 8
        for (size_t i = 0; i < 2 * TK_DOT_ROWS; i++) {
            size_t r = i % TK_DOT_ROWS, at = j + i / TK_DOT_ROWS * 4;
            float32x4_t weights = load_weights(type, rows->data[r], at);
#pragma GCC unroll 3
            for (size_t c = 0; c < column_count; c++)
                tile[c][r] =
                    vfmaq_f32(tile[c][r], weights, vld1q_f32((const float *)columns[c] + at));
        }
    }
#pragma GCC unroll 3
    for (size_t c = 0; c < column_count; c++) {
        float32x4_t four =
            vpaddq_f32(vpaddq_f32(tile[c][0], tile[c][1]), vpaddq_f32(tile[c][2], tile[c][3]));
        vst1q_f32(sums[c], vaddq_f32(vld1q_f32(sums[c]), four));
    }
    if (whole < rows->count)
        tk_dot_from(whole, type, rows, columns, column_count, sums);
}
