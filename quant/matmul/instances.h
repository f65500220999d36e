/* Instantiates an instruction set's gemv, unpack_band, gemv_unpacked, gemm and dot for every
 * format, and defines add_instances to install them. */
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

GEMV_UNPACKED(gemv_bytes, TK_FORMAT_Q8_0)
GEMV_UNPACKED(gemv_centred_32, TK_FORMAT_CENTRED_32)
GEMV_UNPACKED(gemv_centred_16, TK_FORMAT_CENTRED_16)
GEMV_UNPACKED(gemv_offset_32, TK_FORMAT_OFFSET_32)
GEMV_UNPACKED(gemv_offset_16, TK_FORMAT_OFFSET_16)

ALL_GEMMS(gemm)

DOT(dot_f32, TK_F32)
DOT(dot_f16, TK_F16)
DOT(dot_bf16, TK_BF16)

/* clang-format off */
static const tk_products instances = {
    .integer = {
        [TK_FORMAT_PQ2_0]  = {{gemv_pq2_0, gemv_pq2_0_8x4}, {unpack_pq2_0, unpack_pq2_0_8x4}},
        [TK_FORMAT_Q2_0]   = {{gemv_q2_0, gemv_q2_0_8x4}, {unpack_q2_0, unpack_q2_0_8x4}},
        [TK_FORMAT_PTQ1_0] = {{gemv_ptq1_0, gemv_ptq1_0_8x2}, {unpack_ptq1_0, unpack_ptq1_0_8x2}},
        [TK_FORMAT_Q8_0]   = {{gemv_q8_0, gemv_q8_0_8x4}, {unpack_q8_0, unpack_q8_0_8x4}, gemv_bytes},
        [TK_FORMAT_CENTRED_32] = {.gemv_unpacked = gemv_centred_32},
        [TK_FORMAT_CENTRED_16] = {.gemv_unpacked = gemv_centred_16},
        [TK_FORMAT_OFFSET_32]  = {.gemv_unpacked = gemv_offset_32},
        [TK_FORMAT_OFFSET_16]  = {.gemv_unpacked = gemv_offset_16},
    },
    .dot = {[TK_F32] = dot_f32, [TK_F16] = dot_f16, [TK_BF16] = dot_bf16},
};
/* clang-format on */

static void add_instances(tk_products *products)
{
    memcpy(products->integer, instances.integer, sizeof instances.integer);
    memcpy(products->dot, instances.dot, sizeof instances.dot);
    add_gemms(products);
}
