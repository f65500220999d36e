/* The table of matmul kernels, and the forms of their operands. Plain C fills the table
 * (products.c), and each instruction set overwrites the entries that it does faster.
 *
 * A product multiplies rows of weights by columns of activations, with one column for each token.
 * tiles.c chooses among the kernels:
 *
 *     weights             few columns          many columns
 *     low-bit and Q8_0    gemv                 unpack, then gemm; or tables.h
 *     4 to 6 bits, Q2_K   gemv (unpackers.h)   unpack (unpackers.h), then gemm
 *     floats              dot                  fill_panel, then multiply_panel (panels.h)
 *     any, for gradients                       coarsen, then multiply_coarse (coarse.h)
 *
 * The kernels for quantized weights work as ggml's do on its repacked types, such as Q4_0_8x8. The
 * activations are quantized to 8 bits, in blocks as long as those of the weights, so the dot
 * product of two blocks is an exact integer. A vector holds four weights from each of eight rows
 * and is multiplied by four activations, broadcast to all lanes. Each lane thus accumulates one
 * row, and there are no horizontal sums.
 *
 * Four words recur. A "band" is the eight rows that share a vector, and a "quad" is the four
 * weights of a row that share a lane. A "level" is a weight divided by its scale. A "code" is the
 * byte that stands for a level: the level plus the format's `zero`, since x86 multiplies unsigned
 * bytes by signed ones. Only Q8_0's codes are signed. */
#ifndef TK_QUANT_MATMUL_PRODUCTS_H
#define TK_QUANT_MATMUL_PRODUCTS_H

#include "core/bytes.h"
#include "core/compute/cpu.h"
#include "gguf/layouts.h"

#include <float.h>

enum {
    TK_BAND = 8,          /* rows in a band: one per 32-bit lane */
    TK_GEMM_BANDS = 2,    /* GEMM multiplies this many bands... */
    TK_GEMM_COLUMNS = 4,  /* ...by this many columns */
    TK_TILE_DEPTH = 1024, /* weights of a row that are unpacked at once; a tile fits L1 */
    TK_DOT_ROWS = 4,      /* a float kernel multiplies this many rows... */
    TK_DOT_COLUMNS = 3    /* ...by one column or by this many */
};

/* What the integer kernels multiply. The first four are stored types, which some others convert to
 * without loss. The rest exist only unpacked: a block there is 16 or 32 weights. Their levels
 * are as large as lets half of a block's products add up in 16 bits.
 *
 * A K-quant's slices have scales that are integer multiples of one factor. So its activations share
 * a scale over that "span" of blocks, as in ggml's Q8_K, and all of it adds up as one integer. */
typedef enum tk_format {
    TK_FORMAT_PQ2_0,
    TK_FORMAT_Q2_0,
    TK_FORMAT_PTQ1_0,
    TK_FORMAT_Q8_0,
    TK_FORMAT_CENTRED_32,   /* levels from -16 to 15 */
    TK_FORMAT_OFFSET_32,    /* from 0 to 15, and weight = scale × level - offset */
    TK_FORMAT_OFFSET_16,    /* from 0 to 31, likewise */
    TK_FORMAT_K_CENTRED_16, /* from -32 to 31, in spans of 256 weights */
    TK_FORMAT_K_OFFSET_32,  /* the two before that, in such spans */
    TK_FORMAT_K_OFFSET_16,
    TK_FORMAT_COUNT,
    TK_STORED_FORMATS = TK_FORMAT_Q8_0 + 1,
    TK_FORMAT_FLOATS = TK_FORMAT_COUNT, /* none of them: the activations stay floats... */
    TK_FORMAT_BFLOATS                   /* ...or are rounded to BF16, for multiply_bfloats */
} tk_format;

enum { TK_SMALLEST_FORMAT_GROUP = 16, TK_LARGEST_FORMAT_GROUP = 128 };

typedef struct tk_format_info {
    uint8_t group; /* weights in a block, as a constant for unrolling */
    uint8_t span;  /* blocks that share the scale of their activations */
    uint8_t zero;  /* the code of level 0 */
    bool has_offsets;
    bool is_strided; /* see tk_input_slot */
    /* Of a stored format: */
    tk_type type;
    uint8_t bytes, scale_at, codes_at; /* of a block, and offsets in it */
    uint8_t chunk; /* its interleaved layout takes this many bytes of each row in turn */
} tk_format_info;

static inline tk_format_info tk_format_about(tk_format format)
{
    static const tk_format_info formats[TK_FORMAT_COUNT] = {
        [TK_FORMAT_PQ2_0] = {128, 1, 1, false, true, TK_PQ2_0, 34, 0, 2, 4},
        [TK_FORMAT_Q2_0] = {64, 1, 1, false, true, TK_Q2_0, 18, 0, 2, 4},
        [TK_FORMAT_PTQ1_0] = {128, 1, 1, false, false, TK_PTQ1_0, 28, 26, 0, 2},
        [TK_FORMAT_Q8_0] = {32, 1, 0, false, false, TK_Q8_0, 34, 0, 2, 4},
        [TK_FORMAT_CENTRED_32] = {32, 1, 16},
        [TK_FORMAT_OFFSET_32] = {32, 1, 0, true},
        [TK_FORMAT_OFFSET_16] = {16, 1, 0, true},
        [TK_FORMAT_K_CENTRED_16] = {16, 16, 32},
        [TK_FORMAT_K_OFFSET_32] = {32, 8, 0, true},
        [TK_FORMAT_K_OFFSET_16] = {16, 16, 0, true},
    };
    return formats[format];
}

static inline bool tk_format_is_low_bit(tk_format format)
{
    return format < TK_FORMAT_Q8_0;
}

/* The format that can hold the levels and scales of `type` exactly, or TK_FORMAT_FLOATS. */
TK_INLINE tk_format tk_format_of(tk_type type)
{
    switch (type) {
    case TK_Q2_0:
        return TK_FORMAT_Q2_0;
    case TK_PTQ1_0:
        return TK_FORMAT_PTQ1_0;
    case TK_Q8_0:
    case TK_IQ4_NL:
    case TK_IQ4_XS:
        return TK_FORMAT_Q8_0;
    case TK_Q4_0:
    case TK_Q5_0:
    case TK_MXFP4:
        return TK_FORMAT_CENTRED_32;
    case TK_Q3_K:
    case TK_Q6_K:
        return TK_FORMAT_K_CENTRED_16;
    case TK_Q4_1:
        return TK_FORMAT_OFFSET_32;
    case TK_Q5_1:
        return TK_FORMAT_OFFSET_16;
    case TK_Q4_K:
        return TK_FORMAT_K_OFFSET_32;
    case TK_Q2_K:
    case TK_Q5_K:
        return TK_FORMAT_K_OFFSET_16;
    default:
        return tk_type_is_low_bit(type) ? TK_FORMAT_PQ2_0 : TK_FORMAT_FLOATS;
    }
}

/* Where activation j of a block is stored. Shifting and masking bytes of two-bit codes yields every
 * fourth weight. Rather than shuffle the weights back, those formats store the activations in the
 * same order, as four runs: 0, 4, 8..., then 1, 5, 9..., and so on. */
static inline size_t tk_input_slot(tk_format_info info, size_t j)
{
    return info.is_strided ? j % 4 * (info.group / 4) + j / 4 : j;
}

/* The quantized activations for one block of weights, much like ggml's block_q8_1: input = value ×
 * scale, with values from -127 to 127. A column is an array of these. */
typedef struct tk_q8_block {
    float scale;
    union {
        /* Together, minus `zero` times the sum of the values, which turns Σ code × value into Σ
         * level × value. bias[0] has the first two values of each quad and bias[1] the others, so
         * that one 32-bit load initializes a pair of 16-bit accumulators. Those may wrap around on
         * the way, and still end with the right sum. */
        int16_t bias[2];
        float minus_sum; /* of the inputs, if the format has offsets */
    };
    int8_t values[];
} tk_q8_block;

/* Q8_0's codes need no bias, but a kernel may make them unsigned, and so needs the sums. */
static inline void tk_set_bias(tk_q8_block *x, tk_format_info info, int32_t first, int32_t second)
{
    int32_t zero = info.zero ? info.zero : 1;
    if (info.has_offsets) {
        x->minus_sum = (float)-(first + second) * x->scale;
    } else {
        x->bias[0] = (int16_t)(-zero * first);
        x->bias[1] = (int16_t)(-zero * second);
    }
}

static inline int32_t tk_whole_bias(const tk_q8_block *x)
{
    return x->bias[0] + x->bias[1];
}

static inline const tk_q8_block *tk_q8_block_at(const void *column, tk_format format, size_t block)
{
    size_t size = sizeof(tk_q8_block) + tk_format_about(format).group;
    return (const tk_q8_block *)((const char *)column + block * size);
}

/* Whether 127 / peak is usable, for a block whose largest magnitude is `peak`. If not, all the
 * values of the block are 0. */
static inline bool tk_can_quantize(float peak)
{
    return peak > 0x1p-120F && peak <= FLT_MAX;
}

/* A band as it is stored: the same consecutive blocks from each of TK_BAND rows. */
typedef struct tk_band {
    const uint8_t *data;
    size_t row_size; /* in bytes; unused in an interleaved layout */
    size_t blocks;
    const uint8_t *ahead; /* bytes to prefetch meanwhile, as many as the band has */
} tk_band;

/* The address of a block of the first row or, if interleaved, of that block of all eight rows. */
TK_INLINE const uint8_t *tk_block_of(const tk_band *band, tk_format format, bool interleaved,
                                     size_t block)
{
    return band->data + block * tk_format_about(format).bytes * (interleaved ? TK_BAND : 1);
}

TK_INLINE void tk_prefetch_bytes(const uint8_t *from, size_t size)
{
#pragma GCC unroll 5
    for (size_t at = 0; at < size; at += 64)
        __builtin_prefetch(from + at);
}

TK_INLINE void tk_prefetch_block(const tk_band *band, tk_format format, size_t block)
{
    size_t size = (size_t)tk_format_about(format).bytes * TK_BAND;
    tk_prefetch_bytes(band->ahead + block * size, size);
}

/* Up to TK_TILE_DEPTH weights of each row of a band, with one code in each byte. quads[q] is one
 * vector, to be multiplied by values 4q to 4q + 3 of a column. */
typedef struct tk_unpacked_band {
    _Alignas(64) int8_t quads[TK_TILE_DEPTH / 4][TK_BAND][4];
    union {
        float scales[TK_TILE_DEPTH / TK_SMALLEST_FORMAT_GROUP][TK_BAND];
        struct { /* in a format with spans; each multiple is there twice, for vpmaddwd */
            int16_t multiples[TK_TILE_DEPTH / TK_SMALLEST_FORMAT_GROUP][TK_BAND][2];
            float factors[TK_TILE_DEPTH / TK_MAX_GROUP][TK_BAND];
        };
    };
    float offsets[TK_TILE_DEPTH / TK_SMALLEST_FORMAT_GROUP][TK_BAND];
} tk_unpacked_band;

/* The weights' scales for the span that starts at block `first`. */
static inline const float *tk_span_scales(const tk_unpacked_band *unpacked, tk_format format,
                                          size_t first)
{
    size_t span = tk_format_about(format).span;
    return span > 1 ? unpacked->factors[first / span] : unpacked->scales[first];
}

/* One column's outputs for the rows of a GEMM tile. */
typedef float tk_tile_sums[TK_GEMM_BANDS * TK_BAND];

/* For each span in turn, GEMV and GEMM take the exact integer sum of multiple × level × value, and
 * do
 *
 *     sums[row] = fma(offset, minus_sum, sums[row])         for each block, if it has an offset
 *     sums[row] = fma(integer sum, weight scale × activation scale, sums[row])
 *
 * so every version gives the same bits. */
typedef void tk_gemv_kernel(const tk_band *band, const void *column, float sums[TK_BAND]);
typedef void tk_unpack_band_kernel(const tk_band *band, tk_unpacked_band *unpacked);
typedef void tk_gemm_kernel(const tk_unpacked_band unpacked[TK_GEMM_BANDS], size_t blocks,
                            const void *const columns[TK_GEMM_COLUMNS],
                            tk_tile_sums sums[TK_GEMM_COLUMNS]);

/* What reads one kind of stored band. */
typedef struct tk_band_kernels {
    tk_gemv_kernel *gemv;
    tk_unpack_band_kernel *unpack;
} tk_band_kernels;

/* Rows of F32, F16 or BF16 weights, each `count` long. */
typedef struct tk_float_rows {
    const uint8_t *data[TK_DOT_ROWS];
    size_t count;
    const uint8_t *ahead; /* as in tk_band */
} tk_float_rows;

/* Prefetches as many bytes as a kernel reads for weights j to j + 7 of all the rows. */
TK_INLINE void tk_prefetch_weights(const tk_float_rows *rows, tk_type type, size_t j)
{
    size_t size = (type == TK_F32 ? 4 : 2) * TK_DOT_ROWS;
    for (size_t at = 0; at < 8 * size; at += 64)
        __builtin_prefetch(rows->ahead + j * size + at);
}

/* Adds the dot product of row r and column c to sums[c][r]. `column_count` is 1 or TK_DOT_COLUMNS.
 * Versions differ in the order of their additions. */
typedef void tk_dot_kernel(const tk_float_rows *rows, const void *const *columns,
                           size_t column_count, float (*sums)[TK_DOT_ROWS]);

/* A dot kernel in plain C that starts at weight `first`. Vector versions use it for their tails. */
void tk_dot_from(size_t first, tk_type type, const tk_float_rows *rows, const void *const *columns,
                 size_t column_count, float (*sums)[TK_DOT_ROWS]);

/* The most columns in one pass over the weights: enough to amortize unpacking them. */
enum { TK_MAX_COLUMNS = 256 };

typedef struct tk_columns {
    size_t count;
    const void *inputs[TK_MAX_COLUMNS];
    float *outputs[TK_MAX_COLUMNS]; /* where row 0 goes */
} tk_columns;

enum { TK_PANEL_ROWS = 32 };

/* Float weights packed as in a BLAS: transposed, so that the weights of TK_PANEL_ROWS rows for one
 * input are adjacent. All of those must be readable, even if `rows` is smaller. */
typedef struct tk_panel {
    const float *data;
    size_t stride;       /* in floats, from one input's weights to the next's */
    size_t first, depth; /* the range of inputs that it multiplies */
    size_t row, rows;    /* the range of outputs that it makes */
    bool adds;           /* to those outputs, or else it replaces them */
} tk_panel;

/* Up to TK_PANEL_ROWS runs of floats that lie side by side, as in a panel. */
typedef struct tk_runs {
    const float *data;
    size_t stride, count, depth;
    const float *factors; /* NULL, or one for each depth, which all runs are multiplied by */
    /* Each number's rounding error goes on to the next, which keeps a run's sum. That is for a few
     * large numbers among many small ones of one sign, which would all be rounded to 0. */
    bool carries;
} tk_runs;

/* Such runs rounded to bytes, each with one scale; see coarse.h. One side of a product has values
 * from -127 to 127. The other has codes from 1 to 127, so that AVX2 can add pairs in 16 bits. */
enum { TK_COARSE_DEPTH = 512, TK_COARSE_ZERO = 64 };

typedef struct tk_coarse {
    _Alignas(64) uint32_t quads[TK_COARSE_DEPTH / 4][TK_PANEL_ROWS];
    float scales[TK_PANEL_ROWS];
    uint32_t bias[TK_PANEL_ROWS]; /* minus TK_COARSE_ZERO times the sum of the values */
    size_t count, depth;
} tk_coarse;

/* A lookup table has an entry for each of the 3⁴ ternary quads. tables.h explains the method. */
enum { TK_TABLE_COLUMNS = 32, TK_TABLE_ENTRIES = 81 };

/* For four consecutive quads of a row, the byte offsets of their table entries, in 16 bits each. */
typedef uint64_t tk_table_offsets;

/* The weights of a lookup: one block of each of `rows` rows. */
typedef struct tk_lookup {
    size_t rows, group;                    /* `rows` is a multiple of TK_BAND */
    const tk_table_offsets *offsets;       /* [group / 16][stride] */
    const float *scales;                   /* [rows] */
    int16_t (*partials)[TK_TABLE_COLUMNS]; /* [rows] of scratch, aligned to 64 bytes */
    size_t stride;                         /* at least `rows` */
} tk_lookup;

typedef float tk_row_sums[TK_TABLE_COLUMNS];

typedef struct tk_table_kernels {
    /* Turns `count` weights of each row into table offsets, laid out as in tk_lookup. Returns false
     * if a weight has level +2, for which there is no entry. */
    bool (*to_offsets)(const tk_unpacked_band *unpacked, size_t count, tk_table_offsets *offsets,
                       size_t stride);
    /* Adds the block's products to each row's sums, with the same bits as GEMM. */
    void (*look_up)(const tk_lookup *block, const tk_q8_block *const x[TK_TABLE_COLUMNS],
                    tk_row_sums *sums);
} tk_table_kernels;

typedef struct tk_products {
    /* Quantizes `width` inputs, a multiple of the group, to an array of tk_q8_block. */
    void (*quantize)(tk_format format, const float *inputs, size_t width, void *column);
    tk_band_kernels stored[TK_STORED_FORMATS][2]; /* for plain rows, and for the layout */
    tk_band_kernels unpackers[TK_TYPE_COUNT];     /* for plain rows of the other integer types */
    tk_gemm_kernel *gemm[TK_FORMAT_COUNT];
    /* Reorders an unpacked band as this GEMM needs it. NULL if it needs no reordering. */
    void (*arrange)(tk_unpacked_band *unpacked, size_t count);
    tk_table_kernels tables;           /* NULL where multiplying is as fast */
    tk_dot_kernel *dot[TK_TYPE_COUNT]; /* for the float types */

    /* Transposes TK_PANEL_ROWS / 2 rows into a panel. It rounds `depth` up to a multiple of 4. */
    void (*fill_panel)(const float *rows, size_t stride, size_t depth, float *panel);
    void (*multiply_panel)(const tk_panel *panel, const tk_columns *columns);
    /* The same where each float of the panel and of the inputs is really two BF16 numbers. NULL
     * unless the CPU does that faster. */
    void (*multiply_bfloats)(const tk_panel *panel, const tk_columns *columns);

    /* These two are NULL unless the CPU multiplies bytes faster than floats. The second sets, or
     * adds to, outputs[c × stride + r], for runs r of codes and c of values of the same depth. */
    void (*coarsen)(const tk_runs *runs, bool as_codes, tk_coarse *to);
    void (*multiply_coarse)(const tk_coarse *codes, const tk_coarse *values, float *outputs,
                            size_t stride, bool adds);
} tk_products;

/* The table for this CPU, as TERNKIT_CPU limits it. */
const tk_products *tk_products_get(void);
void tk_products_fill(tk_products *products, tk_features features);

void tk_products_add_unpackers(tk_products *products);
void tk_products_add_unpackers_avx2(tk_products *products);
void tk_products_add_panels(tk_products *products);
void tk_products_add_panels_avx2(tk_products *products);
void tk_products_add_panels_avx512(tk_products *products);
void tk_products_add_bfloats_avx512(tk_products *products);
void tk_products_add_coarse_avx2(tk_products *products);
void tk_products_add_coarse_avx_vnni(tk_products *products);
void tk_products_add_coarse_avx512_vnni(tk_products *products);
void tk_products_add_coarse_neon_dot(tk_products *products);
void tk_products_add_quantize_avx2(tk_products *products);
void tk_products_add_avx2(tk_products *products);
void tk_products_add_tables_avx2(tk_products *products);
void tk_products_add_tables_avx512(tk_products *products);
void tk_products_add_avx_vnni(tk_products *products);
void tk_products_add_avx512_vnni(tk_products *products);
void tk_products_add_neon_i8mm(tk_products *products);
void tk_products_add_neon(tk_products *products);
void tk_products_add_neon_dot(tk_products *products);

#endif
