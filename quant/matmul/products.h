/* The table of matmul kernels, and the forms of their operands. Plain C fills it, and an
 * instruction set overwrites what it does faster. */
#ifndef TK_QUANT_MATMUL_PRODUCTS_H
#define TK_QUANT_MATMUL_PRODUCTS_H

#include "core/bytes.h"
#include "core/compute/features.h"
#include "gguf/layouts.h"

#include <float.h>

enum {
    TK_BAND = 8,         /* rows that an integer kernel takes: one per 32-bit lane */
    TK_GEMM_BANDS = 2,   /* GEMM multiplies this many bands... */
    TK_GEMM_COLUMNS = 4, /* ...by this many columns */
    TK_SPAN = 1024,      /* weights of a row that are unpacked at once, to stay in L1 */
    TK_DOT_ROWS = 4,     /* a float kernel multiplies this many rows... */
    TK_DOT_COLUMNS = 3   /* ...by one column or by this many */
};

/* The block formats that have integer kernels. */
typedef enum tk_format {
    TK_FORMAT_PQ2_0,
    TK_FORMAT_Q2_0,
    TK_FORMAT_PTQ1_0,
    TK_FORMAT_Q8_0,
    TK_FORMAT_COUNT,
    TK_FORMAT_FLOATS = TK_FORMAT_COUNT /* none of them: the activations stay floats */
} tk_format;

typedef struct tk_format_info {
    tk_type type;
    uint8_t group, bytes; /* the type's, as constants that a kernel can unroll by */
    uint8_t scale_at, codes_at;
    uint8_t chunk; /* its own layout is TK_BAND × chunk */
    bool dealt;    /* see tk_input_slot */
} tk_format_info;

static inline tk_format_info tk_format_about(tk_format format)
{
    static const tk_format_info formats[TK_FORMAT_COUNT] = {
        [TK_FORMAT_PQ2_0] = {TK_PQ2_0, 128, 34, 0, 2, 4, true},
        [TK_FORMAT_Q2_0] = {TK_Q2_0, 64, 18, 0, 2, 4, true},
        [TK_FORMAT_PTQ1_0] = {TK_PTQ1_0, 128, 28, 26, 0, 2, false},
        [TK_FORMAT_Q8_0] = {TK_Q8_0, 32, 34, 0, 2, 4, false},
    };
    return formats[format];
}

/* The format that holds a type's levels and scales, or TK_FORMAT_FLOATS. */
tk_format tk_format_of(tk_type type);

/* Where a block's input j is kept. Shifting bytes of two-bit codes yields every fourth weight, so
 * for those formats the inputs are dealt into four piles. */
static inline size_t tk_input_slot(tk_format_info info, size_t j)
{
    return info.dealt ? j % 4 * (info.group / 4) + j / 4 : j;
}

/* The activations for one block of weights: input = value × scale, with values from -127 to 127.
 * A column is a run of these. */
typedef struct tk_rounded {
    float scale;
    /* Minus the sum of the values, which codes, being level + 1, count too much; then a zero, so
     * that the two can start a pair of 16-bit sums. */
    int16_t bias[2];
    int8_t values[];
} tk_rounded;

static inline const tk_rounded *tk_rounded_at(const void *column, tk_format format, size_t block)
{
    size_t size = sizeof(tk_rounded) + tk_format_about(format).group;
    return (const tk_rounded *)((const char *)column + block * size);
}

/* The values of a group with any other largest magnitude are zeros. */
static inline bool tk_can_round(float peak)
{
    return peak > 0x1p-120F && peak <= FLT_MAX;
}

/* Some consecutive blocks from each of TK_BAND rows. */
typedef struct tk_band {
    const uint8_t *data;
    size_t row_size; /* from one plain row to the next */
    size_t blocks;
    const uint8_t *ahead; /* as many bytes that will be needed soon, to prefetch */
} tk_band;

/* Where a block of the first plain row starts, or the blocks of all rows in the format's layout. */
TK_INLINE const uint8_t *tk_block_of(const tk_band *band, tk_format format, bool interleaved,
                                     size_t block)
{
    return band->data + block * tk_format_about(format).bytes * (interleaved ? TK_BAND : 1);
}

TK_INLINE void tk_prefetch_block(const tk_band *band, tk_format format, size_t block)
{
    size_t size = (size_t)tk_format_about(format).bytes * TK_BAND;
#pragma GCC unroll 5
    for (size_t at = 0; at < size; at += 64)
        __builtin_prefetch(band->ahead + block * size + at);
}

/* Up to TK_SPAN weights of a band, unpacked. A quad meets four consecutive values of a column,
 * and holds codes: level + 1, or Q8_0's own signed bytes. */
typedef struct tk_strip {
    _Alignas(64) int8_t quads[TK_SPAN / 4][TK_BAND][4];
    float scales[TK_SPAN / 32][TK_BAND];
} tk_strip;

typedef float tk_tile_sums[TK_GEMM_BANDS * TK_BAND];

/* For each block in turn, GEMV and GEMM take the exact integer sum of level × value, and do
 *
 *     sums[row] = fma(integer sum, weight scale × activation scale, sums[row])
 *
 * so every version gives the same bits. */
typedef void tk_gemv_kernel(const tk_band *band, const void *column, float sums[TK_BAND]);
typedef void tk_spread_kernel(const tk_band *band, tk_strip *strip);
typedef void tk_gemm_kernel(const tk_strip strips[TK_GEMM_BANDS], size_t blocks,
                            const void *const columns[TK_GEMM_COLUMNS],
                            tk_tile_sums sums[TK_GEMM_COLUMNS]);

typedef struct tk_integer_kernels {
    /* For plain rows, then for the format's own layout. */
    tk_gemv_kernel *gemv[2];
    tk_spread_kernel *spread[2];
    tk_gemm_kernel *gemm;
} tk_integer_kernels;

/* Any number of weights of a float type, from each of some rows. */
typedef struct tk_float_rows {
    const uint8_t *data[TK_DOT_ROWS];
    size_t count;
    const uint8_t *ahead; /* as in tk_band */
} tk_float_rows;

/* For a step that takes eight weights of each row, from weight j. */
TK_INLINE void tk_prefetch_weights(const tk_float_rows *rows, tk_type type, size_t j)
{
    size_t size = (type == TK_F32 ? 4 : 2) * TK_DOT_ROWS;
    for (size_t at = 0; at < 8 * size; at += 64)
        __builtin_prefetch(rows->ahead + j * size + at);
}

/* Adds the dot product of row r and the floats of column c to sums[c][r].
 * `columns` holds 1 or TK_DOT_COLUMNS. The order of the additions is each version's own. */
typedef void tk_dot_kernel(const tk_float_rows *rows, const void *const *columns,
                           size_t column_count, float (*sums)[TK_DOT_ROWS]);

/* The same in plain C, from weight `first` on. Vector versions leave their tails to it. */
void tk_dot_from(size_t first, tk_type type, const tk_float_rows *rows, const void *const *columns,
                 size_t column_count, float (*sums)[TK_DOT_ROWS]);

/* Columns that meet the weights in one pass. They repay the unpacking. */
enum { TK_PASS_COLUMNS = 256 };

typedef struct tk_columns {
    size_t count;
    const void *inputs[TK_PASS_COLUMNS];
    float *outputs[TK_PASS_COLUMNS]; /* where row 0 goes */
} tk_columns;

enum { TK_PANEL_ROWS = 32 };

/* Float weights, transposed: the TK_PANEL_ROWS that meet one input lie side by side. All of those
 * are read, however few `rows` count. */
typedef struct tk_panel {
    const float *data;
    size_t stride;       /* from one input's weights to the next's */
    size_t first, depth; /* the inputs that it meets */
    size_t row, rows;    /* the outputs that it makes */
} tk_panel;

/* Ternary weights can meet many columns without a multiplication. For a quad, a table holds the 81
 * signed sums of its four inputs, for each of TK_TABLE_COLUMNS; the quad's levels pick an entry. */
enum { TK_TABLE_COLUMNS = 32, TK_TABLE_ENTRIES = 81 };

/* Four quads of one row: the byte offsets of their entries, in 16 bits each. */
typedef uint64_t tk_picks;

/* One block of each of some rows. */
typedef struct tk_lookup {
    size_t rows, group;                    /* the first is a multiple of TK_BAND */
    const tk_picks *picks;                 /* by four quads, then by row */
    const float *scales;                   /* by row */
    int16_t (*partials)[TK_TABLE_COLUMNS]; /* scratch for each row, on a cache line */
    size_t stride;                         /* from the picks of four quads to the next */
} tk_lookup;

typedef float tk_row_sums[TK_TABLE_COLUMNS];

typedef struct tk_table_kernels {
    /* Stores the picks of a strip's rows, `stride` apart. Returns false if it has a level +2. */
    bool (*pick)(const tk_strip *strip, size_t count, tk_picks *picks, size_t stride);
    /* Adds the block to each row's sums, as GEMM would. */
    void (*look_up)(const tk_lookup *block, const tk_rounded *const x[TK_TABLE_COLUMNS],
                    tk_row_sums *sums);
} tk_table_kernels;

typedef struct tk_products {
    /* Makes a column of whole groups. */
    void (*round)(tk_format format, const float *inputs, size_t width, void *column);
    tk_integer_kernels integer[TK_FORMAT_COUNT];
    /* Unless it is NULL, a strip of `count` weights goes through this before GEMM reads it. */
    void (*arrange)(tk_strip *strip, size_t count);
    tk_table_kernels tables;         /* NULL where multiplying is as fast */
    tk_dot_kernel *dot[TK_BF16 + 1]; /* by float type */

    /* Transposes half of a panel's rows. It takes `depth` up to a multiple of 4. */
    void (*fill_panel)(const float *rows, size_t stride, size_t depth, float *panel);
    /* Sets the outputs if the panel meets the first inputs, and otherwise adds to them. */
    void (*multiply_panel)(const tk_panel *panel, const tk_columns *columns);
} tk_products;

/* The table for the features in use. */
const tk_products *tk_products_get(void);
void tk_products_fill(tk_products *products, tk_features features);

void tk_products_add_panels(tk_products *products);
void tk_products_add_panels_avx2(tk_products *products);
void tk_products_add_panels_avx512(tk_products *products);
void tk_products_add_rounding_avx2(tk_products *products);
void tk_products_add_avx2(tk_products *products);
void tk_products_add_tables_avx2(tk_products *products);
void tk_products_add_tables_avx512(tk_products *products);
void tk_products_add_avx_vnni(tk_products *products);
void tk_products_add_avx512_vnni(tk_products *products);
void tk_products_add_neon_i8mm(tk_products *products);
void tk_products_add_neon(tk_products *products);
void tk_products_add_neon_dot(tk_products *products);

#endif
