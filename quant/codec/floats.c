/* The float types, and measures of arrays of floats, in plain C. */
#include "quant/codec/kernels.h"

#include "quant/codec/half.h"

static void decode_f32(const uint8_t *in, size_t count, float *weights)
{
    memcpy(weights, in, count * sizeof *weights);
}

static void encode_f32(const float *weights, size_t count, uint8_t *out)
{
    memcpy(out, weights, count * sizeof *weights);
}

static void decode_f16(const uint8_t *in, size_t count, float *weights)
{
    for (size_t i = 0; i < count; i++)
        weights[i] = tk_half_to_float(tk_load16(in + 2 * i));
}

static void encode_f16(const float *weights, size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i++)
        tk_store16(out + 2 * i, tk_half_from_float(weights[i]));
}

static void decode_bf16(const uint8_t *in, size_t count, float *weights)
{
    for (size_t i = 0; i < count; i++)
        weights[i] = tk_bfloat_to_float(tk_load16(in + 2 * i));
}

static void encode_bf16(const float *weights, size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i++)
        tk_store16(out + 2 * i, tk_bfloat_from_float(weights[i]));
}

static bool all_finite(const float *weights, size_t count)
{
    unsigned bad = 0;
    for (size_t i = 0; i < count; i++)
        bad |= (tk_float_bits(weights[i]) & TK_FLOAT_INFINITY) == TK_FLOAT_INFINITY;
    return !bad;
}

/* Doubles, because the square of a float may overflow or vanish as a float. */
tk_loss tk_distance_finish(const float *weights, const float *approximation, size_t count,
                           double error[TK_LANES], double signal[TK_LANES])
{
    for (size_t i = 0; i < count; i++) {
        double difference = weights[i] - approximation[i], weight = weights[i];
        error[i % TK_LANES] += difference * difference;
        signal[i % TK_LANES] += weight * weight;
    }
    tk_loss loss = {0};
    for (size_t lane = 0; lane < TK_LANES; lane++) {
        loss.error += error[lane];
        loss.signal += signal[lane];
    }
    return loss;
}

static tk_loss distance(const float *weights, const float *approximation, size_t count)
{
    double error[TK_LANES] = {0}, signal[TK_LANES] = {0};
    return tk_distance_finish(weights, approximation, count, error, signal);
}

void tk_codecs_add_floats(tk_codecs *codecs)
{
    codecs->decode[TK_F32] = decode_f32;
    codecs->decode[TK_F16] = decode_f16;
    codecs->decode[TK_BF16] = decode_bf16;
    codecs->encode[TK_F32] = encode_f32;
    codecs->encode[TK_F16] = encode_f16;
    codecs->encode[TK_BF16] = encode_bf16;
    codecs->all_finite = all_finite;
    codecs->distance = distance;
}
