/* GEMM for NEON with i8mm, where smmla multiplies eight weights of two rows by two columns. */
#include "quant/arm/neon.h"
#include "quant/matmul/instance.h"

#define KERNEL TK_NEON_I8MM

enum { ROW_PAIRS = TK_BAND / 2, COLUMN_PAIRS = TK_GEMM_COLUMNS / 2 };

/* In assembly, because some compilers hide the intrinsic unless the whole file may use it. */
#define SMMLA(sums, a, b) __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b))

/* Interleaves each pair of quads, so that eight weights of a row are adjacent, as smmla needs. */
static void pair_quads(tk_unpacked_band *unpacked, size_t count)
{
    uint32_t *quads = (uint32_t *)unpacked->quads;
    for (size_t j = 0; j < count; j += 8, quads += 2 * TK_BAND) {
        uint32x4x2_t upper = {{vld1q_u32(quads), vld1q_u32(quads + TK_BAND)}};
        uint32x4x2_t lower = {{vld1q_u32(quads + 4), vld1q_u32(quads + TK_BAND + 4)}};
        vst2q_u32(quads, upper);
        vst2q_u32(quads + TK_BAND, lower);
    }
}

/* A vector of the tile has two rows of one column, then of the next. */
KERNEL TK_INLINE void gemm_block(tk_format format, const tk_unpacked_band *unpacked, size_t b,
                                 const tk_q8_block *const x[TK_GEMM_COLUMNS], band_totals *totals)
{
    size_t group = tk_format_about(format).group;
    const int8_t *codes = (const int8_t *)unpacked->quads + b * group * TK_BAND;
    int32x4_t tile[COLUMN_PAIRS][ROW_PAIRS] = {0};
    for (size_t j = 0; j < group; j += 8, codes += 8 * TK_BAND) {
#pragma GCC unroll 8
        for (size_t i = 0; i < COLUMN_PAIRS * ROW_PAIRS; i++) {
            size_t c = i / ROW_PAIRS, r = i % ROW_PAIRS;
            SMMLA(tile[c][r],
                  vcombine_s8(vld1_s8(x[2 * c]->values + j), vld1_s8(x[2 * c + 1]->values + j)),
                  vld1q_s8(codes + 16 * r));
        }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * TK_GEMM_COLUMNS; i++) {
        size_t c = i / 2, row = i % 2 * 4;
        int32x4_t upper = tile[c / 2][row / 2], lower = tile[c / 2][row / 2 + 1];
        int32x4_t four = c % 2 ? vcombine_s32(vget_high_s32(upper), vget_high_s32(lower))
                               : vcombine_s32(vget_low_s32(upper), vget_low_s32(lower));
        add_unpacked_block(format, &totals[c], i % 2, four, unpacked, b, x[c]);
    }
}

#include "quant/arm/gemm.h"

ALL_GEMMS(gemm)

void tk_products_add_neon_i8mm(tk_products *products)
{
    products->arrange = pair_quads;
    add_gemms(products);
}
