/* Instantiates an instruction set's gemv, unpack_band, gemm and dot for every format,
 * and defines add_instances to install them. */
#include "quant/matmul/instance.h"

GEMV(gemv_pq2_0, TK_FORMAT_PQ2_0, false)
GEMV(gemv_pq2_0_8x4, TK_FORMAT_PQ2_0, true)
GEMV(gemv_q2_0, TK_FORMAT_Q2_0, false)
GEMV(gemv_q2_0_8x4, TK_FORMAT_Q2_0, true)
GEMV(gemv_ptq1_0, TK_FORMAT_PTQ1_0, false)
GEMV(gemv_ptq1_0_8x2, TK_FORMAT_PTQ1_0, true)
GEMV(gemv_q8_0, TK_FORMAT_Q8_0, false)
GEMV(gemv_q8_0_8x4, TK_FORMAT_Q8_0, true)

UNPACK(unpack_pq2_0, TK_FORMAT_PQ2_0, false)
UNPACK(unpack_pq2_0_8x4, TK_FORMAT_PQ2_0, true)
UNPACK(unpack_q2_0, TK_FORMAT_Q2_0, false)
UNPACK(unpack_q2_0_8x4, TK_FORMAT_Q2_0, true)
UNPACK(unpack_ptq1_0, TK_FORMAT_PTQ1_0, false)
UNPACK(unpack_ptq1_0_8x2, TK_FORMAT_PTQ1_0, true)
UNPACK(unpack_q8_0, TK_FORMAT_Q8_0, false)
UNPACK(unpack_q8_0_8x4, TK_FORMAT_Q8_0, true)

ALL_GEMMS(gemm)

DOT(dot_f32, TK_F32)
DOT(dot_f16, TK_F16)
DOT(dot_bf16, TK_BF16)

/* clang-format off */
static const tk_products instances = {
    .stored = {
        [TK_FORMAT_PQ2_0]  = {{gemv_pq2_0, unpack_pq2_0},   {gemv_pq2_0_8x4, unpack_pq2_0_8x4}},
        [TK_FORMAT_Q2_0]   = {{gemv_q2_0, unpack_q2_0},     {gemv_q2_0_8x4, unpack_q2_0_8x4}},
        [TK_FORMAT_PTQ1_0] = {{gemv_ptq1_0, unpack_ptq1_0}, {gemv_ptq1_0_8x2, unpack_ptq1_0_8x2}},
        [TK_FORMAT_Q8_0]   = {{gemv_q8_0, unpack_q8_0},     {gemv_q8_0_8x4, unpack_q8_0_8x4}},
    },
    .dot = {[TK_F32] = dot_f32, [TK_F16] = dot_f16, [TK_BF16] = dot_bf16},
};
/* clang-format on */

static void add_instances(tk_products *products)
{
    memcpy(products->stored, instances.stored, sizeof instances.stored);
    memcpy(products->dot, instances.dot, sizeof instances.dot);
    add_gemms(products);
}
