/* Arithmetic between a group's floats and its levels, in NEON. */
#include "quant/arm/neon.h"
#include "quant/codec/kernels.h"

#include <math.h>

static void expand(const int8_t *levels, const uint16_t *scales, size_t group, size_t groups,
                   float *weights)
{
    for (size_t g = 0; g < groups; g++)
        scale_levels(levels + g * group, group, scales[g], weights + g * group);
}

static void tally(const int8_t *levels, size_t count, uint64_t counts[4])
{
    int16x8_t found[4] = {0}; /* a match is -1 */
    for (size_t j = 0; j < count; j += 16) {
        for (int code = 0; code < 4; code++) {
            uint8x16_t same = vceqq_s8(vld1q_s8(levels + j), vdupq_n_s8((int8_t)(code - 1)));
            found[code] = vpadalq_s8(found[code], vreinterpretq_s8_u8(same));
        }
    }
    for (int code = 0; code < 4; code++)
        counts[code] += (uint64_t)-vaddvq_s16(found[code]);
}

/* -1 where `below`, +1 where `above`, else 0. */
static inline int32x4_t signs_from(uint32x4_t below, uint32x4_t above)
{
    return vreinterpretq_s32_u32(vsubq_u32(below, above));
}

/* One pass: a group is ternary if its largest magnitude is also its smallest besides zero.
 * Subtracting 1 sends zero to the top of the unsigned order. */
static size_t take_ternary(const float *weights, size_t group, size_t groups, int8_t *levels,
                           uint16_t *scales, double *signal)
{
    for (size_t g = 0; g < groups; g++) {
        uint32x4_t high = vdupq_n_u32(0), low = vdupq_n_u32(UINT32_MAX);
        int8x16_t nonzero = vdupq_n_s8(0);
        for (size_t done = 0; done < group; done += 16, levels += 16) {
            int32x4_t signs[4];
            for (size_t i = 0; i < 4; i++, weights += 4) {
                high = vmaxq_u32(high, magnitude_bits(weights));
                low = vminq_u32(low, vsubq_u32(magnitude_bits(weights), vdupq_n_u32(1)));
                signs[i] =
                    signs_from(vcltzq_f32(vld1q_f32(weights)), vcgtzq_f32(vld1q_f32(weights)));
            }
            int8x16_t bytes = narrow_to_bytes(signs);
            nonzero = vmlaq_s8(nonzero, bytes, bytes);
            vst1q_s8(levels, bytes);
        }
        float top = tk_float_from_bits(vmaxvq_u32(high));
        uint16x4_t halves = narrow_to_halves(vdupq_n_f32(top));
        scales[g] = vget_lane_u16(halves, 0);
        if (vminvq_u32(low) != tk_float_bits(top) - 1 || !tk_half_is_finite(scales[g]) ||
            vgetq_lane_f32(widen_halves(halves), 0) != top)
            return g;
        *signal += (double)top * top * vaddlvq_s8(nonzero);
    }
    return groups;
}

static float peak(const float *weights, size_t count)
{
    float32x4_t high = vdupq_n_f32(0), low = high;
    for (size_t j = 0; j < count; j += 4) {
        high = vmaxq_f32(high, vld1q_f32(weights + j));
        low = vminq_f32(low, vld1q_f32(weights + j));
    }
    float up = vmaxvq_f32(high), down = vminvq_f32(low);
    return up >= -down ? up : down;
}

static tk_moments assign(const float *weights, size_t count, float inverse, int top, int8_t *levels)
{
    const float32x4_t to_two = vdupq_n_f32(top == 2 ? 1.5F : NAN);
    float32x4_t sums[3][TK_LANES / 4] = {0};
    for (size_t j = 0; j < count; j += 16) {
        int32x4_t l[4];
        for (size_t i = 0; i < 4; i++) {
            float32x4_t t = vmulq_n_f32(vld1q_f32(weights + j + 4 * i), inverse);
            l[i] = signs_from(vcleq_f32(t, vdupq_n_f32(-0.5F)),
                              vaddq_u32(vcgeq_f32(t, vdupq_n_f32(0.5F)), vcgeq_f32(t, to_two)));
            float32x4_t level = vcvtq_f32_s32(l[i]);
            sums[0][i % 2] = vaddq_f32(sums[0][i % 2], vmulq_f32(t, level));
            sums[1][i % 2] = vaddq_f32(sums[1][i % 2], vmulq_f32(level, level));
            sums[2][i % 2] = vaddq_f32(sums[2][i % 2], vmulq_f32(t, t));
        }
        vst1q_s8(levels + j, narrow_to_bytes(l));
    }
    float lanes[3][TK_LANES];
    memcpy(lanes, sums, sizeof lanes);
    return tk_moments_from_lanes(lanes[0], lanes[1], lanes[2]);
}

void tk_codecs_add_groups_neon(tk_codecs *codecs)
{
    codecs->expand = expand;
    codecs->tally = tally;
    codecs->take_ternary = take_ternary;
    codecs->peak = peak;
    codecs->assign = assign;
}
