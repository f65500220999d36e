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

TK_INLINE ints block_sums(tk_format format, const words *quads, words multiples,
                          const tk_q8_block *x)
{
    row_sums sums = {0};
#pragma GCC unroll 8
    for (size_t q = 0; q < tk_format_about(format).group / 4U; q++)
        sums = add_quad(format, sums, vreinterpretq_s8_u32(quads[q]), x->values, q);
    ints whole = add_bias(format, total_of(format, sums), x);
    return tk_format_about(format).span > 1 ? whole * ((ints)multiples >> 16) : whole;
}

TK_INLINE floats fused(floats a, floats b, floats c)
{
    return multiply_add(a, b, c);
}

#include "quant/matmul/unpackers.h"
