/* The matmul kernels in plain C, which define what every vector version must compute, and the
 * choice among those versions. products.h describes the operands. */
#include "quant/matmul/products.h"

#include "core/system/system.h"
#include "quant/codec/codec.h"
#include "quant/codec/half.h"

#include <math.h>

enum { LARGEST_BLOCK = 34 };

/* Copies one row's block out of a band, undoing any interleaving. */
static void fetch_block(tk_format_info info, bool interleaved, const tk_band *band, size_t block,
                        size_t row, uint8_t *bytes)
{
    if (!interleaved) {
        memcpy(bytes, band->data + row * band->row_size + block * info.bytes, info.bytes);
        return;
    }
    const uint8_t *scales = band->data + block * TK_BAND * info.bytes;
    const uint8_t *codes = scales + 2 * TK_BAND + row * info.chunk;
    memcpy(bytes + info.scale_at, scales + 2 * row, 2);
    for (size_t i = 0; i < info.bytes - 2U; i += info.chunk)
        memcpy(bytes + info.codes_at + i, codes + i * TK_BAND, info.chunk);
}

static inline void unpack_block(tk_format format, bool interleaved, const tk_band *band,
                                size_t block, int8_t (*quads)[TK_BAND][4], float scales[TK_BAND])
{
    tk_format_info info = tk_format_about(format);
    for (size_t row = 0; row < TK_BAND; row++) {
        uint8_t bytes[LARGEST_BLOCK];
        int8_t levels[TK_LARGEST_FORMAT_GROUP];
        uint16_t scale;
        fetch_block(info, interleaved, band, block, row, bytes);
        if (format == TK_FORMAT_Q8_0) {
            scale = tk_load16(bytes);
            memcpy(levels, bytes + info.codes_at, info.group);
        } else {
            tk_unpack(info.type, bytes, info.group, levels, &scale);
        }
        scales[row] = tk_half_to_float(scale);
        for (size_t j = 0; j < info.group; j++) {
            size_t slot = tk_input_slot(info, j);
            quads[slot / 4][row][slot % 4] = (int8_t)(levels[j] + info.zero);
        }
    }
}

TK_INLINE int32_t block_sum(tk_format format, const int8_t *quads, size_t row, const tk_q8_block *x)
{
    int32_t sum = tk_format_about(format).zero ? tk_whole_bias(x) : 0;
    for (size_t j = 0; j < tk_format_about(format).group; j += 4)
        for (size_t i = 0; i < 4; i++)
            sum += quads[j * TK_BAND + 4 * row + i] * x->values[j + i];
    return sum;
}

static inline void gemv(tk_format format, bool interleaved, const tk_band *band, const void *column,
                        float sums[TK_BAND])
{
    for (size_t b = 0; b < band->blocks; b++) {
        int8_t quads[TK_LARGEST_FORMAT_GROUP / 4][TK_BAND][4];
        float scales[TK_BAND];
        unpack_block(format, interleaved, band, b, quads, scales);
        const tk_q8_block *x = tk_q8_block_at(column, format, b);
        for (size_t row = 0; row < TK_BAND; row++)
            sums[row] = fmaf((float)block_sum(format, (const int8_t *)quads, row, x),
                             scales[row] * x->scale, sums[row]);
    }
}

static inline void unpack_band(tk_format format, bool interleaved, const tk_band *band,
                               tk_unpacked_band *unpacked)
{
    size_t quads = tk_format_about(format).group / 4;
    for (size_t b = 0; b < band->blocks; b++)
        unpack_block(format, interleaved, band, b, unpacked->quads + b * quads,
                     unpacked->scales[b]);
}

TK_INLINE void add_span(tk_format format, const tk_unpacked_band *band, size_t first,
                        const void *column, float sums[TK_BAND])
{
    tk_format_info info = tk_format_about(format);
    const float *scales = tk_span_scales(band, format, first);
    for (size_t row = 0; row < TK_BAND; row++) {
        int32_t whole = 0;
        for (size_t b = first; b < first + info.span; b++) {
            const tk_q8_block *x = tk_q8_block_at(column, format, b);
            if (info.has_offsets)
                sums[row] = fmaf(band->offsets[b][row], x->minus_sum, sums[row]);
            whole +=
                (info.span > 1 ? band->multiples[b][row][0] : 1) *
                block_sum(format, (const int8_t *)band->quads + b * info.group * TK_BAND, row, x);
        }
        sums[row] = fmaf((float)whole, scales[row] * tk_q8_block_at(column, format, first)->scale,
                         sums[row]);
    }
}

TK_INLINE void gemm(tk_format format, const tk_unpacked_band *unpacked, size_t blocks,
                    const void *const *columns, tk_tile_sums *sums)
{
    for (size_t c = 0; c < TK_GEMM_COLUMNS; c++)
        for (size_t s = 0; s < TK_GEMM_BANDS; s++)
            for (size_t first = 0; first < blocks; first += tk_format_about(format).span)
                add_span(format, &unpacked[s], first, columns[c], sums[c] + s * TK_BAND);
}

/* A NaN or infinite input makes the peak non-finite, and so every output of its column NaN. */
static float peak_of(const float *inputs, size_t count)
{
    int32_t largest = 0;
    for (size_t j = 0; j < count; j++) {
        int32_t magnitude = (int32_t)(tk_float_bits(inputs[j]) & TK_FLOAT_MAGNITUDE);
        largest = magnitude > largest ? magnitude : largest;
    }
    return tk_float_from_bits((uint32_t)largest);
}

static void quantize_block(const float *restrict inputs, float peak, tk_format_info info,
                           tk_q8_block *restrict out)
{
    const float shift = 0x1.8p23F; /* adding and subtracting it rounds, with ties to even */
    int32_t sums[2] = {0};
    int8_t values[TK_MAX_GROUP] = {0};
    if (tk_can_quantize(peak)) {
        float inverse = 127 / peak;
        for (size_t j = 0; j < info.group; j++) {
            int32_t value = (int32_t)(inputs[j] * inverse + shift - shift);
            values[j] = (int8_t)value;
            sums[tk_input_slot(info, j) / 2 % 2] += value;
        }
    }
    out->scale = peak / 127;
    tk_set_bias(out, info, sums[0], sums[1]);
    if (!info.is_strided)
        memcpy(out->values, values, info.group);
    for (size_t j = 0; info.is_strided && j < info.group; j += 4)
        for (size_t n = 0; n < 4; n++)
            out->values[tk_input_slot(info, n) + j / 4] = values[j + n];
}

static void quantize_column(tk_format format, const float *inputs, size_t width, void *column)
{
    tk_format_info info = tk_format_about(format);
    float peak = 0;
    for (size_t b = 0; b < width / info.group; b++, inputs += info.group) {
        peak = b % info.span ? peak : peak_of(inputs, (size_t)info.span * info.group);
        quantize_block(inputs, peak, info, (tk_q8_block *)tk_q8_block_at(column, format, b));
    }
}

static float weight_at(tk_type type, const uint8_t *row, size_t j)
{
    if (type == TK_F32)
        return tk_float_from_bits(tk_load32(row + 4 * j));
    uint16_t bits = tk_load16(row + 2 * j);
    return type == TK_F16 ? tk_half_to_float(bits) : tk_bfloat_to_float(bits);
}

void tk_dot_from(size_t first, tk_type type, const tk_float_rows *rows, const void *const *columns,
                 size_t column_count, float (*sums)[TK_DOT_ROWS])
{
    for (size_t c = 0; c < column_count; c++) {
        const float *x = columns[c];
        for (size_t r = 0; r < TK_DOT_ROWS; r++) {
            double sum = 0;
            for (size_t j = first; j < rows->count; j++)
                sum += (double)weight_at(type, rows->data[r], j) * x[j];
            sums[c][r] += (float)sum;
        }
    }
}

static inline void dot(tk_type type, const tk_float_rows *rows, const void *const *columns,
                       size_t column_count, float (*sums)[TK_DOT_ROWS])
{
    tk_dot_from(0, type, rows, columns, column_count, sums);
}

#define KERNEL
#include "quant/matmul/instances.h"

void tk_products_fill(tk_products *products, tk_features features)
{
    *products = (tk_products){quantize_column};
    add_instances(products);
    tk_products_add_unpackers(products);
    tk_products_add_panels(products);
#if defined(__x86_64__)
    if (features & TK_FEATURE_AVX2) {
        tk_products_add_avx2(products);
        tk_products_add_quantize_avx2(products);
        tk_products_add_unpackers_avx2(products);
        tk_products_add_panels_avx2(products);
        tk_products_add_tables_avx2(products);
        tk_products_add_coarse_avx2(products);
    }
    if (features & TK_FEATURE_AVX_VNNI) {
        tk_products_add_avx_vnni(products);
        tk_products_add_coarse_avx_vnni(products);
    }
    if (features & TK_FEATURE_AVX512) {
        tk_products_add_panels_avx512(products);
        tk_products_add_tables_avx512(products);
    }
    if (features & TK_FEATURE_AVX512_VNNI) {
        tk_products_add_avx512_vnni(products);
        tk_products_add_coarse_avx512_vnni(products);
    }
    if (features & TK_FEATURE_AVX512_BF16)
        tk_products_add_bfloats_avx512(products);
#elif defined(__aarch64__)
    if (features & TK_FEATURE_NEON)
        tk_products_add_neon(products);
    if (features & TK_FEATURE_DOT_PRODUCT) {
        tk_products_add_neon_dot(products);
        tk_products_add_coarse_neon_dot(products);
    }
    if (features & TK_FEATURE_I8MM)
        tk_products_add_neon_i8mm(products);
#else
    (void)features;
#endif
}

static tk_products active;

static void fill_active(void)
{
    tk_products_fill(&active, tk_features_in_use());
}

const tk_products *tk_products_get(void)
{
    static atomic_bool once;
    tk_run_once(&once, fill_active);
    return &active;
}
