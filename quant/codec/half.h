/* IEEE half precision and bfloat16, in plain C. Narrowing rounds to nearest, ties to even, and a
 * NaN comes out quiet, exactly as the vector instructions do it. */
#ifndef TK_QUANT_CODEC_HALF_H
#define TK_QUANT_CODEC_HALF_H

#include "core/bytes.h"

enum { TK_HALF_SIGN = 0x8000, TK_HALF_MAGNITUDE = 0x7FFF, TK_HALF_INFINITY = 0x7C00 };
#define TK_FLOAT_MAGNITUDE 0x7FFFFFFFU
#define TK_FLOAT_INFINITY 0x7F800000U

static inline uint32_t tk_float_bits(float value)
{
    return tk_load32(&value);
}

static inline float tk_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline bool tk_half_is_finite(uint16_t half)
{
    return (half & TK_HALF_INFINITY) != TK_HALF_INFINITY;
}

static inline float tk_half_to_float(uint16_t half)
{
    uint32_t magnitude = half & TK_HALF_MAGNITUDE, bits;
    if (magnitude < 0x400) /* subnormal: a count of 2^-24 */
        bits = tk_float_bits((float)magnitude * 0x1p-24F);
    else if (magnitude < TK_HALF_INFINITY)
        bits = (magnitude << 13) + ((127U - 15) << 23);
    else
        bits = TK_FLOAT_INFINITY | magnitude << 13 | (magnitude > TK_HALF_INFINITY ? 1U << 22 : 0);
    return tk_float_from_bits((uint32_t)(half & TK_HALF_SIGN) << 16 | bits);
}

static inline float tk_half_at(const void *bytes)
{
    return tk_half_to_float(tk_load16(bytes));
}

static inline uint16_t tk_half_from_float(float value)
{
    uint32_t bits = tk_float_bits(value) & TK_FLOAT_MAGNITUDE, half;
    if (bits > TK_FLOAT_INFINITY)
        half = TK_HALF_INFINITY | 0x200 | (bits >> 13 & 0x3FF);
    else if (bits >= tk_float_bits(65520))
        half = TK_HALF_INFINITY;
    else if (bits < tk_float_bits(0x1p-14F)) /* subnormal: adding 0.5 rounds to 2^-24 */
        half = tk_float_bits(tk_float_from_bits(bits) + 0.5F) - tk_float_bits(0.5F);
    else
        half = (bits - ((127U - 15) << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    return (uint16_t)((tk_float_bits(value) >> 16 & TK_HALF_SIGN) | half);
}

static inline float tk_bfloat_to_float(uint16_t bfloat)
{
    return tk_float_from_bits((uint32_t)bfloat << 16);
}

static inline uint16_t tk_bfloat_from_float(float value)
{
    uint32_t bits = tk_float_bits(value);
    if ((bits & TK_FLOAT_MAGNITUDE) > TK_FLOAT_INFINITY)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

#endif
