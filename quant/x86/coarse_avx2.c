#include "quant/x86/lanes_avx2.h"

#include "quant/matmul/coarse.h"

KERNEL TK_INLINE ints add_quads(ints sums, ints codes, ints values)
{
    __m256i pairs = _mm256_maddubs_epi16((__m256i)codes, (__m256i)values);
    return sums + (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

void tk_products_add_coarse_avx2(tk_products *products)
{
    products->coarsen = coarsen;
    products->multiply_coarse = multiply_coarse;
}
