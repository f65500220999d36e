/* Loads, stores and sums for vectors of any width. Include it after a version of lanes.h. */
#ifndef TK_QUANT_SIMD_VECTORS_H
#define TK_QUANT_SIMD_VECTORS_H

#include <string.h>

/* Adding this to a float of magnitude under 2²² rounds it to an integer, which is then in the low
 * bits of the sum. Subtracting it again gives the integer as a float. */
#define ROUNDER 0x1.8p23F

typedef float loose_floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

/* `x` in the lanes where a comparison holds, and 0 in the others. */
KERNEL TK_INLINE floats only_if(ints condition, floats x)
{
    return (floats)(condition & (ints)x);
}

KERNEL TK_INLINE floats load(const float *from)
{
    return *(const loose_floats *)from;
}

KERNEL TK_INLINE void store(float *to, floats x)
{
    *(loose_floats *)to = x;
}

/* Loads and stores that are safe at the end of an array: they touch at most `left` floats. */
KERNEL TK_INLINE floats load_or(const float *from, size_t left, float filler)
{
    if (__builtin_expect(left >= LANES, 1))
        return load(from);
    float lanes[LANES];
    store(lanes, splat(filler));
    return load(memcpy(lanes, from, left * sizeof *from));
}

KERNEL TK_INLINE floats load_some(const float *from, size_t left)
{
    return load_or(from, left, 0);
}

KERNEL TK_INLINE void store_some(float *to, size_t left, floats x)
{
    float lanes[LANES];
    if (__builtin_expect(left >= LANES, 1)) {
        store(to, x);
        return;
    }
    store(lanes, x);
    memcpy(to, lanes, left * sizeof *to);
}

KERNEL TK_INLINE float sum_of(floats x)
{
    float sum = 0;
    for (size_t lane = 0; lane < LANES; lane += 2)
        sum += x[lane] + x[lane + 1];
    return sum;
}

#endif
