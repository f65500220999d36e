/* The matmul kernels for NEON without sdot. Each byte of a quad has its own 16-bit accumulator.
 * Only low-bit sums fit that, so other formats' products are added in pairs. */
#include "quant/arm/neon.h"
#include "quant/matmul/products.h"

typedef int32x4x2_t row_sums; /* rows 0 and 1, then 2 and 3 */

TK_INLINE int32x4_t add_products(tk_format format, int32x4_t sums, int8x8_t codes, int8x8_t values)
{
    if (!tk_format_is_low_bit(format))
        return vpadalq_s16(sums, vmull_s8(codes, values));
    return vreinterpretq_s32_s16(vmlal_s8(vreinterpretq_s16_s32(sums), codes, values));
}

TK_INLINE row_sums add_quad(tk_format format, row_sums sums, int8x16_t codes, const int8_t *values,
                            size_t quad)
{
    int8x16_t four = vreinterpretq_s8_u32(vdupq_n_u32(tk_load32(values + 4 * quad)));
    sums.val[0] = add_products(format, sums.val[0], vget_low_s8(codes), vget_low_s8(four));
    sums.val[1] = add_products(format, sums.val[1], vget_high_s8(codes), vget_high_s8(four));
    return sums;
}

TK_INLINE int32x4_t total_of(tk_format format, row_sums sums)
{
    if (!tk_format_is_low_bit(format))
        return vpaddq_s32(sums.val[0], sums.val[1]);
    return vpaddlq_s16(
        vpaddq_s16(vreinterpretq_s16_s32(sums.val[0]), vreinterpretq_s16_s32(sums.val[1])));
}

#define KERNEL
#include "quant/arm/products.h"

#include "quant/arm/unpackers.h"
#include "quant/matmul/instances.h"

void tk_products_add_neon(tk_products *products)
{
    add_instances(products);
    memcpy(products->unpackers, unpackers, sizeof unpackers);
}
