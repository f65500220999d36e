/* The table of codec kernels. Plain C fills it, and each instruction set overwrites the entries
 * that it does faster. Every version of an entry gives the same bits. */
#ifndef TK_QUANT_CODEC_KERNELS_H
#define TK_QUANT_CODEC_KERNELS_H

#include "core/compute/cpu.h"
#include "quant/codec/codec.h"

/* A tile is the weights that a function keeps on its stack at once. It is whole blocks of any type,
 * and fits well inside the L1 cache. */
enum { TK_TILE = 4096, TK_SMALLEST_GROUP = 32, TK_TILE_GROUPS = TK_TILE / TK_SMALLEST_GROUP };

/* Plain C keeps this many partial sums, as a vector does, so that both round in the same way. */
enum { TK_LANES = 8 };

typedef struct tk_codes tk_codes; /* in search/grids.h */

/* These five take a count of blocks. */
typedef void tk_unpack_kernel(const uint8_t *in, size_t blocks, int8_t *levels, uint16_t *scales);
typedef void tk_pack_kernel(const int8_t *levels, const uint16_t *scales, size_t blocks,
                            uint8_t *out);
typedef void tk_decode_kernel(const uint8_t *in, size_t blocks, float *weights);
typedef void tk_encode_kernel(const float *weights, size_t blocks, uint8_t *out);
typedef void tk_store_kernel(const tk_codes *codes, size_t blocks, uint8_t *out);

/* Sums over a group, where t is a weight divided by a trial scale and l is its level: `cross` is
 * Σt·l, `levels` is Σl² and `weights` is Σt². */
typedef struct tk_moments {
    float cross, levels, weights;
} tk_moments;

typedef struct tk_codecs {
    tk_unpack_kernel *unpack[TK_TYPE_COUNT];
    tk_pack_kernel *pack[TK_TYPE_COUNT];
    tk_decode_kernel *decode[TK_TYPE_COUNT]; /* low-bit types go through unpack and expand */
    tk_encode_kernel *encode[TK_TYPE_COUNT]; /* ggml's reference; low-bit types go through pack */
    tk_store_kernel *store[TK_TYPE_COUNT];   /* packs the result of `search` */

    /* The K-quant search (search/blocks.h), on up to TK_TILE finite weights of a type that has a
     * tk_grid. The loss is unweighted, and is summed in single precision within a block. */
    tk_loss (*search)(tk_type type, const float *weights, const float *importance, size_t count,
                      tk_codes *codes);
    /* For a type with a codebook: the levels that are nearest to the positions of `count` runs,
     * a multiple of 16. Both have weight j of every run in row j, whose importance is
     * importance[j]. */
    void (*round_runs)(tk_type type, const float *positions, const float *importance, size_t count,
                       float *levels);

    /* These take up to TK_TILE finite weights, in groups of 64, 128 or 256. fit_ternary gives each
     * group's least-squares scale for the levels -1, 0 and +1. argsort gives the indices within
     * each group by falling magnitude, ignoring the lowest eight bits of the mantissa. */
    void (*fit_ternary)(const float *weights, size_t group, size_t groups, float *scales);
    void (*argsort)(const float *weights, size_t group, size_t groups, uint8_t *indices);

    /* In these, `group` and `count` are multiples of 32. */

    /* weight = level × scale */
    void (*expand)(const int8_t *levels, const uint16_t *scales, size_t group, size_t groups,
                   float *weights);
    /* Adds to counts[level + 1]. `count` is at most TK_TILE. */
    void (*tally)(const int8_t *levels, size_t count, uint64_t counts[4]);
    /* Extracts levels and scales for as long as each group is exactly {-d, 0, +d} for a finite fp16
     * d. Adds the squared weights of those groups to `*signal`, and returns their number. */
    size_t (*take_ternary)(const float *weights, size_t group, size_t groups, int8_t *levels,
                           uint16_t *scales, double *signal);
    /* The finite weight of largest magnitude; the positive one in a tie, and +0 for zeros. */
    float (*peak)(const float *weights, size_t count);
    /* Rounds weight × inverse to a level from -1 to `top`, halves away from zero. */
    tk_moments (*assign)(const float *weights, size_t count, float inverse, int top,
                         int8_t *levels);

    /* These take any count. */

    bool (*all_finite)(const float *weights, size_t count);
    tk_loss (*distance)(const float *weights, const float *approximation, size_t count);

    /* Fast paths for the commonest jobs. They are NULL in plain C, so callers must check. */

    /* Convert between `blocks` blocks of PTQ1_0 and as many of PQ2_0, or twice as many of Q2_0.
     * They return false, with `out` unusable, on a scale that is not finite, a level +2, or two
     * Q2_0 blocks of a pair whose scales differ. */
    bool (*two_bit_to_base3)(const uint8_t *in, bool is_q2_0, size_t blocks, uint8_t *out);
    bool (*base3_to_two_bit)(const uint8_t *in, size_t blocks, uint8_t *out, bool is_q2_0);
    /* Adds the two-bit codes in any number of bytes to counts[code]. */
    void (*tally_two_bit)(const uint8_t *bytes, size_t size, uint64_t counts[4]);
    /* As take_ternary, straight from F16 or BF16. */
    size_t (*take_ternary_16)(tk_type from, const uint8_t *in, size_t group, size_t groups,
                              int8_t *levels, uint16_t *scales, double *signal);
    /* As expand, straight to F16, adding the squares to `*signal`. Returns false if some level
     * under some scale would not be finite. */
    bool (*expand_f16)(const int8_t *levels, const uint16_t *scales, size_t group, size_t groups,
                       uint8_t *out, double *signal);
    /* Encodes a multiple of 16 weights as F16 and measures the loss, in one pass and in single
     * precision. Returns false if the error overflows or underflows that. */
    bool (*round_to_f16)(const float *weights, size_t count, uint8_t *out, tk_loss *loss);
} tk_codecs;

/* The table for this CPU, as TERNKIT_CPU limits it. */
const tk_codecs *tk_codecs_get(void);
void tk_codecs_fill(tk_codecs *codecs, tk_features features);

void tk_codecs_add_low_bit(tk_codecs *codecs);
void tk_codecs_add_floats(tk_codecs *codecs);
void tk_codecs_add_block32(tk_codecs *codecs);
void tk_codecs_add_block256(tk_codecs *codecs);
void tk_codecs_add_iq(tk_codecs *codecs);
void tk_codecs_add_iq_stores(tk_codecs *codecs);
void tk_codecs_add_minifloats(tk_codecs *codecs);
void tk_codecs_add_groups(tk_codecs *codecs);
void tk_codecs_add_search(tk_codecs *codecs);

void tk_codecs_add_low_bit_avx2(tk_codecs *codecs);
void tk_codecs_add_base3_avx2(tk_codecs *codecs);
void tk_codecs_add_floats_avx2(tk_codecs *codecs);
void tk_codecs_add_groups_avx2(tk_codecs *codecs);
void tk_codecs_add_search_avx2(tk_codecs *codecs);
void tk_codecs_add_search_avx512(tk_codecs *codecs);
void tk_codecs_add_base3_avx512_vbmi(tk_codecs *codecs);

void tk_codecs_add_low_bit_neon(tk_codecs *codecs);
void tk_codecs_add_floats_neon(tk_codecs *codecs);
void tk_codecs_add_groups_neon(tk_codecs *codecs);

/* tk_encode for a part of a tensor. `mean` is the mean magnitude of the whole, for absmean. */
tk_loss tk_encode_part(tk_type type, tk_method method, const float *weights,
                       const float *importance, size_t count, float mean, void *blocks);
double tk_sum_of_magnitudes(const float *weights, size_t count);

/* A fast path from F16 or BF16 weights that are exactly ternary to a low-bit type. It gives what
 * tk_encode would, by any method but absmean, and stores the sum of the squared weights in
 * `*signal`. If it returns false, decode the weights and call tk_encode. */
bool tk_pack_ternary_16(tk_type from, const void *halves, size_t count, tk_type type, void *blocks,
                        double *signal);

/* The fast path in the other direction, which is exact. It too returns false to decline. */
bool tk_unpack_to_f16(tk_type type, const void *blocks, size_t count, void *halves, double *signal);

/* Plain C that the vector versions share, for tails and for the sums' last step. */
tk_moments tk_moments_from_lanes(const float cross[TK_LANES], const float levels[TK_LANES],
                                 const float weights[TK_LANES]);
tk_loss tk_distance_finish(const float *weights, const float *approximation, size_t count,
                           double error[TK_LANES], double signal[TK_LANES]);

#endif
