/* unpackers.h in portable C. */
#include "quant/simd/lanes.h"

#include "quant/codec/half.h"
#include "quant/matmul/products.h"

#include <math.h>

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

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

static __attribute__((noinline)) ints block_sums(tk_format format, const words *quads,
                                                 words multiples, const tk_q8_block *x)
{
    tk_format_info info = tk_format_about(format);
    ints sums = (ints){0} + (info.zero ? tk_whole_bias(x) : 0);
    for (size_t j = 0; j < info.group; j++)
        sums += ((ints)(quads[j / 4] << (24 - 8 * (j % 4))) >> 24) * x->values[j];
    return info.span > 1 ? sums * ((ints)multiples >> 16) : sums;
}

static __attribute__((noinline)) floats fused(floats a, floats b, floats c)
{
    for (size_t lane = 0; lane < LANES; lane++)
        c[lane] = fmaf(a[lane], b[lane], c[lane]);
    return c;
}

#include "quant/matmul/unpackers.h"

void tk_products_add_unpackers(tk_products *products)
{
    memcpy(products->unpackers, unpackers, sizeof unpackers);
}
