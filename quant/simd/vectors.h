/* Small steps on the vectors of lanes.h. Include it after one version of that. */
#ifndef TK_QUANT_SIMD_VECTORS_H
#define TK_QUANT_SIMD_VECTORS_H

#include <string.h>

/* A float of this size has no fraction, and the integer added to it shows in its last bits. */
#define ROUNDER 0x1.8p23F

typedef float loose_floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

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

/* These take the `left` floats that remain of a run, or a vector's worth of them. */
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
