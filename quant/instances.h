/* Turns one instruction set's generic kernels into a table, `instances`, with a copy of each
 * compiled for every format. Include it after defining the inline functions gemv, spread, gemm
 * and dot, and KERNEL as the attributes that they need. */
#include "quant/products.h"

#define GEMV(name, format, interleaved)                                                            \
    KERNEL static void name(const tk_band *band, const void *column, float sums[TK_BAND])          \
    {                                                                                              \
        gemv(format, interleaved, band, column, sums);                                             \
    }

#define SPREAD(name, format, interleaved)                                                          \
    KERNEL static void name(const tk_band *band, tk_strip *strip)                                  \
    {                                                                                              \
        spread(format, interleaved, band, strip);                                                  \
    }

#define GEMM(name, format)                                                                         \
    KERNEL static void name(const tk_strip *strips, size_t blocks, const void *const *columns,     \
                            tk_tile_sums *sums)                                                    \
    {                                                                                              \
        gemm(format, strips, blocks, columns, sums);                                               \
    }

#define DOT(name, type)                                                                            \
    KERNEL static void name(const tk_float_rows *rows, const void *const *columns,                 \
                            size_t column_count, float(*sums)[TK_DOT_ROWS])                        \
    {                                                                                              \
        if (column_count == 1)                                                                     \
            dot(type, rows, columns, 1, sums);                                                     \
        else                                                                                       \
            dot(type, rows, columns, TK_DOT_COLUMNS, sums);                                        \
    }

GEMV(gemv_pq2_0, TK_FORMAT_PQ2_0, false)
GEMV(gemv_pq2_0_8x4, TK_FORMAT_PQ2_0, true)
GEMV(gemv_q2_0, TK_FORMAT_Q2_0, false)
GEMV(gemv_q2_0_8x4, TK_FORMAT_Q2_0, true)
GEMV(gemv_ptq1_0, TK_FORMAT_PTQ1_0, false)
GEMV(gemv_ptq1_0_8x2, TK_FORMAT_PTQ1_0, true)
GEMV(gemv_q8_0, TK_FORMAT_Q8_0, false)
GEMV(gemv_q8_0_8x4, TK_FORMAT_Q8_0, true)

SPREAD(spread_pq2_0, TK_FORMAT_PQ2_0, false)
SPREAD(spread_pq2_0_8x4, TK_FORMAT_PQ2_0, true)
SPREAD(spread_q2_0, TK_FORMAT_Q2_0, false)
SPREAD(spread_q2_0_8x4, TK_FORMAT_Q2_0, true)
SPREAD(spread_ptq1_0, TK_FORMAT_PTQ1_0, false)
SPREAD(spread_ptq1_0_8x2, TK_FORMAT_PTQ1_0, true)
SPREAD(spread_q8_0, TK_FORMAT_Q8_0, false)
SPREAD(spread_q8_0_8x4, TK_FORMAT_Q8_0, true)

GEMM(gemm_128, TK_FORMAT_PQ2_0) /* unpacked, PTQ1_0 is the same */
GEMM(gemm_64, TK_FORMAT_Q2_0)
GEMM(gemm_q8_0, TK_FORMAT_Q8_0)

DOT(dot_f32, TK_F32)
DOT(dot_f16, TK_F16)
DOT(dot_bf16, TK_BF16)

/* clang-format off */
static const tk_products instances = {
    .integer = {
        [TK_FORMAT_PQ2_0]  = {{gemv_pq2_0,   gemv_pq2_0_8x4},
                              {spread_pq2_0, spread_pq2_0_8x4}, gemm_128},
        [TK_FORMAT_Q2_0]   = {{gemv_q2_0,   gemv_q2_0_8x4},
                              {spread_q2_0, spread_q2_0_8x4}, gemm_64},
        [TK_FORMAT_PTQ1_0] = {{gemv_ptq1_0,   gemv_ptq1_0_8x2},
                              {spread_ptq1_0, spread_ptq1_0_8x2}, gemm_128},
        [TK_FORMAT_Q8_0]   = {{gemv_q8_0,   gemv_q8_0_8x4},
                              {spread_q8_0, spread_q8_0_8x4}, gemm_q8_0},
    },
    .dot = {[TK_F32] = dot_f32, [TK_F16] = dot_f16, [TK_BF16] = dot_bf16},
};
/* clang-format on */

static void add_instances(tk_products *products)
{
    memcpy(products->integer, instances.integer, sizeof instances.integer);
    memcpy(products->dot, instances.dot, sizeof instances.dot);
}
