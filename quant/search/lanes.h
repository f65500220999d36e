/* Vectors whose lanes each work on a block of their own, for any compiler's base instruction set.
 *
 * No lane ever sees another's numbers, and each operation rounds as IEEE 754 says. So code that is
 * written with these gives the same bits at any width. x86/lanes_avx2.h is the same, but wider. */
#ifndef TK_QUANT_SEARCH_LANES_H
#define TK_QUANT_SEARCH_LANES_H

#include "ternkit/core/cpu.h"

#define KERNEL
enum { LANES = 4 };
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES))); /* a comparison gives -1 or 0 */

TK_INLINE floats splat(float x)
{
    return (floats){x, x, x, x};
}

TK_INLINE floats pick(ints condition, floats yes, floats no)
{
    return (floats)((condition & (ints)yes) | (~condition & (ints)no));
}

/* Both give `b` if either is NaN. */
TK_INLINE floats lesser(floats a, floats b)
{
    return pick(a < b, a, b);
}

TK_INLINE floats greater(floats a, floats b)
{
    return pick(a > b, a, b);
}

TK_INLINE bool any(ints condition)
{
    return condition[0] | condition[1] | condition[2] | condition[3];
}

/* Lane i of to[j] is from[i × stride + j], for j up to 3. */
TK_INLINE void load_across(const float *from, size_t stride, floats to[4])
{
    for (size_t j = 0; j < 4; j++)
        to[j] = (floats){from[j], from[stride + j], from[2 * stride + j], from[3 * stride + j]};
}

#endif
