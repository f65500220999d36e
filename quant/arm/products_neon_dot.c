/* The matmul kernels for NEON with the dot product: one instruction per quad of four rows. */
#include "quant/arm/neon.h"
#include "quant/matmul/products.h"

typedef int32x4_t row_sums;

/* In assembly, because some compilers hide the intrinsic unless the whole file may use it. */
#define SDOT(sums, codes, values, lane)                                                            \
    __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sums) : "w"(codes), "w"(values))

TK_INLINE row_sums add_quad(tk_format format, row_sums sums, int8x16_t codes, const int8_t *values,
                            size_t quad)
{
    (void)format;
    int8x16_t sixteen = vld1q_s8(values + quad / 4 * 16);
    if (quad % 4 == 0)
        SDOT(sums, codes, sixteen, 0);
    else if (quad % 4 == 1)
        SDOT(sums, codes, sixteen, 1);
    else if (quad % 4 == 2)
        SDOT(sums, codes, sixteen, 2);
    else
        SDOT(sums, codes, sixteen, 3);
    return sums;
}

TK_INLINE int32x4_t total_of(tk_format format, row_sums sums)
{
    (void)format;
    return sums;
}

#define KERNEL TK_NEON_DOT
#include "quant/arm/products.h"

#include "quant/arm/unpackers.h"
#include "quant/matmul/instances.h"

void tk_products_add_neon_dot(tk_products *products)
{
    add_instances(products);
    memcpy(products->unpackers, unpackers, sizeof unpackers);
}
