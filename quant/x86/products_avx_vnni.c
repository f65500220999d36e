/* The integer kernels for AVX-VNNI. */
#define KERNEL TK_AVX_VNNI
#define DOT_BYTES _mm256_dpbusd_avx_epi32
#include "quant/x86/vnni.h"

GEMV(gemv_ptq1_0, TK_FORMAT_PTQ1_0, false)
GEMV(gemv_ptq1_0_8x2, TK_FORMAT_PTQ1_0, true)
ALL_GEMMS(gemm)

void tk_products_add_avx_vnni(tk_products *products)
{
    add_gemms(products);
    add_gemvs(products, gemv_ptq1_0, gemv_ptq1_0_8x2);
}
