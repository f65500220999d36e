/* Exact conversion from a low-bit type, through levels and fp16 scale bits and never through
 * floats.
 *
 * A tile is unpacked, adjusted to what the target can hold, and packed again. The target may differ
 * in two ways. It may lack a level: +2 in the base-3 types, or 0 in Q1_0. And its groups may have
 * another size. Splitting a group just repeats its scale, but joining groups needs one scale that
 * serves them all.
 *
 * The same weights can be stored in several ways, which often lets a block fit after all. A group
 * whose scale is 0, or whose levels all are, can take any scale. A group with no +2 can negate both
 * its scale and its levels. A block that still does not fit is counted as a misfit, and the work
 * goes on so that the caller can report them all.
 *
 * The commonest conversions first try a fast path on the packed bytes, which gives up on anything
 * unusual. */
#include "quant/codec/kernels.h"

#include "quant/codec/half.h"

#include <assert.h>

typedef struct tile {
    _Alignas(64) int8_t levels[TK_TILE];
    uint16_t scales[TK_TILE_GROUPS];
    size_t count;
    size_t group;   /* of the source */
    uint64_t first; /* the index of its first weight in the tensor */
    tk_misfits *misfits;
    bool fits;
} tile;

static void add_misfit(tile *t, tk_misfit kind, size_t at)
{
    if (t->misfits->count[kind]++ == 0)
        t->misfits->first[kind] = t->first + at;
    t->fits = false;
}

static bool contains(const int8_t *levels, size_t count, int level)
{
    return memchr(levels, level, count) != NULL;
}

static bool all_zero_levels(const int8_t *levels, size_t count)
{
    return levels[0] == 0 && memcmp(levels, levels + 1, count - 1) == 0;
}

static bool is_zero_group(const tile *t, size_t g)
{
    return (t->scales[g] & TK_HALF_MAGNITUDE) == 0 ||
           all_zero_levels(t->levels + g * t->group, t->group);
}

static void check_scales(tile *t)
{
    size_t groups = t->count / t->group;
    unsigned bad = 0;
    for (size_t g = 0; g < groups; g++)
        bad |= !tk_half_is_finite(t->scales[g]);
    for (size_t g = 0; bad && g < groups; g++)
        if (!tk_half_is_finite(t->scales[g]))
            add_misfit(t, TK_MISFIT_NON_FINITE, g * t->group);
}

/* Counts the groups that use a level which the target lacks. A group whose weights are all zero
 * anyway is rewritten with level 0 and scale 0 instead. */
static void forbid_level(tile *t, int level, tk_misfit kind)
{
    if (!contains(t->levels, t->count, level))
        return;
    for (size_t g = 0, at = 0; at < t->count; g++, at += t->group) {
        if (!contains(t->levels + at, t->group, level))
            continue;
        if (is_zero_group(t, g)) {
            memset(t->levels + at, 0, t->group);
            t->scales[g] = 0;
        } else {
            add_misfit(t, kind, at);
        }
    }
}

/* Gives group `g` this scale, if that can be done without changing its weights. */
static bool rescale(tile *t, size_t g, uint16_t scale)
{
    int8_t *levels = t->levels + g * t->group;
    if (t->scales[g] == scale)
        return true;
    if (is_zero_group(t, g)) {
        memset(levels, 0, t->group);
    } else if (t->scales[g] == (scale ^ TK_HALF_SIGN) && !contains(levels, t->group, 2)) {
        for (size_t j = 0; j < t->group; j++)
            levels[j] = (int8_t)-levels[j];
    } else {
        return false;
    }
    t->scales[g] = scale;
    return true;
}

/* Tries to give groups `g` to `g + parts - 1` one scale, by trying each of theirs in turn. */
static bool unify(tile *t, size_t g, size_t parts)
{
    bool all_zero = true;
    for (size_t candidate = g; candidate < g + parts; candidate++) {
        if (is_zero_group(t, candidate))
            continue;
        all_zero = false;
        size_t part = g;
        while (part < g + parts && rescale(t, part, t->scales[candidate]))
            part++;
        if (part == g + parts)
            return true;
    }
    for (size_t part = g; all_zero && part < g + parts; part++)
        rescale(t, part, t->scales[g]);
    return all_zero;
}

/* Copies the first of every `parts` scales. Returns whether the others equal it, as is usual. */
TK_INLINE bool take_shared(const uint16_t *from, size_t count, size_t parts, uint16_t *to)
{
    unsigned differ = 0;
    for (size_t i = 0; i < count; i++) {
        to[i] = from[parts * i];
        for (size_t part = 1; part < parts; part++)
            differ |= from[parts * i + part] ^ from[parts * i];
    }
    return differ == 0;
}

static void join_scales(tile *t, size_t group, uint16_t *restrict scales)
{
    size_t parts = group / t->group, count = t->count / group;
    if (parts == 2 ? take_shared(t->scales, count, 2, scales)
                   : take_shared(t->scales, count, parts, scales))
        return;
    for (size_t i = 0; i < count; i++) {
        if (!unify(t, parts * i, parts))
            add_misfit(t, TK_MISFIT_SCALES, i * group);
        scales[i] = t->scales[parts * i];
    }
}

TK_INLINE void repeat(const uint16_t *from, size_t count, size_t parts, uint16_t *to)
{
    for (size_t i = 0; i < count; i++)
        for (size_t part = 0; part < parts; part++)
            to[parts * i + part] = from[i];
}

/* A constant lets the compiler vectorize the common case. */
static void split_scales(const tile *t, size_t group, uint16_t *restrict scales)
{
    if (t->group == 2 * group)
        repeat(t->scales, t->count / t->group, 2, scales);
    else
        repeat(t->scales, t->count / t->group, t->group / group, scales);
}

/* Q1_0 has no level 0, so a zero group cannot share a scale with one that is not. */
static void forbid_zeros_under_scales(tile *t, size_t group, const uint16_t *scales)
{
    for (size_t at = 0; t->fits && at < t->count; at += t->group)
        if ((scales[at / group] & TK_HALF_MAGNITUDE) != 0 && contains(t->levels + at, t->group, 0))
            add_misfit(t, TK_MISFIT_LEVEL_ZERO, at);
}

static void transcode_tile(tile *t, tk_type from, tk_type to, uint8_t *out)
{
    check_scales(t);
    if (tk_top_level(from) > tk_top_level(to))
        forbid_level(t, 2, TK_MISFIT_LEVEL_TWO);
    if (to == TK_Q1_0)
        forbid_level(t, 0, TK_MISFIT_LEVEL_ZERO);

    uint16_t regrouped[TK_TILE_GROUPS] = {0};
    size_t group = tk_type_about(to)->group;
    if (group > t->group)
        join_scales(t, group, regrouped);
    else if (group < t->group)
        split_scales(t, group, regrouped);
    const uint16_t *scales = group == t->group ? t->scales : regrouped;

    if (to == TK_Q1_0)
        forbid_zeros_under_scales(t, group, scales);
    if (t->fits)
        tk_pack(to, t->levels, scales, t->count, out);
}

static bool is_sequential_two_bit(tk_type type)
{
    return type == TK_PQ2_0 || type == TK_Q2_0_LEGACY || type == TK_Q2_0;
}

/* PQ2_0 and Q2_0 have the same code bytes, so only the scales move: 128 weights are one block of 34
 * bytes or two of 18. Returns false if a scale is not finite, or the two of a pair differ. */
static bool copy_two_bit(const uint8_t *in, bool from_q2_0, size_t count, uint8_t *out,
                         bool to_q2_0)
{
    bool ok = true;
    for (size_t at = 0; at < count;
         at += 128, in += from_q2_0 ? 36 : 34, out += to_q2_0 ? 36 : 34) {
        uint16_t scale = tk_load16(in);
        ok &= tk_half_is_finite(scale);
        ok &= tk_load16(in + (from_q2_0 ? 18 : 0)) == scale;
        memcpy(out, in, 18);
        tk_store16(out + 18, scale); /* for Q2_0; in PQ2_0 the codes overwrite it */
        memcpy(out + (to_q2_0 ? 20 : 18), in + (from_q2_0 ? 20 : 18), 16);
    }
    return ok;
}

/* Converts without unpacking to levels. Returns false if the general path is needed. */
static bool try_fast_path(tk_type from, const void *in, size_t count, tk_type to, void *out)
{
    const tk_codecs *codecs = tk_codecs_get();
    if (count % 128 != 0)
        return false;
    if (is_sequential_two_bit(from) && is_sequential_two_bit(to))
        return copy_two_bit(in, from == TK_Q2_0, count, out, to == TK_Q2_0);
    if (is_sequential_two_bit(from) && to == TK_PTQ1_0 && codecs->two_bit_to_base3)
        return codecs->two_bit_to_base3(in, from == TK_Q2_0, count / 128, out);
    if (from == TK_PTQ1_0 && is_sequential_two_bit(to) && codecs->base3_to_two_bit)
        return codecs->base3_to_two_bit(in, count / 128, out, to == TK_Q2_0);
    return false;
}

bool tk_transcode(tk_type from, const void *blocks, size_t count, tk_type to, void *out,
                  uint64_t first, tk_misfits *misfits)
{
    assert(tk_type_is_low_bit(from));
    assert(count % tk_type_about(from)->group == 0 && count % tk_type_about(to)->group == 0);
    if (try_fast_path(from, blocks, count, to, out))
        return true;
    if (!tk_codecs_get()->pack[to])
        return false;
    tile t;
    t.group = tk_type_about(from)->group;
    t.misfits = misfits;
    bool fits = true;
    for (size_t at = 0; at < count; at += TK_TILE) {
        t.count = tk_min(count - at, TK_TILE);
        t.first = first + at;
        t.fits = true;
        tk_unpack(from, (const uint8_t *)blocks + tk_type_size(from, at), t.count, t.levels,
                  t.scales);
        transcode_tile(&t, from, to, (uint8_t *)out + tk_type_size(to, at));
        fits &= t.fits;
    }
    return fits;
}
