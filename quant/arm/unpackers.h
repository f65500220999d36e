/* quant/matmul/unpackers.h in NEON. Include it after products.h, whose multiplication it uses. */
#include "quant/simd/lanes.h"

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

TK_INLINE void load_words(const uint8_t *from, size_t row_size, words to[4])
{
    uint8x16_t four[4];
    transpose_words(from, row_size, four);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        to[i] = vreinterpretq_u32_u8(four[i]);
}

TK_INLINE floats half_in(words w)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(w)));
}

TK_INLINE words look_up(const int8_t table[16], words w)
{
    return vreinterpretq_u32_s8(vqtbl1q_s8(vld1q_s8(table), vreinterpretq_u8_u32(w)));
}

TK_INLINE floats add_slice(tk_format format, floats totals, const words *quads, floats scale,
                           floats offset, const tk_q8_block *x)
{
    row_sums sums = {0};
#pragma GCC unroll 8
    for (size_t q = 0; q < tk_format_about(format).group / 4U; q++)
        sums = add_quad(format, sums, vreinterpretq_s8_u32(quads[q]), x->values, q);
    totals = add_block(format, totals, total_of(format, sums), scale, x);
    return tk_format_about(format).has_offsets ? vfmaq_n_f32(totals, offset, x->minus_sum) : totals;
}

#include "quant/matmul/unpackers.h"
