/* The most multiplications of bytes that one thread can do, from registers. */
#include "tests/bench/support/bench.h"

#include "core/system/system.h"

#include <math.h>

#if defined(__x86_64__)
#include <immintrin.h>

enum { STEPS = 1 << 20, CHAINS = 10, TRIES = 30 };

TK_AVX2 static void with_avx2(void)
{
    __m256i sums[CHAINS] = {0}, x = _mm256_set1_epi8(1);
    for (size_t i = 0; i < STEPS; i++) {
#pragma GCC unroll 10
        for (size_t k = 0; k < CHAINS; k++) {
            sums[k] = _mm256_add_epi16(sums[k], _mm256_maddubs_epi16(x, x));
            __asm__ volatile("" : "+x"(sums[k]), "+x"(x));
        }
    }
}

TK_AVX512_VNNI static void with_avx512(void)
{
    __m512i sums[CHAINS] = {0}, x = _mm512_set1_epi8(1);
    for (size_t i = 0; i < STEPS; i++) {
#pragma GCC unroll 10
        for (size_t k = 0; k < CHAINS; k++) {
            sums[k] = _mm512_dpbusd_epi32(sums[k], x, x);
            __asm__ volatile("" : "+v"(sums[k]), "+v"(x));
        }
    }
}

double bench_peak(void)
{
    bool is_wide = tk_features_in_use() & TK_FEATURE_AVX512_VNNI;
    double seconds = INFINITY;
    for (size_t i = 0; i < TRIES; i++) {
        double start = tk_seconds();
        (is_wide ? with_avx512 : with_avx2)();
        seconds = fmin(seconds, tk_seconds() - start);
    }
    return 1e-9 * STEPS * CHAINS * (is_wide ? 64 : 32) / seconds;
}
#else
double bench_peak(void)
{
    return NAN;
}
#endif
