#define KERNEL TK_AVX_VNNI
#include "quant/x86/lanes_avx2.h"

#include "quant/matmul/coarse.h"

KERNEL TK_INLINE ints add_quads(ints sums, ints codes, ints values)
{
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)codes, (__m256i)values);
}

void tk_products_add_coarse_avx_vnni(tk_products *products)
{
    products->coarsen = coarsen;
    products->multiply_coarse = multiply_coarse;
}
