/* Portable vectors of four floats, for the base instruction set. quant/x86/lanes_*.h have the same
 * interface with eight and sixteen lanes, so a kernel is written once, in a header, and included
 * after each. KERNEL is the target attribute that its functions need.
 *
 * Every operation but multiply_add rounds as IEEE 754 says. So code that avoids that one, and keeps
 * its lanes independent, gives the same bits at any width. */
#ifndef TK_QUANT_SIMD_LANES_H
#define TK_QUANT_SIMD_LANES_H

#include "core/compute/cpu.h"

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifndef KERNEL
#define KERNEL
#endif
enum { LANES = 4 };
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES))); /* a comparison gives -1 or 0 */

TK_INLINE floats splat(float x)
{
    return (floats){x, x, x, x};
}

/* Selects `yes` in the lanes where a comparison holds, and `no` in the others. */
TK_INLINE floats pick(ints condition, floats yes, floats no)
{
    return (floats)((condition & (ints)yes) | (~condition & (ints)no));
}

/* a × b + c, rounded once where that is faster. */
TK_INLINE floats multiply_add(floats a, floats b, floats c)
{
#if defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* Minimum and maximum as x86 defines them: `b` if either is NaN. */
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

/* A transposing load: lane i of to[j] is from[i × stride + j], for j from 0 to 3. */
TK_INLINE void load_across(const float *from, size_t stride, floats to[4])
{
    for (size_t j = 0; j < 4; j++)
        to[j] = (floats){from[j], from[stride + j], from[2 * stride + j], from[3 * stride + j]};
}

#endif
