#define KERNEL TK_NEON_DOT
#include "quant/simd/lanes.h"

#include "quant/matmul/coarse.h"

KERNEL TK_INLINE ints add_quads(ints sums, ints codes, ints values)
{
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(codes), "w"(values));
    return sums;
}

void tk_products_add_coarse_neon_dot(tk_products *products)
{
    products->coarsen = coarsen;
    products->multiply_coarse = multiply_coarse;
}
