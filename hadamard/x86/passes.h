/* The Walsh-Hadamard transform in few passes over memory. The first pass does all the stages that
 * fit in eight vectors, and each later one does up to four more, so 1024 points take two.
 *
 * Include it after a version of quant/simd/lanes.h. First define butterflies_in_vector, for the
 * stages inside one vector, and NARROWER, as the kernel for blocks that are too small. */
#include "quant/simd/vectors.h"

enum { FIRST_PASS = 8 * LANES, MOST_VECTORS = 16 };

KERNEL TK_INLINE void butterflies_across(floats *v, size_t count)
{
#pragma GCC unroll 4
    for (size_t distance = 1; distance < count; distance *= 2) {
#pragma GCC unroll 16
        for (size_t i = 0; i < count; i++) {
            if (i & distance)
                continue;
            floats a = v[i], b = v[i + distance];
            v[i] = a + b;
            v[i + distance] = a - b;
        }
    }
}

KERNEL TK_INLINE void first_pass(const float *in, const float *before, size_t size, float *out)
{
    for (size_t at = 0; at < size; at += FIRST_PASS) {
        floats v[8];
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) {
            v[i] = load(in + at + LANES * i);
            if (before)
                v[i] *= load(before + at + LANES * i);
            v[i] = butterflies_in_vector(v[i]);
        }
        butterflies_across(v, 8);
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++)
            store(out + at + LANES * i, v[i]);
    }
}

/* Does the butterflies among `count` vectors that lie `stride` apart, for a run of count × stride
 * values, and scales the results. */
KERNEL TK_INLINE void later_pass(float *run, size_t stride, size_t count, float scale,
                                 const float *after)
{
    for (size_t at = 0; at < stride; at += LANES) {
        floats v[MOST_VECTORS];
#pragma GCC unroll 16
        for (size_t i = 0; i < count; i++)
            v[i] = load(run + at + stride * i);
        butterflies_across(v, count);
#pragma GCC unroll 16
        for (size_t i = 0; i < count; i++) {
            v[i] *= splat(scale);
            if (after)
                v[i] *= load(after + at + stride * i);
            store(run + at + stride * i, v[i]);
        }
    }
}

KERNEL TK_INLINE void transform(const float *in, const float *before, size_t size, float scale,
                                const float *after, float *out)
{
    if (size < FIRST_PASS) {
        NARROWER(in, before, size, scale, after, out);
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

    /* Published models use blocks of 1024, where constant strides save a tenth of the time. */
    if (size == 1024 && !after)
        later_pass(out, FIRST_PASS, 1024 / FIRST_PASS, scale, NULL);
    else if (size == 1024)
        later_pass(out, FIRST_PASS, 1024 / FIRST_PASS, scale, after);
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
