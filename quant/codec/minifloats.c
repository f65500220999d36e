/* Decoders of the types made of floats with 8 and 4 bits: E4M3 and E2M1. */
#include "quant/codec/kernels.h"

#include "quant/codec/block32.h"
#include "quant/codec/half.h"

#include <math.h>

static const float doubled_e2m1[16] = {TK_FP4_VALUES};

/* Without its sign, and with no NaN. Subnormal floats are slow, so this makes none. */
static inline float magnitude_of_e4m3(unsigned byte)
{
    unsigned bits = byte & 0x7F;
    return bits < 8 ? (float)bits * 0x1p-9F : tk_float_from_bits((bits << 20) + (120U << 23));
}

static void decode_e4m3(const uint8_t *restrict in, size_t count, float *restrict weights)
{
    for (size_t i = 0; i < count; i++) {
        float magnitude = magnitude_of_e4m3(in[i]);
        weights[i] = (in[i] & 0x7F) == 0x7F ? NAN : in[i] & 0x80 ? -magnitude : magnitude;
    }
}

/* `count` bytes have the first weights in their low halves, and as many more in the high. */
static inline void put_e2m1(const uint8_t *bytes, size_t count, float scale, float *weights)
{
    for (size_t j = 0; j < count; j++) {
        weights[j] = doubled_e2m1[bytes[j] & 15] * scale;
        weights[j + count] = doubled_e2m1[bytes[j] >> 4] * scale;
    }
}

/*     MXFP4  | e | 32 codes |      w = 2^(e - 127) × code */
static void decode_mxfp4(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 17, weights += 32)
        put_e2m1(in + 1, 16, ldexpf(1, in[0] - 128), weights);
}

/*     NVFP4  | 4 scales | 4 × 16 codes |      ggml ignores a scale's sign, and takes 0x7F for 0 */
static void decode_nvfp4(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 36)
        for (size_t run = 0; run < 4; run++, weights += 16)
            put_e2m1(in + 4 + 8 * run, 8, in[run] == 0x7F ? 0 : magnitude_of_e4m3(in[run]) / 2,
                     weights);
}

void tk_codecs_add_minifloats(tk_codecs *codecs)
{
    codecs->decode[TK_F8_E4M3] = decode_e4m3;
    codecs->decode[TK_MXFP4] = decode_mxfp4;
    codecs->decode[TK_NVFP4] = decode_nvfp4;
}
