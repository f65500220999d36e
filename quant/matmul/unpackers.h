/* Unpacks ggml's types of 2 to 6 bits for the integer kernels, in vectors of any width.
 *
 * A lane is a row, here as in the kernels. A block of each row is first transposed, so that a
 * vector has the same "word", four stored bytes, of every row. Any field of a block is then one
 * shift and one mask away, for all the rows at once: four codes, which are a quad, or a scale.
 * quant/codec/block32.c and block256.c draw the blocks.
 *
 * Include it after a version of lanes.h. The including file supplies the type `words`, and:
 *
 *     load_words(from, row_size, to)   16 bytes of each row, so that to[i] has word i of every row
 *     half_in(w)                       the fp16 number in the low half of each word
 *     look_up(table, w)                each byte, which is under 16, replaced by its entry */
#include "quant/codec/block256.h"
#include "quant/codec/block32.h"
#include "quant/matmul/products.h"
#include "quant/simd/vectors.h"

#define EACH_BYTE 0x01010101U

enum { MOST_WORDS = 52 };

/* One block of LANES rows, and where its first quad, scale and offset go. */
typedef struct block {
    const uint8_t *data;
    size_t row_size;
    int8_t *quads;
    float *scales, *offsets;
} block;

KERNEL TK_INLINE void put_quad(block b, size_t quad, words codes)
{
    memcpy(b.quads + quad * 4 * TK_BAND, &codes, sizeof codes);
}

KERNEL TK_INLINE void put_scale(block b, size_t slice, floats scale)
{
    store(b.scales + slice * TK_BAND, scale);
}

/* A slice of 32 weights is two in a format of 16. */
KERNEL TK_INLINE void put_with_offset(block b, size_t slice, size_t copies, floats scale,
                                      floats offset)
{
    for (size_t i = slice * copies; i < (slice + 1) * copies; i++) {
        put_scale(b, i, scale);
        store(b.offsets + i * TK_BAND, offset);
    }
}

/* `count` bits of each byte, from bit `first`. */
KERNEL TK_INLINE words bits_of(words w, size_t first, size_t count)
{
    return w >> first & ((1U << count) - 1) * EACH_BYTE;
}

KERNEL TK_INLINE floats as_floats(ints whole)
{
    return __builtin_convertvector(whole, floats);
}

KERNEL TK_INLINE floats signed_byte(words w, size_t index)
{
    return as_floats((ints)(w << (24 - 8 * index)) >> 24);
}

/* The word at any byte. The load starts or ends with it, so as to stay inside the block. */
KERNEL TK_INLINE words word_at(block b, size_t at)
{
    words four[4];
    load_words(b.data + (at < 12 ? at : at - 12), b.row_size, four);
    return four[at < 12 ? 0 : 3];
}

/* The eight quads of a block of 32, whose nibbles start at byte `at`. */
KERNEL TK_INLINE void load_nibbles(block b, size_t at, words quads[8])
{
    load_words(b.data + at, b.row_size, quads);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        quads[4 + i] = bits_of(quads[i], 4, 4);
        quads[i] = bits_of(quads[i], 0, 4);
    }
}

KERNEL TK_INLINE void put_nibbles(block b, size_t at, const int8_t *table, uint32_t added)
{
    words quads[8];
    load_nibbles(b, at, quads);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        put_quad(b, i, table ? look_up(table, quads[i]) : quads[i] + added * EACH_BYTE);
}

/* The product moves each of four bits to bit 4 of a byte of its own. */
KERNEL TK_INLINE void put_five_bits(block b, size_t at)
{
    words quads[8], fifth = word_at(b, at);
    load_nibbles(b, at + 4, quads);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        put_quad(b, i, quads[i] | ((fifth >> 4 * i & 15) * 0x02040810 & 16 * EACH_BYTE));
}

KERNEL TK_INLINE void unpack_q4_0(block b)
{
    put_nibbles(b, 2, NULL, 8);
    put_scale(b, 0, half_in(word_at(b, 0)));
}

KERNEL TK_INLINE void unpack_q4_1(block b)
{
    words both = word_at(b, 0);
    put_nibbles(b, 4, NULL, 0);
    put_with_offset(b, 0, 1, half_in(both), -half_in(both >> 16));
}

KERNEL TK_INLINE void unpack_q5_0(block b)
{
    put_five_bits(b, 2);
    put_scale(b, 0, half_in(word_at(b, 0)));
}

KERNEL TK_INLINE void unpack_q5_1(block b)
{
    words both = word_at(b, 0);
    put_five_bits(b, 4);
    put_with_offset(b, 0, 2, half_in(both), -half_in(both >> 16));
}

KERNEL TK_INLINE void unpack_iq4_nl(block b)
{
    put_nibbles(b, 2, tk_iq4_values, 0);
    put_scale(b, 0, half_in(word_at(b, 0)));
}

/* The scale is 2^(e - 128), which is subnormal for the two lowest e. */
KERNEL TK_INLINE void unpack_mxfp4(block b)
{
    static const int8_t levels[16] = {TK_FP4_VALUES};
    words quads[8], e = word_at(b, 0) & 255;
    load_nibbles(b, 1, quads);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) /* adds 16 to a number of five bits */
        put_quad(b, i, bits_of(look_up(levels, quads[i]), 0, 5) ^ 16 * EACH_BYTE);
    put_scale(b, 0, pick((ints)e < 2, (floats)((e + 1) << 21), (floats)((e - 1) << 23)));
}

/* The first `size` bytes of a block of 256, which are whole words. */
KERNEL TK_INLINE void load_block(block b, size_t size, words all[MOST_WORDS])
{
#pragma GCC unroll 13
    for (size_t at = 0; at < size; at += 16)
        load_words(b.data + tk_min(at, size - 16), b.row_size, all + tk_min(at, size - 16) / 4);
}

KERNEL TK_INLINE words read_part(field f, const words *all, size_t first)
{
    size_t planes = 8 / f.bits, byte = f.at + first / (planes * f.run) * f.run + first % f.run;
    return bits_of(all[byte / 4], first / f.run % planes * f.bits, f.bits) << f.shift;
}

/* Numbers 4 × quad to 4 × quad + 3, in a byte each. */
KERNEL TK_INLINE words read_quad(numbers n, const words *all, size_t quad)
{
    words low = read_part(n.low, all, 4 * quad);
    return n.high.bits ? low | read_part(n.high, all, 4 * quad) : low;
}

KERNEL TK_INLINE void put_numbers(block b, numbers n, const words *all, uint32_t added)
{
#pragma GCC unroll 64
    for (size_t quad = 0; quad < 64; quad++)
        put_quad(b, quad, read_quad(n, all, quad) + added * EACH_BYTE);
}

KERNEL TK_INLINE void unpack_q2_k(block b)
{
    words all[MOST_WORDS];
    load_block(b, 84, all);
    put_numbers(b, q2_k, all, 0);
    floats d = half_in(all[20]), m = half_in(all[20] >> 16);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        put_with_offset(b, i, 1, d * as_floats((ints)(all[i / 4] >> 8 * (i % 4) & 15)),
                        m * as_floats((ints)(all[i / 4] >> (8 * (i % 4) + 4) & 15)));
}

KERNEL TK_INLINE void unpack_q3_k(block b)
{
    words all[MOST_WORDS];
    load_block(b, 108, all);
    put_numbers(b, q3_k, all, 32 - 4);
    floats d = half_in(word_at(b, 106) >> 16);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        put_scale(b, i, d * (signed_byte(read_quad(q3_k_s, all, i / 4), i % 4) - 32));
}

KERNEL TK_INLINE void unpack_with_offsets(block b, numbers n, size_t size, size_t copies)
{
    words all[MOST_WORDS];
    load_block(b, size, all);
    put_numbers(b, n, all, 0);
    floats d = half_in(all[0]), m = half_in(all[0] >> 16);
    words s[2] = {bits_of(all[1], 0, 6), bits_of(all[3], 0, 4) | bits_of(all[1], 6, 2) << 4};
    words o[2] = {bits_of(all[2], 0, 6), bits_of(all[3], 4, 4) | bits_of(all[2], 6, 2) << 4};
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        put_with_offset(b, i, copies, d * signed_byte(s[i / 4], i % 4),
                        m * signed_byte(o[i / 4], i % 4));
}

KERNEL TK_INLINE void unpack_q4_k(block b)
{
    unpack_with_offsets(b, q4_k, 144, 1);
}

KERNEL TK_INLINE void unpack_q5_k(block b)
{
    unpack_with_offsets(b, q5_k, 176, 2);
}

KERNEL TK_INLINE void unpack_q6_k(block b)
{
    words all[MOST_WORDS];
    load_block(b, 208, all);
    put_numbers(b, q6_k, all, 0);
    floats d = half_in(word_at(b, 206) >> 16);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        put_scale(b, i, d * signed_byte(all[48 + i / 4], i % 4));
}

KERNEL TK_INLINE void unpack_iq4_xs(block b)
{
    words all[MOST_WORDS];
    load_block(b, 136, all);
#pragma GCC unroll 64
    for (size_t quad = 0; quad < 64; quad++)
        put_quad(b, quad, look_up(tk_iq4_values, read_quad(iq4_xs, all, quad)));
    floats d = half_in(all[0]);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) {
        words s = (all[1] >> 4 * i & 15) | (all[0] >> (16 + 2 * i) & 3) << 4;
        put_scale(b, i, d * as_floats((ints)s - 32));
    }
}

/* `slices` blocks of the format make one of the type, which has `group` weights in `bytes`. */
#define UNPACKER(name, group, bytes, slices)                                                       \
    KERNEL static void name##_band(const tk_band *band, tk_unpacked_band *to)                      \
    {                                                                                              \
        const tk_band from = *band; /* the stores could alias it */                                \
        for (size_t i = 0; i < from.blocks; i++) {                                                 \
            tk_prefetch_bytes(from.ahead + i * (bytes)*TK_BAND, (size_t)(bytes)*TK_BAND);          \
            for (size_t row = 0; row < TK_BAND; row += LANES)                                      \
                name((block){from.data + row * from.row_size + i * (bytes), from.row_size,         \
                             (int8_t *)to->quads + i * (group)*TK_BAND + 4 * row,                  \
                             (float *)to->scales + i * (slices)*TK_BAND + row,                     \
                             (float *)to->offsets + i * (slices)*TK_BAND + row});                  \
        }                                                                                          \
    }

UNPACKER(unpack_q4_0, 32, 18, 1)
UNPACKER(unpack_q4_1, 32, 20, 1)
UNPACKER(unpack_q5_0, 32, 22, 1)
UNPACKER(unpack_q5_1, 32, 24, 2)
UNPACKER(unpack_iq4_nl, 32, 18, 1)
UNPACKER(unpack_mxfp4, 32, 17, 1)
UNPACKER(unpack_q2_k, 256, 84, 16)
UNPACKER(unpack_q3_k, 256, 110, 16)
UNPACKER(unpack_q4_k, 256, 144, 8)
UNPACKER(unpack_q5_k, 256, 176, 16)
UNPACKER(unpack_q6_k, 256, 210, 16)
UNPACKER(unpack_iq4_xs, 256, 136, 8)

static tk_unpack_band_kernel *const unpackers[TK_TYPE_COUNT] = {
    [TK_Q4_0] = unpack_q4_0_band,     [TK_Q4_1] = unpack_q4_1_band,
    [TK_Q5_0] = unpack_q5_0_band,     [TK_Q5_1] = unpack_q5_1_band,
    [TK_IQ4_NL] = unpack_iq4_nl_band, [TK_MXFP4] = unpack_mxfp4_band,
    [TK_Q2_K] = unpack_q2_k_band,     [TK_Q3_K] = unpack_q3_k_band,
    [TK_Q4_K] = unpack_q4_k_band,     [TK_Q5_K] = unpack_q5_k_band,
    [TK_Q6_K] = unpack_q6_k_band,     [TK_IQ4_XS] = unpack_iq4_xs_band,
};
