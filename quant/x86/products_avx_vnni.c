#define KERNEL TK_AVX_VNNI
#define DOT_BYTES _mm256_dpbusd_avx_epi32
#include "quant/x86/vnni.h"

GEMV(gemv_ptq1_0, TK_FORMAT_PTQ1_0, false)
GEMV(gemv_ptq1_0_8x2, TK_FORMAT_PTQ1_0, true)
GEMM(gemm_128, TK_FORMAT_PQ2_0)
GEMM(gemm_64, TK_FORMAT_Q2_0)
GEMM(gemm_q8_0, TK_FORMAT_Q8_0)

void tk_products_add_avx_vnni(tk_products *products)
{
    set_kernels(products, (tk_gemm_kernel *[]){gemm_128, gemm_64, gemm_128, gemm_q8_0}, gemv_ptq1_0,
                gemv_ptq1_0_8x2);
}
