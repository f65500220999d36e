/* All of an instruction set's kernels, from its gemv, spread, gemm and dot. */
#include "quant/matmul/instance.h"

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
