/* The float types, Q8_0 and measures of floats, in NEON. */
#include "quant/arm/neon.h"
#include "quant/codec/block32.h"
#include "quant/codec/kernels.h"

static void decode_f16(const uint8_t *in, size_t count, float *weights)
{
    for (; count >= 4; count -= 4, in += 8, weights += 4)
        vst1q_f32(weights, widen_halves(load_halves(in)));
    for (size_t i = 0; i < count; i++)
        weights[i] = tk_half_to_float(tk_load16(in + 2 * i));
}

static void encode_f16(const float *weights, size_t count, uint8_t *out)
{
    for (; count >= 4; count -= 4, out += 8, weights += 4)
        vst1_u8(out, vreinterpret_u8_u16(narrow_to_halves(vld1q_f32(weights))));
    for (size_t i = 0; i < count; i++)
        tk_store16(out + 2 * i, tk_half_from_float(weights[i]));
}

static void decode_bf16(const uint8_t *in, size_t count, float *weights)
{
    for (; count >= 4; count -= 4, in += 8, weights += 4)
        vst1q_f32(weights, widen_bfloats(load_halves(in)));
    for (size_t i = 0; i < count; i++)
        weights[i] = tk_bfloat_to_float(tk_load16(in + 2 * i));
}

static void encode_bf16(const float *weights, size_t count, uint8_t *out)
{
    for (; count >= 4; count -= 4, out += 8, weights += 4) {
        uint32x4_t bits = vreinterpretq_u32_f32(vld1q_f32(weights));
        uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
        uint32x4_t rounded = vaddq_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7FFF)));
        uint32x4_t is_nan = vcgtq_u32(magnitude_bits(weights), vdupq_n_u32(TK_FLOAT_INFINITY));
        bits = vbslq_u32(is_nan, vorrq_u32(bits, vdupq_n_u32(1 << 22)), rounded);
        vst1_u8(out, vreinterpret_u8_u16(vshrn_n_u32(bits, 16)));
    }
    for (size_t i = 0; i < count; i++)
        tk_store16(out + 2 * i, tk_bfloat_from_float(weights[i]));
}

static void decode_q8_0(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 34, weights += 32)
        scale_levels((const int8_t *)in + 2, 32, tk_load16(in), weights);
}

/* The largest magnitude among a multiple of four floats, with NaN on top. */
static inline float largest(const float *weights, size_t count)
{
    uint32x4_t top = vdupq_n_u32(0);
    for (size_t j = 0; j < count; j += 4)
        top = vmaxq_u32(top, magnitude_bits(weights + j));
    return tk_float_from_bits(vmaxvq_u32(top));
}

static void encode_q8_0(const float *weights, size_t blocks, uint8_t *out)
{
    for (; blocks > 0; blocks--, out += 34, weights += 32) {
        float d = largest(weights, 32) / 127, inverse = tk_inverse_scale(d);
        tk_store16(out, vget_lane_u16(narrow_to_halves(vdupq_n_f32(d)), 0));
        for (size_t j = 0; j < 32; j += 16) {
            int32x4_t q[4];
            for (size_t i = 0; i < 4; i++)
                q[i] = vcvtaq_s32_f32(vmulq_n_f32(vld1q_f32(weights + j + 4 * i), inverse));
            vst1q_s8((int8_t *)out + 2 + j, narrow_to_bytes(q));
        }
    }
}

static bool all_finite(const float *weights, size_t count)
{
    bool finite = isfinite(largest(weights, count - count % 4));
    for (size_t i = count - count % 4; i < count; i++)
        finite = finite && isfinite(weights[i]);
    return finite;
}

/* A float's square is exact as a double, so fusing the addition changes no bit. */
static inline void add_squares(float64x2_t sums[2], float32x4_t values)
{
    float64x2_t low = vcvt_f64_f32(vget_low_f32(values)), high = vcvt_high_f64_f32(values);
    sums[0] = vfmaq_f64(sums[0], low, low);
    sums[1] = vfmaq_f64(sums[1], high, high);
}

static tk_loss distance(const float *weights, const float *approximation, size_t count)
{
    float64x2_t errors[TK_LANES / 2] = {0}, signals[TK_LANES / 2] = {0};
    for (; count >= TK_LANES; count -= TK_LANES) {
        for (size_t h = 0; h < TK_LANES / 2; h += 2, weights += 4, approximation += 4) {
            add_squares(errors + h, vsubq_f32(vld1q_f32(weights), vld1q_f32(approximation)));
            add_squares(signals + h, vld1q_f32(weights));
        }
    }
    double error[TK_LANES], signal[TK_LANES];
    memcpy(error, errors, sizeof error);
    memcpy(signal, signals, sizeof signal);
    return tk_distance_finish(weights, approximation, count, error, signal);
}

void tk_codecs_add_floats_neon(tk_codecs *codecs)
{
    codecs->decode[TK_F16] = decode_f16;
    codecs->decode[TK_BF16] = decode_bf16;
    codecs->decode[TK_Q8_0] = decode_q8_0;
    codecs->encode[TK_F16] = encode_f16;
    codecs->encode[TK_BF16] = encode_bf16;
    codecs->encode[TK_Q8_0] = encode_q8_0;
    codecs->all_finite = all_finite;
    codecs->distance = distance;
}
