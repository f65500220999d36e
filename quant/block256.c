/* Decoders for ggml's formats with 256 weights in a block, in plain C.
 *
 * Each has fp16 factors `d` (and `m`) for the block, and a small integer scale `s` (and offset
 * `o`) for each slice of 16 or 32 weights. The order of the multiplications is ggml's. */
#include "quant/block32.h"
#include "quant/half.h"
#include "quant/kernels.h"

/* Field j of a bit array that is cut into planes: `run` bytes hold their lowest `bits` bits for
 * `run` fields, their next bits for the next `run`, and so on; then come the next bytes. */
static inline int field(const uint8_t *bytes, size_t bits, size_t run, size_t j)
{
    size_t planes = 8 / bits;
    return bytes[j / (run * planes) * run + j % run] >> bits * (j / run % planes) &
           ((1 << bits) - 1);
}

/*     Q2_K   | 16 × (s, o) nibbles | 2-bit q | d | m |      w = d·s × q - m·o */
static void decode_q2_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 84, weights += 256) {
        float d = tk_half_at(in + 80), m = tk_half_at(in + 82);
        for (size_t slice = 0; slice < 16; slice++) {
            float scale = d * (float)(in[slice] & 15), offset = m * (float)(in[slice] >> 4);
            for (size_t j = 16 * slice; j < 16 * slice + 16; j++)
                weights[j] = scale * (float)field(in + 16, 2, 32, j) - offset;
        }
    }
}

/*     Q3_K   | third bits | 2-bit q | 16 × 6-bit s | d |      w = d·(s - 32) × (q - 4) */
static void decode_q3_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 110, weights += 256) {
        float d = tk_half_at(in + 108);
        for (size_t slice = 0; slice < 16; slice++) {
            int s = field(in + 96, 4, 8, slice) | field(in + 104, 2, 4, slice) << 4;
            float scale = d * (float)(s - 32);
            for (size_t j = 16 * slice; j < 16 * slice + 16; j++)
                weights[j] =
                    scale * (float)((field(in + 32, 2, 32, j) | field(in, 1, 32, j) << 2) - 4);
        }
    }
}

/* Q4_K and Q5_K keep eight 6-bit scales (which = 0) and offsets (which = 1) in 12 bytes. The
 * first four of each fill bytes 0-7; the others use those bytes' top bits, and bytes 8-11. */
static float six_bits(const uint8_t *bytes, size_t which, size_t slice)
{
    int first = bytes[4 * which + slice % 4];
    if (slice < 4)
        return (float)(first & 63);
    return (float)((first >> 6) << 4 | (bytes[4 + slice] >> 4 * which & 15));
}

/*     Q4_K   | d | m | 8 × (s, o) | 4-bit q |                  w = d·s × q - m·o
 *     Q5_K   | d | m | 8 × (s, o) | fifth bits | 4-bit q |                       */
static inline void decode_with_offsets(const uint8_t *in, bool fifth_bits, float *weights)
{
    float d = tk_half_at(in), m = tk_half_at(in + 2);
    const uint8_t *nibbles = in + (fifth_bits ? 48 : 16);
    for (size_t slice = 0; slice < 8; slice++) {
        float scale = d * six_bits(in + 4, 0, slice), offset = m * six_bits(in + 4, 1, slice);
        for (size_t j = 32 * slice; j < 32 * slice + 32; j++) {
            int q = field(nibbles, 4, 32, j) | (fifth_bits ? field(in + 16, 1, 32, j) << 4 : 0);
            weights[j] = scale * (float)q - offset;
        }
    }
}

static void decode_q4_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 144, weights += 256)
        decode_with_offsets(in, false, weights);
}

static void decode_q5_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 176, weights += 256)
        decode_with_offsets(in, true, weights);
}

/*     Q6_K   | 4-bit q | its top 2 bits | 16 × i8 s | d |      w = d·s × (q - 32) */
static void decode_q6_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 210, weights += 256) {
        float d = tk_half_at(in + 208);
        for (size_t slice = 0; slice < 16; slice++) {
            float scale = d * (float)(int8_t)in[192 + slice];
            for (size_t j = 16 * slice; j < 16 * slice + 16; j++)
                weights[j] =
                    scale * (float)((field(in, 4, 64, j) | field(in + 128, 2, 32, j) << 4) - 32);
        }
    }
}

/*     IQ4_XS | d | top 2 bits of s | 8 × 4-bit s | 4-bit q |      w = d·(s - 32) × value[q] */
static void decode_iq4_xs(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 136, weights += 256) {
        float d = tk_half_at(in);
        for (size_t slice = 0; slice < 8; slice++) {
            int s = field(in + 4, 4, 1, slice) | field(in + 2, 2, 1, slice) << 4;
            float scale = d * (float)(s - 32);
            for (size_t j = 32 * slice; j < 32 * slice + 32; j++)
                weights[j] = scale * (float)tk_iq4_values[field(in + 8, 4, 16, j)];
        }
    }
}

void tk_codecs_add_block256(tk_codecs *codecs)
{
    codecs->decode[TK_Q2_K] = decode_q2_k;
    codecs->decode[TK_Q3_K] = decode_q3_k;
    codecs->decode[TK_Q4_K] = decode_q4_k;
    codecs->decode[TK_Q5_K] = decode_q5_k;
    codecs->decode[TK_Q6_K] = decode_q6_k;
    codecs->decode[TK_IQ4_XS] = decode_iq4_xs;
}
