#define KERNEL TK_AVX512_VNNI
#include "quant/x86/lanes_avx512.h"

#include "quant/matmul/coarse.h"

KERNEL TK_INLINE ints add_quads(ints sums, ints codes, ints values)
{
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)values);
}

void tk_products_add_coarse_avx512_vnni(tk_products *products)
{
    products->coarsen = coarsen;
    products->multiply_coarse = multiply_coarse;
}
