/* ggml's formats with 32 weights in a block, in plain C. `d` and `m` are fp16.
 *
 * Sixteen bytes of nibbles hold weight j in the low half of byte j, and j + 16 in the high. */
#include "quant/codec/block32.h"

#include "quant/codec/half.h"
#include "quant/search/grids.h"

const int8_t tk_iq4_values[16] = {TK_IQ4_VALUES};

static int nibble(const uint8_t *bytes, size_t j)
{
    return bytes[j % 16] >> 4 * (j / 16) & 15;
}

static void store_nibbles(const uint8_t *restrict q, uint8_t *restrict bytes)
{
    for (size_t j = 0; j < 16; j++)
        bytes[j] = (uint8_t)((q[j] & 15) | q[j + 16] << 4);
}

/* As roundf should. That of MinGW takes the float just under a half up to 1. */
static int round_away(float x)
{
    return (int)(x + copysignf(0x1.fffffep-2F, x));
}

/*     Q8_0   | d | 32 × i8 |      w = q × d */
static void decode_q8_0(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 34, weights += 32) {
        float d = tk_half_at(in);
        for (size_t j = 0; j < 32; j++)
            weights[j] = (float)(int8_t)in[2 + j] * d;
    }
}

static void encode_q8_0(const float *weights, size_t blocks, uint8_t *out)
{
    for (; blocks > 0; blocks--, out += 34, weights += 32) {
        float top = 0;
        for (size_t j = 0; j < 32; j++)
            top = fabsf(weights[j]) > top ? fabsf(weights[j]) : top;
        float d = top / 127, inverse = tk_inverse_scale(d);
        tk_store16(out, tk_half_from_float(d));
        for (size_t j = 0; j < 32; j++)
            out[2 + j] = (uint8_t)round_away(weights[j] * inverse);
    }
}

static void pack_q8_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 34, levels += 32) {
        tk_store16(out, scales[b]);
        memcpy(out + 2, levels, 32);
    }
}

/*     Q4_0   | d | nibbles |      w = (q - 8) × d */
static void decode_q4_0(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 18, weights += 32) {
        float d = tk_half_at(in);
        for (size_t j = 0; j < 32; j++)
            weights[j] = (float)(nibble(in + 2, j) - 8) * d;
    }
}

static void pack_q4_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 18, levels += 32) {
        tk_store16(out, scales[b]);
        for (size_t j = 0; j < 16; j++)
            out[2 + j] = (uint8_t)((levels[j] + 8) | (levels[j + 16] + 8) << 4);
    }
}

/* The first weight of the largest magnitude becomes level -8. */
static void encode_q4_0(const float *weights, size_t blocks, uint8_t *out)
{
    for (; blocks > 0; blocks--, out += 18, weights += 32) {
        float peak = 0;
        for (size_t j = 0; j < 32; j++)
            peak = fabsf(weights[j]) > fabsf(peak) ? weights[j] : peak;
        float d = peak / -8, inverse = tk_inverse_scale(d);
        int8_t levels[32];
        for (size_t j = 0; j < 32; j++) {
            int code = (int)(weights[j] * inverse + 8.5F);
            levels[j] = (int8_t)((code < 15 ? code : 15) - 8);
        }
        pack_q4_0(levels, &(uint16_t){tk_half_from_float(d)}, 1, out);
    }
}

/*     Q4_1   | d | m | nibbles |      w = q × d + m */
static void decode_q4_1(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 20, weights += 32) {
        float d = tk_half_at(in), m = tk_half_at(in + 2);
        for (size_t j = 0; j < 32; j++)
            weights[j] = (float)nibble(in + 4, j) * d + m;
    }
}

/* 32 fifth bits, then the nibbles. */
TK_INLINE void load_five_bits(const uint8_t *restrict bytes, uint8_t *restrict q)
{
    /* Copy a byte of fifth bits eight times, and keep bit n in copy n. Adding 0x7F then sets the
     * top bit of each copy that is not zero. */
    for (size_t i = 0; i < 4; i++) {
        uint64_t bits = bytes[i] * UINT64_C(0x0101010101010101) & 0x8040201008040201;
        uint64_t nibbles = tk_load64(bytes + 4 + 8 * (i % 2)) >> 4 * (i / 2) & 0x0F0F0F0F0F0F0F0F;
        tk_store64(q + 8 * i, ((bits + 0x7F7F7F7F7F7F7F7F) >> 3 & 0x1010101010101010) | nibbles);
    }
}

static void store_five_bits(const uint8_t *q, uint8_t *bytes)
{
    /* The product gathers the lowest bit of each of eight bytes in its top byte. */
    for (size_t i = 0; i < 4; i++)
        bytes[i] =
            (uint8_t)((tk_load64(q + 8 * i) >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56);
    store_nibbles(q, bytes + 4);
}

/*     Q5_0   | d | fifth bits | nibbles |      w = (q - 16) × d */
static void decode_q5_0(const uint8_t *in, size_t blocks, float *weights)
{
    for (uint8_t q[32]; blocks > 0; blocks--, in += 22, weights += 32) {
        float d = tk_half_at(in);
        load_five_bits(in + 2, q);
        for (size_t j = 0; j < 32; j++)
            weights[j] = (float)(q[j] - 16) * d;
    }
}

static void store_q5_0(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 22) {
        tk_store16(out, c->d[b]);
        store_five_bits(c->q + 32 * b, out + 2);
    }
}

/*     Q5_1   | d | m | fifth bits | nibbles |      w = q × d + m */
static void decode_q5_1(const uint8_t *in, size_t blocks, float *weights)
{
    for (uint8_t q[32]; blocks > 0; blocks--, in += 24, weights += 32) {
        float d = tk_half_at(in), m = tk_half_at(in + 2);
        load_five_bits(in + 4, q);
        for (size_t j = 0; j < 32; j++)
            weights[j] = (float)q[j] * d + m;
    }
}

/* The search subtracts its offset and Q5_1 adds it, so `m` changes sign. */
static void store_q5_1(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 24) {
        tk_store16(out, c->d[b]);
        tk_store16(out + 2, c->m[b] ^ TK_HALF_SIGN);
        store_five_bits(c->q + 32 * b, out + 4);
    }
}

/*     IQ4_NL | d | nibbles |      w = d × value[q] */
static void decode_iq4_nl(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 18, weights += 32) {
        float d = tk_half_at(in);
        for (size_t j = 0; j < 32; j++)
            weights[j] = d * (float)tk_iq4_values[nibble(in + 2, j)];
    }
}

/* This stores Q4_0 too, whose bytes are laid out in the same way. */
static void store_iq4_nl(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 18) {
        tk_store16(out, c->d[b]);
        store_nibbles(c->q + 32 * b, out + 2);
    }
}

void tk_codecs_add_block32(tk_codecs *codecs)
{
    codecs->decode[TK_Q8_0] = decode_q8_0;
    codecs->decode[TK_Q4_0] = decode_q4_0;
    codecs->decode[TK_Q4_1] = decode_q4_1;
    codecs->decode[TK_Q5_0] = decode_q5_0;
    codecs->decode[TK_Q5_1] = decode_q5_1;
    codecs->decode[TK_IQ4_NL] = decode_iq4_nl;
    codecs->encode[TK_Q8_0] = encode_q8_0;
    codecs->encode[TK_Q4_0] = encode_q4_0;
    codecs->pack[TK_Q8_0] = pack_q8_0;
    codecs->pack[TK_Q4_0] = pack_q4_0;
    codecs->store[TK_Q4_0] = store_iq4_nl;
    codecs->store[TK_Q5_0] = store_q5_0;
    codecs->store[TK_Q5_1] = store_q5_1;
    codecs->store[TK_IQ4_NL] = store_iq4_nl;
}
