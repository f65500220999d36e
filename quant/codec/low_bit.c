/* The low-bit family in plain C: the definition of each format.
 *
 * A weight is level × d, with d an fp16 scale per block. Most types store the code level + 1. */
#include "quant/codec/kernels.h"

#include "core/bytes.h"

/* Two-bit codes in a row, lowest bits first:
 *
 *     PQ2_0   | d | 32 bytes |      weight j is bits 2(j%4) and up of byte j/4
 *     Q2_0    | d | 16 bytes |
 *     Oxi     | 32 bytes | d |      code 3 means 0
 */
static void unpack_two_bit(const uint8_t *bytes, size_t count, int8_t *levels)
{
    for (size_t j = 0; j < count; j++)
        levels[j] = (int8_t)((bytes[j / 4] >> 2 * (j % 4) & 3) - 1);
}

static void pack_two_bit(const int8_t *levels, size_t count, uint8_t *bytes)
{
    for (size_t i = 0; i < count / 4; i++, levels += 4)
        bytes[i] = (uint8_t)((levels[0] + 1) | (levels[1] + 1) << 2 | (levels[2] + 1) << 4 |
                             (levels[3] + 1) << 6);
}

static void unpack_pq2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 34, levels += 128) {
        scales[b] = tk_load16(in);
        unpack_two_bit(in + 2, 128, levels);
    }
}

static void pack_pq2_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 34, levels += 128) {
        tk_store16(out, scales[b]);
        pack_two_bit(levels, 128, out + 2);
    }
}

static void unpack_q2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 18, levels += 64) {
        scales[b] = tk_load16(in);
        unpack_two_bit(in + 2, 64, levels);
    }
}

static void pack_q2_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 18, levels += 64) {
        tk_store16(out, scales[b]);
        pack_two_bit(levels, 64, out + 2);
    }
}

static void unpack_oxi(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 34, levels += 128) {
        scales[b] = tk_load16(in + 32);
        unpack_two_bit(in, 128, levels);
        for (size_t j = 0; j < 128; j++)
            levels[j] = (int8_t)(levels[j] == 2 ? 0 : levels[j]);
    }
}

/*     TQ2_0   | 32 bytes | 32 bytes | d |     weight 128h + 32n + m is bits 2n of byte 32h + m */
static void unpack_tq2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 66, levels += 256) {
        scales[b] = tk_load16(in + 64);
        for (size_t j = 0; j < 256; j++)
            levels[j] = (int8_t)((in[j / 128 * 32 + j % 32] >> 2 * (j / 32 % 4) & 3) - 1);
    }
}

static void pack_tq2_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 66, levels += 256) {
        memset(out, 0, 64);
        for (size_t j = 0; j < 256; j++)
            out[j / 128 * 32 + j % 32] |= (uint8_t)((levels[j] + 1) << 2 * (j / 32 % 4));
        tk_store16(out + 64, scales[b]);
    }
}

/* Base 3, in runs of (bytes × digits):
 *
 *     PTQ1_0  | 16 × 5 |  8 × 5 | 2 × 4 | d |
 *     TQ1_0   | 32 × 5 | 16 × 5 | 4 × 4 | d |
 *
 * In a run of c bytes, digit n of byte m is the code of the run's weight n·c + m. Five digits, most
 * significant first, make a "word" from 0 to 242. The byte is the fraction word / 243 in fixed
 * point, ceil(word × 256 / 243), so that each multiplication by 3 carries the next digit out of the
 * top, and decoding needs no division. */
typedef struct run {
    size_t bytes, digits;
} run;

enum { RUNS = 3 };
static const run ptq1_0_runs[RUNS] = {{16, 5}, {8, 5}, {2, 4}};
static const run tq1_0_runs[RUNS] = {{32, 5}, {16, 5}, {4, 4}};

static void unpack_runs(const run *runs, const uint8_t *in, size_t blocks, int8_t *levels,
                        uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 2) {
        for (const run *r = runs; r < runs + RUNS; in += r->bytes, r++)
            for (unsigned n = 0, power = 1; n < r->digits; n++, power *= 3)
                for (size_t m = 0; m < r->bytes; m++)
                    *levels++ = (int8_t)(((uint8_t)(in[m] * power) * 3 >> 8) - 1);
        scales[b] = tk_load16(in);
    }
}

static void pack_runs(const run *runs, const int8_t *levels, const uint16_t *scales, size_t blocks,
                      uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 2) {
        for (const run *r = runs; r < runs + RUNS; levels += r->bytes * r->digits, r++) {
            for (size_t m = 0; m < r->bytes; m++) {
                int word = 0;
                for (size_t n = 0; n < 5; n++)
                    word = 3 * word + (n < r->digits ? levels[n * r->bytes + m] + 1 : 0);
                *out++ = (uint8_t)((word * 256 + 242) / 243);
            }
        }
        tk_store16(out, scales[b]);
    }
}

static void unpack_ptq1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    unpack_runs(ptq1_0_runs, in, blocks, levels, scales);
}

static void pack_ptq1_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    pack_runs(ptq1_0_runs, levels, scales, blocks, out);
}

static void unpack_tq1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    unpack_runs(tq1_0_runs, in, blocks, levels, scales);
}

static void pack_tq1_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    pack_runs(tq1_0_runs, levels, scales, blocks, out);
}

/*     Q1_0    | d | 16 bytes |      weight j is bit j%8 of byte j/8: set for +1, clear for -1 */
static void unpack_q1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 18, levels += 128) {
        scales[b] = tk_load16(in);
        for (size_t j = 0; j < 128; j++)
            levels[j] = (int8_t)(2 * (in[2 + j / 8] >> j % 8 & 1) - 1);
    }
}

/* Level 0 packs as +1, which is right under a scale of 0. */
static void pack_q1_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 18, levels += 128) {
        tk_store16(out, scales[b]);
        memset(out + 2, 0, 16);
        for (size_t j = 0; j < 128; j++)
            out[2 + j / 8] |= (uint8_t)((levels[j] >= 0) << j % 8);
    }
}

void tk_codecs_add_low_bit(tk_codecs *codecs)
{
    codecs->unpack[TK_PQ2_0] = unpack_pq2_0;
    codecs->unpack[TK_Q2_0_LEGACY] = unpack_pq2_0;
    codecs->unpack[TK_Q2_0_OXI] = unpack_oxi;
    codecs->unpack[TK_Q2_0] = unpack_q2_0;
    codecs->unpack[TK_TQ2_0] = unpack_tq2_0;
    codecs->unpack[TK_PTQ1_0] = unpack_ptq1_0;
    codecs->unpack[TK_TQ1_0] = unpack_tq1_0;
    codecs->unpack[TK_Q1_0] = unpack_q1_0;

    codecs->pack[TK_PQ2_0] = pack_pq2_0;
    codecs->pack[TK_Q2_0] = pack_q2_0;
    codecs->pack[TK_TQ2_0] = pack_tq2_0;
    codecs->pack[TK_PTQ1_0] = pack_ptq1_0;
    codecs->pack[TK_TQ1_0] = pack_tq1_0;
    codecs->pack[TK_Q1_0] = pack_q1_0;
}
