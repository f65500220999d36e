/* GEMM on pairs of BF16 numbers. vdpbf16ps does two multiplications for each of FMA's. */
#define KERNEL TK_AVX512_BF16
#include "quant/x86/lanes_avx512.h"

KERNEL TK_INLINE floats add_pairs(floats a, floats b, floats sums)
{
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
}

#define MULTIPLY_ADD add_pairs
#include "quant/matmul/panels.h"

void tk_products_add_bfloats_avx512(tk_products *products)
{
    products->multiply_bfloats = multiply_panel;
}
