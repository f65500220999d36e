/* ggml's formats with 256 weights in a block, in plain C that compilers vectorize.
 *
 * A block (ggml's super-block) has an fp16 factor `d`, and perhaps `m` (dmin). Each slice
 * (sub-block) of 16 or 32 weights has a small integer scale `s`, and perhaps an offset `o` (min).
 * Decoding multiplies in ggml's order, to give its bits. The store functions pack what the search
 * in quant/search/ has chosen. */
#include "quant/codec/block256.h"

#include "quant/codec/block32.h"
#include "quant/codec/half.h"
#include "quant/search/grids.h"

TK_INLINE void read_field(field f, const uint8_t *restrict block, size_t count,
                          uint8_t *restrict values)
{
    for (const uint8_t *bytes = block + f.at, *end = values + count; values < end; bytes += f.run)
#pragma GCC unroll 8
        for (size_t bit = 0; bit < 8; bit += f.bits, values += f.run)
#pragma GCC unroll 1
            for (size_t j = 0; j < f.run; j++)
                /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult): the low field has set it */
                values[j] = (uint8_t)((f.shift ? values[j] : 0) |
                                      (bytes[j] >> bit & ((1 << f.bits) - 1)) << f.shift);
}

TK_INLINE void write_field(field f, const uint8_t *restrict values, size_t count,
                           uint8_t *restrict block)
{
    uint8_t *bytes = block + f.at;
    size_t planes = 8 / f.bits;
    for (size_t at = 0; at < count; at += planes * f.run, bytes += f.run) {
#pragma GCC unroll 1
        for (size_t j = 0; j < f.run; j++) {
            uint8_t byte = 0;
#pragma GCC unroll 8
            for (size_t plane = 0; plane < planes; plane++)
                byte |= (uint8_t)((values[at + plane * f.run + j] >> f.shift & ((1 << f.bits) - 1))
                                  << plane * f.bits);
            bytes[j] = byte;
        }
    }
}

TK_INLINE void read_numbers(numbers n, const uint8_t *block, size_t count, uint8_t *values)
{
    read_field(n.low, block, count, values);
    if (n.high.bits)
        read_field(n.high, block, count, values);
}

TK_INLINE void write_numbers(numbers n, const uint8_t *values, size_t count, uint8_t *block)
{
    write_field(n.low, values, count, block);
    if (n.high.bits)
        write_field(n.high, values, count, block);
}

/* Q3_K and IQ4_XS store s + 32. */
TK_INLINE void write_biased(numbers n, const int8_t *s, size_t count, uint8_t *block)
{
    uint8_t biased[TK_MOST_SLICES];
    for (size_t i = 0; i < count; i++)
        biased[i] = (uint8_t)(s[i] + 32);
    write_numbers(n, biased, count, block);
}

/* A slice's weights: scale × (q - zero) - offset. */
TK_INLINE void expand(const uint8_t *restrict q, size_t count, float scale, int zero, float offset,
                      float *restrict weights)
{
#pragma GCC unroll 1
    for (size_t j = 0; j < count; j++)
        weights[j] = scale * (float)(q[j] - zero) - offset;
}

/*     Q2_K   | 16 × (s, o) nibbles | 2-bit q | d | m |      w = d·s × q - m·o */
static void decode_q2_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (uint8_t q[256]; blocks > 0; blocks--, in += 84, weights += 256) {
        float d = tk_half_at(in + 80), m = tk_half_at(in + 82);
        read_numbers(q2_k, in, 256, q);
        for (size_t i = 0; i < 16; i++)
            expand(q + 16 * i, 16, d * (float)(in[i] & 15), 0, m * (float)(in[i] >> 4),
                   weights + 16 * i);
    }
}

static void store_q2_k(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 84) {
        for (size_t i = 0; i < 16; i++)
            out[i] = (uint8_t)(c->s[16 * b + i] | c->o[16 * b + i] << 4);
        write_numbers(q2_k, c->q + 256 * b, 256, out);
        tk_store16(out + 80, c->d[b]);
        tk_store16(out + 82, c->m[b]);
    }
}

/*     Q3_K   | third bits | 2-bit q | 16 × 6-bit s | d |      w = d·(s - 32) × (q - 4) */
static void decode_q3_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (uint8_t q[256], s[16]; blocks > 0; blocks--, in += 110, weights += 256) {
        float d = tk_half_at(in + 108);
        read_numbers(q3_k, in, 256, q);
        read_numbers(q3_k_s, in, 16, s);
        for (size_t i = 0; i < 16; i++)
            expand(q + 16 * i, 16, d * (float)(s[i] - 32), 4, 0, weights + 16 * i);
    }
}

static void store_q3_k(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 110) {
        write_numbers(q3_k, c->q + 256 * b, 256, out);
        write_biased(q3_k_s, c->s + 16 * b, 16, out);
        tk_store16(out + 108, c->d[b]);
    }
}

/*     Q4_K   | d | m | 8 × (s, o) | 4-bit q |                  w = d·s × q - m·o
 *     Q5_K   | d | m | 8 × (s, o) | fifth bits | 4-bit q |
 *
 * The 6-bit scales (which = 0) and offsets (which = 1) take 12 bytes. The first four of each fill
 * bytes 0-7; the others use those bytes' top bits, and bytes 8-11. */
static float six_bits(const uint8_t *bytes, size_t which, size_t slice)
{
    int first = bytes[4 * which + slice % 4];
    if (slice < 4)
        return (float)(first & 63);
    return (float)((first >> 6) << 4 | (bytes[4 + slice] >> 4 * which & 15));
}

TK_INLINE void decode_with_offsets(numbers layout, const uint8_t *in, float *weights)
{
    float d = tk_half_at(in), m = tk_half_at(in + 2);
    uint8_t q[256];
    read_numbers(layout, in, 256, q);
    for (size_t i = 0; i < 8; i++)
        expand(q + 32 * i, 32, d * six_bits(in + 4, 0, i), 0, m * six_bits(in + 4, 1, i),
               weights + 32 * i);
}

TK_INLINE void store_with_offsets(numbers layout, const tk_codes *c, size_t b, uint8_t *out)
{
    const int8_t *s = c->s + 8 * b, *o = c->o + 8 * b;
    tk_store16(out, c->d[b]);
    tk_store16(out + 2, c->m[b]);
    for (size_t i = 0; i < 4; i++) {
        out[4 + i] = (uint8_t)(s[i] | (s[4 + i] >> 4) << 6);
        out[8 + i] = (uint8_t)(o[i] | (o[4 + i] >> 4) << 6);
        out[12 + i] = (uint8_t)((s[4 + i] & 15) | (o[4 + i] & 15) << 4);
    }
    write_numbers(layout, c->q + 256 * b, 256, out);
}

static void decode_q4_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 144, weights += 256)
        decode_with_offsets(q4_k, in, weights);
}

static void store_q4_k(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 144)
        store_with_offsets(q4_k, c, b, out);
}

static void decode_q5_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 176, weights += 256)
        decode_with_offsets(q5_k, in, weights);
}

static void store_q5_k(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 176)
        store_with_offsets(q5_k, c, b, out);
}

/*     Q6_K   | 4-bit q | its top 2 bits | 16 × i8 s | d |      w = d·s × (q - 32) */
static void decode_q6_k(const uint8_t *in, size_t blocks, float *weights)
{
    for (uint8_t q[256]; blocks > 0; blocks--, in += 210, weights += 256) {
        float d = tk_half_at(in + 208);
        read_numbers(q6_k, in, 256, q);
        for (size_t i = 0; i < 16; i++)
            expand(q + 16 * i, 16, d * (float)(int8_t)in[192 + i], 32, 0, weights + 16 * i);
    }
}

static void store_q6_k(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 210) {
        write_numbers(q6_k, c->q + 256 * b, 256, out);
        memcpy(out + 192, c->s + 16 * b, 16);
        tk_store16(out + 208, c->d[b]);
    }
}

/*     IQ4_XS | d | top 2 bits of s | 8 × 4-bit s | 4-bit q |      w = d·(s - 32) × value[q] */
static void decode_iq4_xs(const uint8_t *in, size_t blocks, float *weights)
{
    for (uint8_t q[256], s[8]; blocks > 0; blocks--, in += 136, weights += 256) {
        float d = tk_half_at(in);
        read_numbers(iq4_xs, in, 256, q);
        read_numbers(iq4_xs_s, in, 8, s);
        for (size_t i = 0; i < 8; i++) {
            float scale = d * (float)(s[i] - 32);
            for (size_t j = 32 * i; j < 32 * i + 32; j++)
                weights[j] = scale * (float)tk_iq4_values[q[j]];
        }
    }
}

static void store_iq4_xs(const tk_codes *c, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 136) {
        tk_store16(out, c->d[b]);
        write_biased(iq4_xs_s, c->s + 8 * b, 8, out);
        write_numbers(iq4_xs, c->q + 256 * b, 256, out);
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
    codecs->store[TK_Q2_K] = store_q2_k;
    codecs->store[TK_Q3_K] = store_q3_k;
    codecs->store[TK_Q4_K] = store_q4_k;
    codecs->store[TK_Q5_K] = store_q5_k;
    codecs->store[TK_Q6_K] = store_q6_k;
    codecs->store[TK_IQ4_XS] = store_iq4_xs;
}
