/* Helpers that the NEON files share. */
#ifndef TK_QUANT_ARM_NEON_H
#define TK_QUANT_ARM_NEON_H

#include "quant/codec/half.h"
#include "quant/matmul/products.h"

#include <arm_neon.h>

/* Four fp16 numbers, or four bfloat16, at any alignment. */
static inline uint16x4_t load_halves(const uint8_t *from)
{
    return vreinterpret_u16_u8(vld1_u8(from));
}

static inline float32x4_t widen_halves(uint16x4_t halves)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(halves));
}

static inline float32x4_t widen_bfloats(uint16x4_t bfloats)
{
    return vreinterpretq_f32_u32(vshll_n_u16(bfloats, 16));
}

static inline uint16x4_t narrow_to_halves(float32x4_t values)
{
    return vreinterpret_u16_f16(vcvt_f16_f32(values));
}

/* The bits of four magnitudes. As integers they order like the floats, with NaN on top. */
static inline uint32x4_t magnitude_bits(const float *from)
{
    return vreinterpretq_u32_f32(vabsq_f32(vld1q_f32(from)));
}

/* 16 small signed integers, to bytes in order. */
static inline int8x16_t narrow_to_bytes(const int32x4_t v[4])
{
    int16x8_t low = vuzp1q_s16(vreinterpretq_s16_s32(v[0]), vreinterpretq_s16_s32(v[1]));
    int16x8_t high = vuzp1q_s16(vreinterpretq_s16_s32(v[2]), vreinterpretq_s16_s32(v[3]));
    return vuzp1q_s8(vreinterpretq_s8_s16(low), vreinterpretq_s8_s16(high));
}

/* weight = level × scale, for a multiple of eight. */
static inline void scale_levels(const int8_t *levels, size_t count, uint16_t scale, float *weights)
{
    float32x4_t scales = widen_halves(vdup_n_u16(scale));
    for (size_t j = 0; j < count; j += 8) {
        int16x8_t wide = vmovl_s8(vld1_s8(levels + j));
        vst1q_f32(weights + j, vmulq_f32(vcvtq_f32_s32(vmovl_s16(vget_low_s16(wide))), scales));
        vst1q_f32(weights + j + 4, vmulq_f32(vcvtq_f32_s32(vmovl_high_s16(wide)), scales));
    }
}

/* The two-bit code n of each byte. */
static inline uint8x16_t take_codes(uint8x16_t bytes, size_t n)
{
    return vandq_u8(vshlq_u8(bytes, vdupq_n_s8((int8_t)(-2 * (int)n))), vdupq_n_u8(3));
}

/* The leading base-3 digit of each byte × its power of 3, modulo 256. That digit is 3 × byte >> 8;
 * the halving add gives ¾ × byte without overflow, which leaves a shift by 6. */
static inline uint8x16_t take_digits(uint8x16_t bytes, uint8x16_t powers)
{
    bytes = vmulq_u8(bytes, powers);
    return vshrq_n_u8(vhaddq_u8(bytes, vshrq_n_u8(bytes, 1)), 6);
}

/* Turns four rows' sums of code × value into those of level × value. */
TK_INLINE int32x4_t add_bias(tk_format format, int32x4_t sums, const tk_q8_block *x)
{
    return tk_format_about(format).zero ? vaddq_s32(sums, vdupq_n_s32(tk_whole_bias(x))) : sums;
}

/* Adds four rows' integer sums for one span to their totals. */
TK_INLINE float32x4_t add_span(float32x4_t totals, int32x4_t sums, float32x4_t scales,
                               const tk_q8_block *x)
{
    return vfmaq_f32(totals, vcvtq_f32_s32(sums), vmulq_n_f32(scales, x->scale));
}

/* What GEMM keeps for one band and one column. */
typedef struct band_totals {
    float32x4_t totals[2];
    int32x4_t wholes[2]; /* of the span so far */
} band_totals;

/* Takes the sums of code × value for block `b` of half a band. */
TK_INLINE void add_unpacked_block(tk_format format, band_totals *to, size_t half, int32x4_t sums,
                                  const tk_unpacked_band *unpacked, size_t b, const tk_q8_block *x)
{
    tk_format_info info = tk_format_about(format);
    size_t row = 4 * half;
    float32x4_t *totals = &to->totals[half];
    if (info.has_offsets)
        *totals = vfmaq_n_f32(*totals, vld1q_f32(unpacked->offsets[b] + row), x->minus_sum);
    sums = add_bias(format, sums, x);
    if (info.span > 1) {
        int16x8_t twice = vld1q_s16((const int16_t *)&unpacked->multiples[b] + 2 * row);
        sums = vmlaq_s32(to->wholes[half], sums, vshrq_n_s32(vreinterpretq_s32_s16(twice), 16));
        to->wholes[half] = (b + 1) % info.span ? sums : vdupq_n_s32(0);
    }
    if ((b + 1) % info.span == 0)
        *totals = add_span(*totals, sums,
                           vld1q_f32(tk_span_scales(unpacked, format, b + 1 - info.span) + row), x);
}

#endif
