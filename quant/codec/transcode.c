/* From one low-bit type to another through levels and scale bits, never through floats. */
#include "quant/codec/kernels.h"

#include "quant/codec/half.h"

typedef struct tile {
    _Alignas(64) int8_t levels[TK_TILE];
    uint16_t scales[TK_TILE_GROUPS];
    size_t count;
    size_t group;
    uint64_t first;
    tk_misfits *misfits;
    bool fits;
} tile;

static void misfit(tile *t, tk_misfit kind, size_t at)
{
    if (t->misfits->count[kind]++ == 0)
        t->misfits->first[kind] = t->first + at;
    t->fits = false;
}

static bool holds(const int8_t *levels, size_t count, int level)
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
            misfit(t, TK_MISFIT_NON_FINITE, g * t->group);
}

/* Deals with the groups that hold a level which the target lacks. One whose weights are all
 * zero anyway becomes plain zeros. */
static void forbid_level(tile *t, int level, tk_misfit kind)
{
    if (!holds(t->levels, t->count, level))
        return;
    for (size_t g = 0, at = 0; at < t->count; g++, at += t->group) {
        if (!holds(t->levels + at, t->group, level))
            continue;
        if (is_zero_group(t, g)) {
            memset(t->levels + at, 0, t->group);
            t->scales[g] = 0;
        } else {
            misfit(t, kind, at);
        }
    }
}

/* Rewrites group `g` for `scale`, if it can say the same weights with it. */
static bool rescale(tile *t, size_t g, uint16_t scale)
{
    int8_t *levels = t->levels + g * t->group;
    if (t->scales[g] == scale)
        return true;
    if (is_zero_group(t, g)) {
        memset(levels, 0, t->group);
    } else if (t->scales[g] == (scale ^ TK_HALF_SIGN) && !holds(levels, t->group, 2)) {
        for (size_t j = 0; j < t->group; j++)
            levels[j] = (int8_t)-levels[j];
    } else {
        return false;
    }
    t->scales[g] = scale;
    return true;
}

/* Gives groups `g` to `g + parts - 1` one scale, taken from one of them, if any serves. */
static bool unify(tile *t, size_t g, size_t parts)
{
    bool all_zero = true;
    for (size_t leader = g; leader < g + parts; leader++) {
        if (is_zero_group(t, leader))
            continue;
        all_zero = false;
        size_t part = g;
        while (part < g + parts && rescale(t, part, t->scales[leader]))
            part++;
        if (part == g + parts)
            return true;
    }
    for (size_t part = g; all_zero && part < g + parts; part++)
        rescale(t, part, t->scales[g]);
    return all_zero;
}

/* Takes each run's first scale, and says whether the others equal it, as they nearly always do. */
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

static void join(tile *t, size_t group, uint16_t *restrict scales)
{
    size_t parts = group / t->group, count = t->count / group;
    if (parts == 2 ? take_shared(t->scales, count, 2, scales)
                   : take_shared(t->scales, count, parts, scales))
        return;
    for (size_t i = 0; i < count; i++) {
        if (!unify(t, parts * i, parts))
            misfit(t, TK_MISFIT_SCALES, i * group);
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
static void split(const tile *t, size_t group, uint16_t *restrict scales)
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
        if ((scales[at / group] & TK_HALF_MAGNITUDE) != 0 && holds(t->levels + at, t->group, 0))
            misfit(t, TK_MISFIT_LEVEL_ZERO, at);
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
        join(t, group, regrouped);
    else if (group < t->group)
        split(t, group, regrouped);
    const uint16_t *scales = group == t->group ? t->scales : regrouped;

    if (to == TK_Q1_0)
        forbid_zeros_under_scales(t, group, scales);
    if (t->fits)
        tk_pack(to, t->levels, scales, t->count, out);
}

static bool has_pairs_in_a_row(tk_type type)
{
    return type == TK_PQ2_0 || type == TK_Q2_0_LEGACY || type == TK_Q2_0;
}

/* These types have the same code bytes, so only the scales move. Each run of 128 weights is one
 * block of 34 bytes or two of 18. Returns false if some scale needs a closer look. */
static bool move_pairs(const uint8_t *in, bool from_halves, size_t count, uint8_t *out,
                       bool to_halves)
{
    bool plain = true;
    for (size_t at = 0; at < count;
         at += 128, in += from_halves ? 36 : 34, out += to_halves ? 36 : 34) {
        uint16_t scale = tk_load16(in);
        plain &= tk_half_is_finite(scale);
        plain &= tk_load16(in + (from_halves ? 18 : 0)) == scale;
        memcpy(out, in, 18);
        tk_store16(out + 18, scale); /* the codes overwrite it in a whole block */
        memcpy(out + (to_halves ? 20 : 18), in + (from_halves ? 20 : 18), 16);
    }
    return plain;
}

/* The busiest conversions need no levels, as long as every block carries over just as it is. */
static bool take_short_cut(tk_type from, const void *in, size_t count, tk_type to, void *out)
{
    const tk_codecs *codecs = tk_codecs_get();
    if (count % 128 != 0)
        return false;
    if (has_pairs_in_a_row(from) && has_pairs_in_a_row(to))
        return move_pairs(in, from == TK_Q2_0, count, out, to == TK_Q2_0);
    if (has_pairs_in_a_row(from) && to == TK_PTQ1_0 && codecs->pairs_to_base3)
        return codecs->pairs_to_base3(in, from == TK_Q2_0, count / 128, out);
    if (from == TK_PTQ1_0 && has_pairs_in_a_row(to) && codecs->base3_to_pairs)
        return codecs->base3_to_pairs(in, count / 128, out, to == TK_Q2_0);
    return false;
}

bool tk_transcode(tk_type from, const void *blocks, size_t count, tk_type to, void *out,
                  uint64_t first, tk_misfits *misfits)
{
    if (take_short_cut(from, blocks, count, to, out))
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
