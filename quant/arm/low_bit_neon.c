/* The low-bit family in NEON. quant/codec/low_bit.c defines the formats. */
#include "quant/arm/neon.h"
#include "quant/codec/kernels.h"

static inline int8x16_t to_levels(uint8x16_t codes)
{
    return vsubq_s8(vreinterpretq_s8_u8(codes), vdupq_n_s8(1));
}

/* Four vectors of levels, lowest bits first, to bytes of two-bit codes. */
static inline uint8x16_t join_codes(int8x16x4_t levels)
{
    int8x16_t sum = vaddq_s8(levels.val[0], vdupq_n_s8(85)); /* levels to codes: 1 in each field */
    sum = vmlaq_s8(sum, levels.val[1], vdupq_n_s8(4));
    sum = vmlaq_s8(sum, levels.val[2], vdupq_n_s8(16));
    return vreinterpretq_u8_s8(vmlaq_s8(sum, levels.val[3], vdupq_n_s8(64)));
}

static inline int8x16x4_t split_codes(uint8x16_t bytes)
{
    return (int8x16x4_t){{to_levels(take_codes(bytes, 0)), to_levels(take_codes(bytes, 1)),
                          to_levels(take_codes(bytes, 2)), to_levels(take_codes(bytes, 3))}};
}

static inline void unpack_two_bit(size_t group, const uint8_t *in, size_t blocks, int8_t *levels,
                                  uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++) {
        scales[b] = tk_load16(in);
        in += 2;
        for (size_t j = 0; j < group; j += 64, in += 16, levels += 64)
            vst4q_s8(levels, split_codes(vld1q_u8(in)));
    }
}

static inline void pack_two_bit(size_t group, const int8_t *levels, const uint16_t *scales,
                                size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++) {
        tk_store16(out, scales[b]);
        out += 2;
        for (size_t j = 0; j < group; j += 64, out += 16, levels += 64)
            vst1q_u8(out, join_codes(vld4q_s8(levels)));
    }
}

static void unpack_pq2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    unpack_two_bit(128, in, blocks, levels, scales);
}

static void pack_pq2_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    pack_two_bit(128, levels, scales, blocks, out);
}

static void unpack_q2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    unpack_two_bit(64, in, blocks, levels, scales);
}

static void pack_q2_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    pack_two_bit(64, levels, scales, blocks, out);
}

static void unpack_oxi(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 34) {
        scales[b] = tk_load16(in + 32);
        for (size_t i = 0; i < 32; i += 16, levels += 64) {
            uint8x16_t codes = vld1q_u8(in + i); /* where both bits are set, clear the high one */
            uint8x16_t threes = vandq_u8(vshlq_n_u8(codes, 1), vdupq_n_u8(0xAA));
            vst4q_s8(levels, split_codes(vbicq_u8(codes, threes)));
        }
    }
}

static void unpack_tq2_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 66, levels += 256) {
        scales[b] = tk_load16(in + 64);
        for (size_t i = 0; i < 64; i += 16) {
            int8x16x4_t four = split_codes(vld1q_u8(in + i));
            for (size_t n = 0; n < 4; n++)
                vst1q_s8(levels + i / 32 * 128 + 32 * n + i % 32, four.val[n]);
        }
    }
}

static void pack_tq2_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 66, levels += 256) {
        for (size_t i = 0; i < 64; i += 16) {
            int8x16x4_t four;
            for (size_t n = 0; n < 4; n++)
                four.val[n] = vld1q_s8(levels + i / 32 * 128 + 32 * n + i % 32);
            vst1q_u8(out + i, join_codes(four));
        }
        tk_store16(out + 64, scales[b]);
    }
}

/* The five digits of 16 bytes, to levels `step` apart. */
static inline void split_digits(const uint8_t *in, size_t step, int8_t *levels)
{
    uint8x16_t bytes = vld1q_u8(in);
    for (size_t n = 0, power = 1; n < 5; n++, power *= 3)
        vst1q_s8(levels + n * step, to_levels(take_digits(bytes, vdupq_n_u8((uint8_t)power))));
}

static void unpack_ptq1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    static const uint8_t powers[3][16] = {
        {1, 1, 1, 1, 1, 1, 1, 1, 3, 3, 3, 3, 3, 3, 3, 3},
        {9, 9, 9, 9, 9, 9, 9, 9, 27, 27, 27, 27, 27, 27, 27, 27},
        {81, 81, 81, 81, 81, 81, 81, 81, 1, 1, 3, 3, 9, 9, 27, 27},
    };
    for (size_t b = 0; b < blocks; b++, in += 28, levels += 128) {
        uint8x8_t second = vld1_u8(in + 16);
        uint8x8_t third = vreinterpret_u8_u16(vdup_n_u16(tk_load16(in + 24)));
        split_digits(in, 16, levels);
        for (size_t i = 0; i < 3; i++) {
            uint8x16_t bytes = vcombine_u8(second, i < 2 ? second : third);
            vst1q_s8(levels + 80 + 16 * i, to_levels(take_digits(bytes, vld1q_u8(powers[i]))));
        }
        scales[b] = tk_load16(in + 26);
    }
}

static void unpack_tq1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    static const uint8_t powers[16] = {1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    for (size_t b = 0; b < blocks; b++, in += 54, levels += 256) {
        uint8x16_t third = vreinterpretq_u8_u32(vdupq_n_u32(tk_load32(in + 48)));
        split_digits(in, 32, levels);
        split_digits(in + 16, 32, levels + 16);
        split_digits(in + 32, 16, levels + 160);
        vst1q_s8(levels + 240, to_levels(take_digits(third, vld1q_u8(powers))));
        scales[b] = tk_load16(in + 52);
    }
}

/* ceil(word × 256 / 243) is word + (13 × word + 242) / 243, and 17261 / 2^22 divides that exactly.
 */
static inline uint8x8_t to_fractions(uint8x8_t words)
{
    int16x8_t extra = vreinterpretq_s16_u16(vmlal_u8(vdupq_n_u16(242), words, vdup_n_u8(13)));
    return vadd_u8(words, vreinterpret_u8_s8(vshrn_n_s16(vqdmulhq_n_s16(extra, 17261), 7)));
}

/* Packs a run of `count` bytes, at most 16, whose levels are `step` apart. A missing fifth digit is
 * level -1. */
TK_INLINE void join_digits(const int8_t *levels, size_t step, size_t digits, size_t count,
                           uint8_t *out)
{
    int8x16_t sum = vdupq_n_s8(0);
#pragma GCC unroll 5
    for (size_t n = 0; n < 5; n++) {
        int8x16_t next = vdupq_n_s8(-1);
        if (n < digits)
            memcpy(&next, levels + n * step, count);
        sum = vmlaq_s8(next, sum, vdupq_n_s8(3));
    }
    uint8x16_t words = vaddq_u8(vreinterpretq_u8_s8(sum), vdupq_n_u8(121)); /* levels to codes */
    uint8x16_t bytes =
        vcombine_u8(to_fractions(vget_low_u8(words)), to_fractions(vget_high_u8(words)));
    memcpy(out, &bytes, count);
}

static void pack_ptq1_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 28, levels += 128) {
        join_digits(levels, 16, 5, 16, out);
        join_digits(levels + 80, 8, 5, 8, out + 16);
        join_digits(levels + 120, 2, 4, 2, out + 24);
        tk_store16(out + 26, scales[b]);
    }
}

static void pack_tq1_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 54, levels += 256) {
        join_digits(levels, 32, 5, 16, out);
        join_digits(levels + 16, 32, 5, 16, out + 16);
        join_digits(levels + 160, 16, 5, 16, out + 32);
        join_digits(levels + 240, 4, 4, 4, out + 48);
        tk_store16(out + 52, scales[b]);
    }
}

static inline uint8x16_t bit_of_lane(void)
{
    return vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201U));
}

static void unpack_q1_0(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales)
{
    for (size_t b = 0; b < blocks; b++, in += 18) {
        scales[b] = tk_load16(in);
        for (size_t i = 2; i < 18; i += 2, levels += 16) {
            uint8x16_t bytes = vcombine_u8(vdup_n_u8(in[i]), vdup_n_u8(in[i + 1]));
            vst1q_s8(levels, to_levels(vandq_u8(vtstq_u8(bytes, bit_of_lane()), vdupq_n_u8(2))));
        }
    }
}

static void pack_q1_0(const int8_t *levels, const uint16_t *scales, size_t blocks, uint8_t *out)
{
    for (size_t b = 0; b < blocks; b++, out += 18, levels += 128) {
        uint8x16_t bits[8];
        for (size_t i = 0; i < 8; i++)
            bits[i] = vandq_u8(vcgezq_s8(vld1q_s8(levels + 16 * i)), bit_of_lane());
        for (size_t count = 4; count > 0; count /= 2)
            for (size_t i = 0; i < count; i++)
                bits[i] = vpaddq_u8(bits[2 * i], bits[2 * i + 1]);
        tk_store16(out, scales[b]);
        vst1q_u8(out + 2, bits[0]);
    }
}

void tk_codecs_add_low_bit_neon(tk_codecs *codecs)
{
    codecs->unpack[TK_PQ2_0] = codecs->unpack[TK_Q2_0_LEGACY] = unpack_pq2_0;
    codecs->unpack[TK_Q2_0] = unpack_q2_0;
    codecs->unpack[TK_Q2_0_OXI] = unpack_oxi;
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
