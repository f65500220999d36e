/* The 256-bit integer kernels for VNNI, where vpdpbusd multiplies a quad and adds it up in 32 bits.
 * AVX-VNNI and AVX-512 name that intrinsic differently, so define it as DOT_BYTES, and KERNEL as
 * the target attribute, before including this. */
#include "quant/matmul/instance.h"
#include "quant/x86/avx2.h"

/* The initial value of a block's sum. vpdpbusd needs unsigned codes, so Q8_0's get 128 added, and
 * the sum must then cancel 128 times the activations rather than once. */
KERNEL TK_INLINE int first_sum(tk_format format, const tk_q8_block *x)
{
    if (tk_format_about(format).has_offsets)
        return 0;
    return tk_whole_bias(x) * (format == TK_FORMAT_Q8_0 ? 128 : 1);
}

KERNEL TK_INLINE __m256i start_sums(tk_format format, const tk_q8_block *x)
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

KERNEL TK_INLINE __m256i widen_times(__m256i sums, __m256i multiples)
{
    return _mm256_mullo_epi32(sums, _mm256_srai_epi32(multiples, 16));
}

#include "quant/x86/products.h"

KERNEL TK_INLINE void gemv(tk_format format, bool interleaved, const tk_band *band,
                           const void *column, float *sums)
{
    __m256 totals = _mm256_loadu_ps(sums);
    for (size_t b = 0; b < band->blocks; b++) {
        tk_prefetch_block(band, format, b);
        totals =
            add_unpacked(format, interleaved, band, b, tk_q8_block_at(column, format, b), totals);
    }
    _mm256_storeu_ps(sums, totals);
}

GEMV(gemv_q8_0, TK_FORMAT_Q8_0, false)
GEMV(gemv_q8_0_8x4, TK_FORMAT_Q8_0, true)

/* Two-bit codes keep AVX2's GEMV: the time goes on unpacking, and that version does less of it. */
static void add_gemvs(tk_products *products, tk_gemv_kernel *base3, tk_gemv_kernel *base3_8x2)
{
    products->stored[TK_FORMAT_Q8_0][0].gemv = gemv_q8_0;
    products->stored[TK_FORMAT_Q8_0][1].gemv = gemv_q8_0_8x4;
    products->stored[TK_FORMAT_PTQ1_0][0].gemv = base3;
    products->stored[TK_FORMAT_PTQ1_0][1].gemv = base3_8x2;
}
