/* Decoders of the IQ1, IQ2 and IQ3 types. A block has 256 weights and an fp16 `d`, in 8 groups of
 * 32, which are 4 runs of 8 each. A run is a point of a codebook, or two for IQ3, times its group's
 * scale. IQ2 and IQ3 add a sign for each weight, and IQ1 a shift of ±1/8. */
#include "quant/codec/kernels.h"

#include "core/system/system.h"
#include "quant/codec/codebooks.h"
#include "quant/codec/half.h"

enum { RUN = 8, RUNS = 32, RUNS_IN_GROUP = 4 };

static struct {
    int8_t iq1[2048][8], iq2_xxs[256][8], iq2_xs[512][8], iq2_s[1024][8], iq3_xxs[256][4],
        iq3_s[512][4];
    float signs[256][RUN];
} tables;

static void unpack_codebook(const tk_codebook *book, void *points)
{
    unsigned bits = 16 / book->length;
    int8_t *out = points;
    for (size_t i = 0; i < book->count; i++)
        for (unsigned j = 0; j < book->length; j++)
            *out++ = book->levels[book->points[i] >> bits * j & ((1U << bits) - 1)];
}

static void fill_tables(void)
{
    unpack_codebook(&tk_iq1_s_codebook, tables.iq1);
    unpack_codebook(&tk_iq2_xxs_codebook, tables.iq2_xxs);
    unpack_codebook(&tk_iq2_xs_codebook, tables.iq2_xs);
    unpack_codebook(&tk_iq2_s_codebook, tables.iq2_s);
    unpack_codebook(&tk_iq3_xxs_codebook, tables.iq3_xxs);
    unpack_codebook(&tk_iq3_s_codebook, tables.iq3_s);
    for (size_t bits = 0; bits < 256; bits++)
        for (size_t j = 0; j < RUN; j++)
            tables.signs[bits][j] = bits >> j & 1 ? -1 : 1;
}

static void need_tables(void)
{
    static atomic_bool once;
    tk_run_once(&once, fill_tables);
}

/* Where seven signs are stored, the eighth makes the number of negative weights even. */
static unsigned complete_signs(uint32_t bits)
{
    return (bits & 127) | (unsigned)__builtin_parity(bits & 127) << 7;
}

static void put_signed(const int8_t *restrict point, unsigned signs, float scale,
                       float *restrict out)
{
    for (size_t j = 0; j < RUN; j++)
        out[j] = scale * (float)point[j] * tables.signs[signs][j];
}

static void put_pair(const int8_t *first, const int8_t *second, unsigned signs, float scale,
                     float *out)
{
    int8_t point[RUN];
    memcpy(point, first, RUN / 2);
    memcpy(point + RUN / 2, second, RUN / 2);
    put_signed(point, signs, scale, out);
}

static void put_shifted(size_t index, bool is_down, float scale, float *restrict out)
{
    for (size_t j = 0; j < RUN; j++)
        out[j] = scale * ((float)tables.iq1[index][j] + (is_down ? -0.125F : 0.125F));
}

static unsigned nibble(const uint8_t *bytes, size_t index)
{
    return bytes[index / 2] >> 4 * (index % 2) & 15;
}

static float iq2_scale(float d, unsigned code)
{
    return d * (0.5F + (float)code) * 0.25F;
}

/*     IQ2_XXS  | d | for each group: 4 indices, and a u32 of 4 × 7 signs and a scale | */
static void decode_iq2_xxs(const uint8_t *in, size_t blocks, float *weights)
{
    need_tables();
    for (; blocks > 0; blocks--, in += 66) {
        float d = tk_half_at(in);
        for (size_t run = 0; run < RUNS; run++, weights += RUN) {
            const uint8_t *group = in + 2 + run / RUNS_IN_GROUP * 8;
            uint32_t word = tk_load32(group + 4);
            put_signed(tables.iq2_xxs[group[run % 4]], complete_signs(word >> 7 * (run % 4)),
                       iq2_scale(d, word >> 28), weights);
        }
    }
}

/*     IQ2_XS   | d | for each run: a u16 of a 9-bit index and 7 signs | 16 scales of 4 bits | */
static void decode_iq2_xs(const uint8_t *in, size_t blocks, float *weights)
{
    need_tables();
    for (; blocks > 0; blocks--, in += 74) {
        float d = tk_half_at(in);
        for (size_t run = 0; run < RUNS; run++, weights += RUN) {
            unsigned word = tk_load16(in + 2 + 2 * run);
            put_signed(tables.iq2_xs[word & 511], complete_signs(word >> 9),
                       iq2_scale(d, nibble(in + 66, run / 2)), weights);
        }
    }
}

/*     IQ2_S    | d | 32 indices | 32 bytes of signs | 2 more bits of each index | 16 scales | */
static void decode_iq2_s(const uint8_t *in, size_t blocks, float *weights)
{
    need_tables();
    for (; blocks > 0; blocks--, in += 82) {
        float d = tk_half_at(in);
        for (size_t run = 0; run < RUNS; run++, weights += RUN) {
            size_t index = in[2 + run] | ((unsigned)in[66 + run / 4] >> 2 * (run % 4) & 3U) << 8;
            put_signed(tables.iq2_s[index], in[34 + run], iq2_scale(d, nibble(in + 74, run / 2)),
                       weights);
        }
    }
}

/*     IQ3_XXS  | d | 64 indices | for each group: a u32 of 4 × 7 signs and a scale | */
static void decode_iq3_xxs(const uint8_t *in, size_t blocks, float *weights)
{
    need_tables();
    for (; blocks > 0; blocks--, in += 98) {
        float d = tk_half_at(in);
        for (size_t run = 0; run < RUNS; run++, weights += RUN) {
            uint32_t word = tk_load32(in + 66 + run / RUNS_IN_GROUP * 4);
            put_pair(tables.iq3_xxs[in[2 + 2 * run]], tables.iq3_xxs[in[3 + 2 * run]],
                     complete_signs(word >> 7 * (run % 4)), d * (0.5F + (float)(word >> 28)) * 0.5F,
                     weights);
        }
    }
}

/*     IQ3_S    | d | 64 indices | 1 more bit of each | 32 bytes of signs | 8 scales of 4 bits | */
static void decode_iq3_s(const uint8_t *in, size_t blocks, float *weights)
{
    need_tables();
    for (; blocks > 0; blocks--, in += 110) {
        float d = tk_half_at(in);
        for (size_t run = 0; run < RUNS; run++, weights += RUN) {
            unsigned high = (unsigned)in[66 + run / 4] >> 2 * (run % 4);
            put_pair(tables.iq3_s[in[2 + 2 * run] | (high & 1) << 8],
                     tables.iq3_s[in[3 + 2 * run] | (high & 2) << 7], in[74 + run],
                     d * (float)(1 + 2 * nibble(in + 106, run / RUNS_IN_GROUP)), weights);
        }
    }
}

/*     IQ1_S    | d | 32 indices | for each group: a u16 of 4 × 3 more bits, a scale and a shift |
 */
static void decode_iq1_s(const uint8_t *in, size_t blocks, float *weights)
{
    need_tables();
    for (; blocks > 0; blocks--, in += 50) {
        float d = tk_half_at(in);
        for (size_t run = 0; run < RUNS; run++, weights += RUN) {
            unsigned word = tk_load16(in + 34 + run / RUNS_IN_GROUP * 2);
            put_shifted(in[2 + run] | (word >> 3 * (run % 4) & 7) << 8, word >> 15,
                        d * (float)(2 * (word >> 12 & 7) + 1), weights);
        }
    }
}

/*     IQ1_M    | 32 indices | for each run: 3 more bits and a shift | 4 u16 |
 *
 * Each u16 has 4 scales of 3 bits, and then a quarter of d. */
static void decode_iq1_m(const uint8_t *in, size_t blocks, float *weights)
{
    need_tables();
    for (; blocks > 0; blocks--, in += 56) {
        unsigned bits = 0;
        for (size_t i = 0; i < 4; i++)
            bits |= (unsigned)(in[49 + 2 * i] >> 4) << 4 * i;
        float d = tk_half_to_float((uint16_t)bits);
        for (size_t run = 0; run < RUNS; run++, weights += RUN) {
            unsigned high = nibble(in + 32, run),
                     scale = (unsigned)tk_load16(in + 48 + run / 8 * 2) >> 3 * (run / 2 % 4) & 7U;
            put_shifted(in[run] | (high & 7) << 8, high >> 3, d * (float)(2 * scale + 1), weights);
        }
    }
}

void tk_codecs_add_iq(tk_codecs *codecs)
{
    codecs->decode[TK_IQ1_S] = decode_iq1_s;
    codecs->decode[TK_IQ1_M] = decode_iq1_m;
    codecs->decode[TK_IQ2_XXS] = decode_iq2_xxs;
    codecs->decode[TK_IQ2_XS] = decode_iq2_xs;
    codecs->decode[TK_IQ2_S] = decode_iq2_s;
    codecs->decode[TK_IQ3_XXS] = decode_iq3_xxs;
    codecs->decode[TK_IQ3_S] = decode_iq3_s;
}
