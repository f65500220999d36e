/* The Walsh-Hadamard transform in AVX2. A first pass does the six stages that fit in eight
 * registers; each later pass does up to four more, so 1024 points take two passes. */
#include "hadamard/kernels.h"

#include <immintrin.h>

#define UNROLLED TK_AVX2 static inline __attribute__((always_inline))

enum { FIRST_PASS = 64, MOST_VECTORS = 16 };

/* The three stages inside a vector. Times ±1 is exact, so the fused operation is a plain sum. */
UNROLLED __m256 mix_lanes(__m256 v)
{
    v = _mm256_fmadd_ps(v, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(v, 0xB1));
    v = _mm256_fmadd_ps(v, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(v, 0x4E));
    return _mm256_fmadd_ps(v, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1),
                           _mm256_permute2f128_ps(v, v, 1));
}

UNROLLED void mix_vectors(__m256 *v, size_t count)
{
#pragma GCC unroll 4
    for (size_t distance = 1; distance < count; distance *= 2) {
#pragma GCC unroll 16
        for (size_t i = 0; i < count; i++) {
            if (i & distance)
                continue;
            __m256 a = v[i], b = v[i + distance];
            v[i] = _mm256_add_ps(a, b);
            v[i + distance] = _mm256_sub_ps(a, b);
        }
    }
}

UNROLLED void first_pass(const float *in, const float *before, size_t size, float *out)
{
    for (size_t at = 0; at < size; at += FIRST_PASS) {
        __m256 v[8];
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) {
            v[i] = _mm256_loadu_ps(in + at + 8 * i);
            if (before)
                v[i] = _mm256_mul_ps(v[i], _mm256_loadu_ps(before + at + 8 * i));
            v[i] = mix_lanes(v[i]);
        }
        mix_vectors(v, 8);
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++)
            _mm256_storeu_ps(out + at + 8 * i, v[i]);
    }
}

/* Mixes `count` vectors that lie `stride` apart, for each column of one run, and scales them. */
UNROLLED void later_pass(float *run, size_t stride, size_t count, float scale, const float *after)
{
    for (size_t at = 0; at < stride; at += 8) {
        __m256 v[MOST_VECTORS];
#pragma GCC unroll 16
        for (size_t i = 0; i < count; i++)
            v[i] = _mm256_loadu_ps(run + at + stride * i);
        mix_vectors(v, count);
#pragma GCC unroll 16
        for (size_t i = 0; i < count; i++) {
            v[i] = _mm256_mul_ps(v[i], _mm256_set1_ps(scale));
            if (after)
                v[i] = _mm256_mul_ps(v[i], _mm256_loadu_ps(after + at + stride * i));
            _mm256_storeu_ps(run + at + stride * i, v[i]);
        }
    }
}

TK_AVX2 static void transform(const float *in, const float *before, size_t size, float scale,
                              const float *after, float *out)
{
    if (size < FIRST_PASS) {
        tk_transform_scalar(in, before, size, scale, after, out);
        return;
    }
    if (before)
        first_pass(in, before, size, out);
    else
        first_pass(in, NULL, size, out);
    size_t done = FIRST_PASS;
    for (; size / done > MOST_VECTORS; done *= 8)
        for (size_t at = 0; at < size; at += 8 * done)
            later_pass(out + at, done, 8, 1, NULL);

    /* Published packs use 1024, and constants save a tenth there. */
    if (size == 1024 && !after)
        later_pass(out, FIRST_PASS, 16, scale, NULL);
    else if (size == 1024)
        later_pass(out, FIRST_PASS, 16, scale, after);
    else if (size / done == 16)
        later_pass(out, done, 16, scale, after);
    else if (size / done == 8)
        later_pass(out, done, 8, scale, after);
    else if (size / done == 4)
        later_pass(out, done, 4, scale, after);
    else if (size / done == 2)
        later_pass(out, done, 2, scale, after);
    else
        later_pass(out, done, 1, scale, after);
}

void tk_transforms_add_avx2(tk_transforms *transforms)
{
    transforms->transform = transform;
}
