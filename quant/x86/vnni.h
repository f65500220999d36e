/* The integer kernels in 256 bits with VNNI, where one instruction multiplies and adds a quad.
 * Define KERNEL and DOT_BYTES, its name, before including this. */
#include "quant/matmul/instance.h"
#include "quant/x86/avx2.h"

/* The codes must be unsigned. Q8_0's are made so by adding 128, which counts the inputs that often.
 */
KERNEL TK_INLINE int first_sum(tk_format format, const tk_rounded *x)
{
    return x->bias[0] * (format == TK_FORMAT_Q8_0 ? 128 : 1);
}

KERNEL TK_INLINE __m256i start_sums(tk_format format, const tk_rounded *x)
{
    return _mm256_set1_epi32(first_sum(format, x));
}

KERNEL TK_INLINE __m256i add_quad(tk_format format, __m256i sums, __m256i codes, __m256i values)
{
    return DOT_BYTES(
        sums, format == TK_FORMAT_Q8_0 ? _mm256_xor_si256(codes, _mm256_set1_epi8(-128)) : codes,
        values);
}

KERNEL TK_INLINE __m256i widen(tk_format format, __m256i sums)
{
    (void)format;
    return sums;
}

#include "quant/x86/products.h"

KERNEL TK_INLINE void gemv(tk_format format, bool interleaved, const tk_band *band,
                           const void *column, float *sums)
{
    __m256 totals = _mm256_loadu_ps(sums);
    for (size_t b = 0; b < band->blocks; b++) {
        tk_prefetch_block(band, format, b);
        totals =
            add_unpacked(format, interleaved, band, b, tk_rounded_at(column, format, b), totals);
    }
    _mm256_storeu_ps(sums, totals);
}

GEMV(gemv_q8_0, TK_FORMAT_Q8_0, false)
GEMV(gemv_q8_0_8x4, TK_FORMAT_Q8_0, true)

/* Two-bit codes keep AVX2's GEMV, which spends its time on unpacking and has a way to save some. */
static void set_kernels(tk_products *products, tk_gemm_kernel *const gemms[TK_FORMAT_COUNT],
                        tk_gemv_kernel *base3, tk_gemv_kernel *base3_8x2)
{
    for (tk_format format = 0; format < TK_FORMAT_COUNT; format++)
        products->integer[format].gemm = gemms[format];
    products->integer[TK_FORMAT_Q8_0].gemv[0] = gemv_q8_0;
    products->integer[TK_FORMAT_Q8_0].gemv[1] = gemv_q8_0_8x4;
    products->integer[TK_FORMAT_PTQ1_0].gemv[0] = base3;
    products->integer[TK_FORMAT_PTQ1_0].gemv[1] = base3_8x2;
}
