/* unpackers.h for the base instruction set, which on Arm is NEON. */
#include "quant/simd/lanes.h"

#include "quant/codec/half.h"

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

#if defined(__aarch64__)
TK_INLINE void load_words(const uint8_t *from, size_t row_size, words to[4])
{
    uint32x4_t rows[4];
    for (size_t r = 0; r < 4; r++)
        rows[r] = vreinterpretq_u32_u8(vld1q_u8(from + r * row_size));
    uint32x4x2_t even = vzipq_u32(rows[0], rows[2]), odd = vzipq_u32(rows[1], rows[3]);
    for (size_t i = 0; i < 2; i++) {
        to[2 * i] = vzip1q_u32(even.val[i], odd.val[i]);
        to[2 * i + 1] = vzip2q_u32(even.val[i], odd.val[i]);
    }
}

TK_INLINE floats half_in(words w)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(w)));
}

TK_INLINE words look_up(const int8_t table[16], words w)
{
    return vreinterpretq_u32_s8(vqtbl1q_s8(vld1q_s8(table), vreinterpretq_u8_u32(w)));
}
#else
static void load_words(const uint8_t *from, size_t row_size, words to[4])
{
    for (size_t i = 0; i < 4; i++, from += 4)
        to[i] = (words){tk_load32(from), tk_load32(from + row_size), tk_load32(from + 2 * row_size),
                        tk_load32(from + 3 * row_size)};
}

static floats half_in(words w)
{
    floats x = {0};
    for (size_t lane = 0; lane < LANES; lane++)
        x[lane] = tk_half_to_float((uint16_t)w[lane]);
    return x;
}

static __attribute__((noinline)) words look_up(const int8_t table[16], words w)
{
    uint8_t *bytes = (uint8_t *)&w;
    for (size_t i = 0; i < sizeof w; i++)
        bytes[i] = (uint8_t)table[bytes[i]];
    return w;
}
#endif

#include "quant/matmul/unpackers.h"

void tk_products_add_unpackers(tk_products *products)
{
    memcpy(products->unpack, unpackers, sizeof unpackers);
}
