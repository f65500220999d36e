/* Puts a tile of weights into its canonical form.
 *
 * The form is defined on decoded floats, which from_floats implements for any type. But a ternary
 * model should be hashed as fast as it is read, so from_blocks copies the codes and scales straight
 * out of packed blocks, and then normalizes the few groups that can be stored in several ways: all
 * zeros, or a negative scale with negated levels. Where it cannot be sure of giving the same form,
 * it fails, and the tile is decoded. */
#include "verify/digest/canonical.h"

#include "core/system/system.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"

#include <assert.h>
#include <math.h>

enum { GROUP = TK_FORM_GROUP, GROUPS = TK_FORM_GROUPS, WEIGHTS = TK_FORM_WEIGHTS };
enum { PQ2_0_GROUP = 128, PQ2_0_BLOCKS = WEIGHTS / PQ2_0_GROUP, PQ2_0_BYTES = 34 };
enum { AS_FLOATS = 0xFFFF, ONE_NAN = 0x7FC00000, MANTISSA = 0x7FFFFF };

/* The low bit of every code; also the codes of a group of zeros. */
#define LOW_BITS 0x5555555555555555U

_Static_assert(offsetof(tk_form, floats) == 8 + GROUPS * 10, "the form has no padding");

/* Takes apart blocks that hold a scale and then codes in our order: PQ2_0 and Q2_0. */
TK_INLINE void gather(tk_form *restrict form, const uint8_t *restrict blocks, size_t count,
                      size_t block_weights)
{
    size_t parts = block_weights / GROUP;
#pragma GCC unroll 8
    for (size_t g = 0; g < count / GROUP; g += parts, blocks += 2 + 8 * parts) {
        uint64_t repeated = tk_load16(blocks) * (uint64_t)0x0001000100010001;
        memcpy(form->scales + g, &repeated, 2 * parts);
        memcpy(form->codes + g, blocks + 2, 8 * parts);
    }
}

/* Whether every group has a positive finite scale, no +2 and not only zeros, as nearly all do.
 * It has no branch and no 64-bit comparison, so that any vector unit can run it. */
static bool is_normal(const tk_form *form)
{
    uint64_t twos = 0, empty = 0;
    for (size_t g = 0; g < GROUPS; g++) {
        uint64_t codes = form->codes[g];
        twos |= codes & codes >> 1;
        empty |= (~codes & LOW_BITS) - 1;
    }
    uint16_t unusual = 0;
    for (size_t g = 0; g < GROUPS; g++)
        unusual |= (uint16_t)(form->scales[g] - 1) >= TK_HALF_INFINITY - 1;
    return !(twos & LOW_BITS) && !(empty >> 63) && !unusual;
}

/* Gives groups of zeros the scale 0, and ternary groups a positive scale. Fails at a group whose
 * form depends on its floats: one with a non-finite scale, or with only 0 and +2. */
static bool normalize(tk_form *form)
{
    for (size_t g = 0; g < GROUPS; g++) {
        uint64_t codes = form->codes[g], ones = ~codes & LOW_BITS;
        uint16_t scale = form->scales[g];
        if (!tk_half_is_finite(scale) || (ones == 0 && codes != LOW_BITS))
            return false;
        if (ones == 0 || (scale & TK_HALF_MAGNITUDE) == 0) {
            form->codes[g] = LOW_BITS;
            form->scales[g] = 0;
        } else {
            uint64_t negate = ((codes & codes >> 1 & LOW_BITS) == 0) & (scale >> 15);
            form->codes[g] = codes ^ (ones << 1) * negate;
            form->scales[g] = (uint16_t)(scale ^ negate << 15);
        }
    }
    return true;
}

/* Fills the form from levels, and a scale for each group. */
static void gather_levels(tk_form *form, const int8_t *levels, const uint16_t *scales)
{
    uint8_t packed[PQ2_0_BLOCKS * PQ2_0_BYTES];
    tk_pack(TK_PQ2_0, levels, scales, WEIGHTS, packed); /* for the codes alone */
    gather(form, packed, WEIGHTS, PQ2_0_GROUP);
    memcpy(form->scales, scales, sizeof form->scales);
}

/* Q8_0 and Q4_0 may hold a ternary model too. Fails unless the tile is full, and all its levels
 * are from -1 to +2. */
TK_INLINE bool gather_wide(tk_form *form, tk_type type, const uint8_t *blocks, size_t count)
{
    if (count < WEIGHTS)
        return false;
    _Alignas(64) int8_t levels[WEIGHTS];
    uint16_t scales[GROUPS];
    for (size_t g = 0; g < GROUPS; g++, blocks += type == TK_Q8_0 ? 34 : 18) {
        int8_t *group = levels + g * GROUP;
        scales[g] = tk_load16(blocks);
        if (type == TK_Q8_0)
            memcpy(group, blocks + 2, GROUP);
        for (size_t j = 0; type == TK_Q4_0 && j < GROUP / 2; j++) {
            group[j] = (int8_t)((blocks[2 + j] & 15) - 8);
            group[j + GROUP / 2] = (int8_t)((blocks[2 + j] >> 4) - 8);
        }
    }
    uint8_t codes = 0;
    for (size_t j = 0; j < WEIGHTS; j++)
        codes |= (uint8_t)(levels[j] + 1);
    if (codes > 3)
        return false;
    gather_levels(form, levels, scales);
    return true;
}

static bool gather_any(tk_form *form, tk_type type, const void *blocks, size_t count)
{
    uint8_t packed[PQ2_0_BLOCKS * PQ2_0_BYTES];
    if (type == TK_Q8_0)
        return gather_wide(form, TK_Q8_0, blocks, count);
    if (type == TK_Q4_0)
        return gather_wide(form, TK_Q4_0, blocks, count);
    if (type == TK_Q2_0)
        gather(form, blocks, count, 64);
    else if (type == TK_PQ2_0 || type == TK_Q2_0_LEGACY)
        gather(form, blocks, count, PQ2_0_GROUP);
    else if (tk_type_is_low_bit(type) &&
             tk_transcode(type, blocks, count, TK_PQ2_0, packed, 0, &(tk_misfits){0}))
        gather(form, packed, count, PQ2_0_GROUP);
    else
        return false;
    return true;
}

static bool from_blocks(tk_form *form, tk_type type, const void *blocks, size_t count)
{
    if (!gather_any(form, type, blocks, count))
        return false;
    for (size_t g = count / GROUP; g < GROUPS; g++) {
        form->codes[g] = LOW_BITS;
        form->scales[g] = 0;
    }
    return is_normal(form) || normalize(form);
}

/* Weights on levels are zero or share a mantissa, which dismisses most other groups at once. */
static bool may_have_levels(const float *weights)
{
    uint32_t any = 0, all = UINT32_MAX;
    for (size_t j = 0; j < 4; j++) {
        uint32_t bits = tk_float_bits(weights[j]);
        any |= bits;
        all &= bits & TK_FLOAT_MAGNITUDE ? bits : UINT32_MAX;
    }
    return (any & ~all & MANTISSA) == 0;
}

/* Finds the levels of a group that holds +2 beside -1 or +1, whose peak is thus twice the scale.
 * Fails for any other group. */
static bool take_four_levels(const tk_codecs *codecs, const float *weights, int8_t *levels,
                             uint16_t *scale)
{
    if (!codecs->all_finite(weights, GROUP))
        return false;
    float two = codecs->peak(weights, GROUP);
    *scale = tk_half_from_float(two / 2);
    float one = tk_half_to_float(*scale);
    if (2 * one != two)
        return false;
    int ones = 0, strays = 0;
    for (size_t j = 0; j < GROUP; j++) {
        float w = weights[j];
        levels[j] = (int8_t)(2 * (w == two) + (w == one) - (w == -one));
        ones |= fabsf(w) == fabsf(one);
        strays |= (levels[j] == 0) & (w != 0);
    }
    return ones && !strays;
}

/* Copies the bits of a group, with one spelling for zero and one for NaN. */
static void keep_floats(const float *restrict weights, uint32_t *restrict kept)
{
    for (size_t j = 0; j < GROUP; j++) {
        uint32_t bits = tk_float_bits(weights[j]);
        int32_t magnitude = (int32_t)(bits & TK_FLOAT_MAGNITUDE);
        kept[j] = magnitude > (int32_t)TK_FLOAT_INFINITY ? ONE_NAN : magnitude ? bits : 0;
    }
}

/* Returns how many floats it kept. */
static size_t from_floats(tk_form *form, const float *weights)
{
    const tk_codecs *codecs = tk_codecs_get();
    _Alignas(64) int8_t levels[WEIGHTS];
    uint16_t scales[GROUPS];
    size_t kept = 0;
    double unused = 0;
    for (size_t g = 0; g < GROUPS; g++) {
        if (may_have_levels(weights + g * GROUP)) {
            g += codecs->take_ternary(weights + g * GROUP, GROUP, GROUPS - g, levels + g * GROUP,
                                      scales + g, &unused);
            if (g == GROUPS ||
                take_four_levels(codecs, weights + g * GROUP, levels + g * GROUP, scales + g))
                continue;
        }
        memset(levels + g * GROUP, 0, GROUP);
        scales[g] = AS_FLOATS;
        keep_floats(weights + g * GROUP, form->floats + kept);
        kept += GROUP;
    }
    gather_levels(form, levels, scales);
    return kept;
}

static size_t fill(tk_form *form, tk_type type, const void *blocks, size_t count)
{
    if (from_blocks(form, type, blocks, count))
        return offsetof(tk_form, floats);
    _Alignas(64) float weights[WEIGHTS];
    tk_decode(type, blocks, count, weights);
    memset(weights + count, 0, (WEIGHTS - count) * sizeof *weights);
    return offsetof(tk_form, floats) + from_floats(form, weights) * sizeof *form->floats;
}

#if defined(__x86_64__)
/* The same C, compiled for wider vectors. */
TK_AVX2 __attribute__((flatten)) static size_t fill_avx2(tk_form *form, tk_type type,
                                                         const void *blocks, size_t count)
{
    return fill(form, type, blocks, count);
}
#endif

static size_t (*best_fill)(tk_form *, tk_type, const void *, size_t) = fill;

static void choose_fill(void)
{
#if defined(__x86_64__)
    if (tk_features_in_use() & TK_FEATURE_AVX2)
        best_fill = fill_avx2;
#endif
}

size_t tk_form_fill(tk_form *form, tk_type type, const void *blocks, size_t count)
{
    assert(count <= WEIGHTS);
    static atomic_bool once;
    tk_run_once(&once, choose_fill);
    return best_fill(form, type, blocks, count);
}
