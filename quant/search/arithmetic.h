/* Vector arithmetic for the search. Include it after a version of lanes.h. */
#ifndef TK_QUANT_SEARCH_ARITHMETIC_H
#define TK_QUANT_SEARCH_ARITHMETIC_H

#include "quant/codec/half.h"
#include "quant/simd/vectors.h"

#include <math.h>

KERNEL TK_INLINE floats magnitude(floats x)
{
    return (floats)((ints)x & INT32_MAX);
}

KERNEL TK_INLINE floats with_sign_of(floats sign, floats positive)
{
    return (floats)((ints)positive | ((ints)sign & INT32_MIN));
}

/* The nearest integer from `low` to `high`; `low` for NaN. */
KERNEL TK_INLINE floats round_into(floats x, floats low, floats high)
{
    return (lesser(greater(x, low), high) + ROUNDER) - ROUNDER;
}

KERNEL TK_INLINE ints to_ints(floats integers)
{
    return __builtin_convertvector(integers, ints);
}

/* a / b, or 0 where b is nearly zero. */
KERNEL TK_INLINE floats ratio(floats a, floats b)
{
    return only_if(magnitude(b) > 0x1p-100F, a / b);
}

/* The nearest fp16 number, as a float. Adding 2¹³ times its leading bit rounds off the 13 bits of
 * mantissa that fp16 lacks. */
KERNEL TK_INLINE floats round_to_half(floats x)
{
    floats leading = (floats)((ints)x & (int32_t)TK_FLOAT_INFINITY);
    floats shift = greater(leading, splat(0x1p-14F)) * 0x1p13F;
    floats rounded = (magnitude(x) + shift) - shift;
    return with_sign_of(x, pick(rounded <= 65504, rounded, splat(INFINITY)));
}

/* Loads up to LANES consecutive blocks of `size` floats, one into each lane. Other lanes get
 * zeros. */
KERNEL static inline void load_blocks(const float *from, size_t size, size_t blocks, floats *to)
{
    if (blocks == LANES) {
        for (size_t j = 0; j < size; j += 4)
            load_across(from + j, size, to + j);
        return;
    }
    memset(to, 0, size * sizeof *to);
    for (size_t lane = 0; lane < blocks; lane++)
        for (size_t j = 0; j < size; j++)
            to[j][lane] = from[lane * size + j];
}

#endif
