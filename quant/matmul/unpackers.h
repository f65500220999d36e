/* Unpacks ggml's types of 2 to 6 bits for the integer kernels, in vectors of any width.
 *
 * A lane is a row, here as in the kernels. A block of each row is first transposed, so that a
 * vector has the same "word", four stored bytes, of every row. Any field of a block is then one
 * shift and one mask away, for all the rows at once: four codes, which are a quad, or a scale.
 * quant/codec/block32.c and block256.c draw the blocks.
 *
 * Each type has one short function, which hands its slices to put_slice. That stores them for GEMM,
 * or multiplies them at once for GEMV. All is inlined, so the choice costs nothing.
 *
 * Include it after a version of lanes.h. The including file supplies the type `words`, and:
 *
 *     load_words(from, row_size, to)   16 bytes of each row, so that to[i] has word i of every row
 *     half_in(w)                       the fp16 number in the low half of each word
 *     look_up(table, w)                each byte, which is under 16, replaced by its entry
 *     block_sums(format, quads, ...)   Σ multiple × level × value, for one block of the format
 *     fused(a, b, c)                   a × b + c, rounded once */
#include "quant/codec/block256.h"
#include "quant/codec/block32.h"
#include "quant/matmul/products.h"
#include "quant/simd/vectors.h"

#define EACH_BYTE 0x01010101U

enum { MOST_WORDS = 52 };

/* One block of the LANES rows from `row`. Its slices go into `unpacked` if it `stores`, and
 * otherwise, times `column`, into `totals`. */
typedef struct block {
    tk_format format;
    bool stores;
    const uint8_t *data;
    size_t row_size, row;
    size_t next;    /* the block of the format that comes next, counted along the band */
    size_t in_span; /* and within its span */
    tk_unpacked_band *unpacked;
    const void *column;
    floats totals;
    ints whole;           /* the sum of the span so far */
    const uint8_t *ahead; /* to prefetch, a share for each slice, since a burst would stall */
    size_t ahead_size;    /* for each quad */
} block;

/* Takes the next `count` quads, which share a scale and an offset. */
KERNEL TK_INLINE floats as_floats(ints whole)
{
    return __builtin_convertvector(whole, floats);
}

/* A slice's weights are scale × multiple × level − offset. Without spans there is no multiple. */
typedef struct line {
    floats scale, offset;
    words multiple; /* in both halves of each word */
} line;

KERNEL TK_INLINE void store_block(const block *b, const words *quads, line l)
{
    tk_format_info info = tk_format_about(b->format);
    tk_unpacked_band *to = b->unpacked;
#pragma GCC unroll 8
    for (size_t q = 0; q < info.group / 4U; q++)
        memcpy((int8_t *)&to->quads[b->next * info.group / 4 + q] + 4 * b->row, &quads[q],
               sizeof *quads);
    if (b->in_span == 0)
        store((float *)tk_span_scales(to, b->format, b->next) + b->row, l.scale);
    if (info.span > 1)
        memcpy((int16_t *)&to->multiples[b->next] + 2 * b->row, &l.multiple, sizeof l.multiple);
    if (info.has_offsets)
        store(to->offsets[b->next] + b->row, l.offset);
}

KERNEL TK_INLINE void multiply_block(block *b, const words *quads, line l)
{
    tk_format_info info = tk_format_about(b->format);
    const tk_q8_block *x = tk_q8_block_at(b->column, b->format, b->next);
    if (info.has_offsets)
        b->totals = fused(l.offset, splat(x->minus_sum), b->totals);
    ints sums = block_sums(b->format, quads, l.multiple, x);
    b->whole = b->in_span == 0 ? sums : b->whole + sums;
    if (b->in_span + 1 == info.span)
        b->totals = fused(as_floats(b->whole), l.scale * x->scale, b->totals);
}

/* Takes the next `count` quads, which are one or two blocks of the format. */
KERNEL TK_INLINE void put_slice(block *b, const words *quads, size_t count, line l)
{
    tk_format_info info = tk_format_about(b->format);
    tk_prefetch_bytes(b->ahead, count * b->ahead_size);
    b->ahead += count * b->ahead_size;
#pragma GCC unroll 2
    for (size_t at = 0; at < count; at += info.group / 4U, b->next++) {
        if (b->stores)
            store_block(b, quads + at, l);
        else
            multiply_block(b, quads + at, l);
        b->in_span = (b->in_span + 1) % info.span;
    }
}

/* `count` bits of each byte, moved from bit `from` to bit `to`. */
KERNEL TK_INLINE words move_bits(words w, size_t from, size_t count, size_t to)
{
    return (from > to ? w >> (from - to) : w << (to - from)) &
           (((1U << count) - 1) << to) * EACH_BYTE;
}

KERNEL TK_INLINE ints signed_byte(words w, size_t index)
{
    return (ints)(w << (24 - 8 * index)) >> 24;
}

KERNEL TK_INLINE words twice(ints multiple)
{
    return ((words)multiple & 0xFFFF) | (words)multiple << 16;
}

/* The word at any byte. The load starts or ends with it, so as to stay inside the block. */
KERNEL TK_INLINE words word_at(const block *b, size_t at)
{
    words four[4];
    load_words(b->data + (at < 12 ? at : at - 12), b->row_size, four);
    return four[at < 12 ? 0 : 3];
}

/* The eight quads of a block of 32, whose nibbles start at byte `at`. */
KERNEL TK_INLINE void load_nibbles(const block *b, size_t at, words quads[8])
{
    load_words(b->data + at, b->row_size, quads);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        quads[4 + i] = move_bits(quads[i], 4, 4, 0);
        quads[i] = move_bits(quads[i], 0, 4, 0);
    }
}

KERNEL TK_INLINE void put_nibbles(block *b, size_t at, const int8_t *table, line l)
{
    words quads[8];
    load_nibbles(b, at, quads);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) /* Q4_0's zero is 8, and its format's is 16 */
        quads[i] = table ? look_up(table, quads[i])
                         : quads[i] + tk_format_about(b->format).zero / 2U * EACH_BYTE;
    put_slice(b, quads, 8, l);
}

/* The product moves each of four bits to bit 4 of a byte of its own. */
KERNEL TK_INLINE void put_five_bits(block *b, size_t at, line l)
{
    words quads[8], fifth = word_at(b, at);
    load_nibbles(b, at + 4, quads);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        quads[i] |= (fifth >> 4 * i & 15) * 0x02040810 & 16 * EACH_BYTE;
    put_slice(b, quads, 8, l);
}

KERNEL TK_INLINE void put_q4_0(block *b)
{
    put_nibbles(b, 2, NULL, (line){half_in(word_at(b, 0))});
}

KERNEL TK_INLINE void put_q4_1(block *b)
{
    words both = word_at(b, 0);
    put_nibbles(b, 4, NULL, (line){half_in(both), -half_in(both >> 16)});
}

KERNEL TK_INLINE void put_q5_0(block *b)
{
    put_five_bits(b, 2, (line){half_in(word_at(b, 0))});
}

KERNEL TK_INLINE void put_q5_1(block *b)
{
    words both = word_at(b, 0);
    put_five_bits(b, 4, (line){half_in(both), -half_in(both >> 16)});
}

KERNEL TK_INLINE void put_iq4_nl(block *b)
{
    put_nibbles(b, 2, tk_iq4_values, (line){half_in(word_at(b, 0))});
}

/* The scale is 2^(e - 128), which is subnormal for the two lowest e. */
KERNEL TK_INLINE void put_mxfp4(block *b)
{
    static const int8_t levels[16] = {TK_FP4_VALUES};
    words quads[8], e = word_at(b, 0) & 255;
    load_nibbles(b, 1, quads);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) /* adds 16 to a number of five bits */
        quads[i] = move_bits(look_up(levels, quads[i]), 0, 5, 0) ^ 16 * EACH_BYTE;
    put_slice(b, quads, 8,
              (line){pick((ints)e < 2, (floats)((e + 1) << 21), (floats)((e - 1) << 23))});
}

/* The first `size` bytes of a block of 256, which are whole words. */
KERNEL TK_INLINE void load_block(const block *b, size_t size, words all[MOST_WORDS])
{
#pragma GCC unroll 13
    for (size_t at = 0; at < size; at += 16)
        load_words(b->data + tk_min(at, size - 16), b->row_size, all + tk_min(at, size - 16) / 4);
}

KERNEL TK_INLINE words read_part(field f, const words *all, size_t first)
{
    size_t planes = 8 / f.bits, byte = f.at + first / (planes * f.run) * f.run + first % f.run;
    return move_bits(all[byte / 4], first / f.run % planes * f.bits, f.bits, f.shift);
}

/* Numbers 4 × quad to 4 × quad + 3, in a byte each. */
KERNEL TK_INLINE words read_quad(numbers n, const words *all, size_t quad)
{
    words low = read_part(n.low, all, 4 * quad);
    return n.high.bits ? low | read_part(n.high, all, 4 * quad) : low;
}

/* The `count` quads of a slice. */
KERNEL TK_INLINE void read_slice(numbers n, const words *all, size_t slice, size_t count,
                                 words *quads)
{
#pragma GCC unroll 8
    for (size_t q = 0; q < count; q++)
        quads[q] = read_quad(n, all, slice * count + q);
}

KERNEL TK_INLINE void put_q2_k(block *b)
{
    words all[MOST_WORDS], quads[4];
    load_block(b, 84, all);
    floats d = half_in(all[20]), m = half_in(all[20] >> 16);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++) {
        words both = all[i / 4] >> 8 * (i % 4);
        read_slice(q2_k, all, i, 4, quads);
        put_slice(b, quads, 4,
                  (line){d, m * as_floats((ints)(both >> 4 & 15)), twice((ints)(both & 15))});
    }
}

KERNEL TK_INLINE void put_q3_k(block *b)
{
    words all[MOST_WORDS], quads[4];
    load_block(b, 108, all);
    floats d = half_in(word_at(b, 106) >> 16);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++) {
        read_slice(q3_k, all, i, 4, quads);
#pragma GCC unroll 4
        for (size_t q = 0; q < 4; q++)
            quads[q] += (32 - 4) * EACH_BYTE;
        put_slice(
            b, quads, 4,
            (line){d, .multiple = twice(signed_byte(read_quad(q3_k_s, all, i / 4), i % 4) - 32)});
    }
}

KERNEL TK_INLINE void put_with_offsets(block *b, numbers n, size_t size)
{
    words all[MOST_WORDS], quads[8];
    load_block(b, size, all);
    floats d = half_in(all[0]), m = half_in(all[0] >> 16);
    words s[2] = {move_bits(all[1], 0, 6, 0),
                  move_bits(all[3], 0, 4, 0) | move_bits(all[1], 6, 2, 4)};
    words o[2] = {move_bits(all[2], 0, 6, 0),
                  move_bits(all[3], 4, 4, 0) | move_bits(all[2], 6, 2, 4)};
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) {
        read_slice(n, all, i, 8, quads);
        put_slice(b, quads, 8,
                  (line){d, m * as_floats(signed_byte(o[i / 4], i % 4)),
                         twice(signed_byte(s[i / 4], i % 4))});
    }
}

KERNEL TK_INLINE void put_q4_k(block *b)
{
    put_with_offsets(b, q4_k, 144);
}

KERNEL TK_INLINE void put_q5_k(block *b)
{
    put_with_offsets(b, q5_k, 176);
}

KERNEL TK_INLINE void put_q6_k(block *b)
{
    words all[MOST_WORDS], quads[4];
    load_block(b, 208, all);
    floats d = half_in(word_at(b, 206) >> 16);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++) {
        read_slice(q6_k, all, i, 4, quads);
        put_slice(b, quads, 4, (line){d, .multiple = twice(signed_byte(all[48 + i / 4], i % 4))});
    }
}

KERNEL TK_INLINE void put_iq4_xs(block *b)
{
    words all[MOST_WORDS], quads[8];
    load_block(b, 136, all);
    floats d = half_in(all[0]);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) {
        words s = (all[1] >> 4 * i & 15) | (all[0] >> (16 + 2 * i) & 3) << 4;
        read_slice(iq4_xs, all, i, 8, quads);
#pragma GCC unroll 8
        for (size_t q = 0; q < 8; q++)
            quads[q] = look_up(tk_iq4_values, quads[q]);
        put_slice(b, quads, 8, (line){d * as_floats((ints)s - 32)});
    }
}

/* Runs a type's function along the rows of a band that `b` starts with. */
KERNEL TK_INLINE floats put_blocks(void (*put)(block *), size_t group, size_t bytes, tk_band band,
                                   block b)
{
    b.data = band.data + b.row * band.row_size;
    b.row_size = band.row_size;
    b.ahead_size = tk_divide_up(bytes * LANES * 4, group);
    for (size_t i = 0; i < band.blocks; i++, b.data += bytes) {
        b.in_span = 0; /* which it is, but the compiler must know */
        b.ahead = band.ahead + (b.row * band.blocks + i * LANES) * bytes;
        put(&b);
    }
    return b.totals;
}

/* A block has `group` weights in `bytes`. They are constants here, for unrolling. */
#define UNPACKER(name, type, group, bytes)                                                         \
    KERNEL static void unpack_##name(const tk_band *band, tk_unpacked_band *to)                    \
    {                                                                                              \
        for (size_t row = 0; row < TK_BAND; row += LANES)                                          \
            put_blocks(put_##name, group, bytes, *band,                                            \
                       (block){tk_format_of(type), true, .row = row, .unpacked = to});             \
    }                                                                                              \
    KERNEL static void gemv_##name(const tk_band *band, const void *column, float sums[TK_BAND])   \
    {                                                                                              \
        for (size_t row = 0; row < TK_BAND; row += LANES)                                          \
            store(sums + row, put_blocks(put_##name, group, bytes, *band,                          \
                                         (block){tk_format_of(type), false, .row = row,            \
                                                 .column = column, load(sums + row)}));            \
    }

UNPACKER(q4_0, TK_Q4_0, 32, 18)
UNPACKER(q4_1, TK_Q4_1, 32, 20)
UNPACKER(q5_0, TK_Q5_0, 32, 22)
UNPACKER(q5_1, TK_Q5_1, 32, 24)
UNPACKER(iq4_nl, TK_IQ4_NL, 32, 18)
UNPACKER(mxfp4, TK_MXFP4, 32, 17)
UNPACKER(q2_k, TK_Q2_K, 256, 84)
UNPACKER(q3_k, TK_Q3_K, 256, 110)
UNPACKER(q4_k, TK_Q4_K, 256, 144)
UNPACKER(q5_k, TK_Q5_K, 256, 176)
UNPACKER(q6_k, TK_Q6_K, 256, 210)
UNPACKER(iq4_xs, TK_IQ4_XS, 256, 136)

static const tk_band_kernels unpackers[TK_TYPE_COUNT] = {
    [TK_Q4_0] = {gemv_q4_0, unpack_q4_0},       [TK_Q4_1] = {gemv_q4_1, unpack_q4_1},
    [TK_Q5_0] = {gemv_q5_0, unpack_q5_0},       [TK_Q5_1] = {gemv_q5_1, unpack_q5_1},
    [TK_IQ4_NL] = {gemv_iq4_nl, unpack_iq4_nl}, [TK_MXFP4] = {gemv_mxfp4, unpack_mxfp4},
    [TK_Q2_K] = {gemv_q2_k, unpack_q2_k},       [TK_Q3_K] = {gemv_q3_k, unpack_q3_k},
    [TK_Q4_K] = {gemv_q4_k, unpack_q4_k},       [TK_Q5_K] = {gemv_q5_k, unpack_q5_k},
    [TK_Q6_K] = {gemv_q6_k, unpack_q6_k},       [TK_IQ4_XS] = {gemv_iq4_xs, unpack_iq4_xs},
};
