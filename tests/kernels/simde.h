/* Included before a kernel's source, it turns the instructions beyond AVX2 into SIMDe's emulation.
 */
#define TK_BEYOND_AVX2(sets)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32

/* SIMDe 0.8 lacks these two, and AVX2 has them with another kind of mask. */
static inline __m256i lanes_of(int mask)
{
    const __m256i bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    return _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(mask), bits), bits);
}

#undef _mm256_maskz_loadu_epi32
#undef _mm256_mask_storeu_epi32
#define _mm256_maskz_loadu_epi32(mask, from)                                                       \
    _mm256_maskload_epi32((const int *)(from), lanes_of(mask))
#define _mm256_mask_storeu_epi32(to, mask, x) _mm256_maskstore_epi32((int *)(to), lanes_of(mask), x)
