/* The search that encodes K-quants and their relatives. It does the job of ggml's make_qx_quants
 * and make_qkx2_quants and their callers, for every type of grids.h that has no codebook. It
 * minimizes the squared error, weighted by importance if there is any, in three steps:
 *
 * 1. Each slice gets its best line, weight = scale × level - offset, as if the scale and the offset
 *    could be any floats. A trial maps the slice's extreme weights to near the ends of the grid,
 *    rounds the weights to levels, and fits a line to those by least squares. The best trial wins.
 * 2. The block gets the fp16 factors d and m whose integer multiples come closest to the scales and
 *    the offsets of its slices. Each slice counts by how much its error would grow.
 * 3. Each slice tries the integers s that are nearest to scale / d, with an o to match, and keeps
 *    the one whose error is least once the weights are rounded again.
 *
 * A block whose slices are all ternary skips steps 1 and 3. It keeps its levels, which the trials
 * of step 1 would not find, so only its scales are rounded, and step 2 tries every factor for them.
 *
 * Each lane of a vector holds a different block, and lanes never mix. So the code reads as scalar
 * code with `pick` for its branches, and gives the same bytes at any width. Include it after a
 * version of lanes.h, to get `search`. */
#ifndef TK_QUANT_SEARCH_BLOCKS_H
#define TK_QUANT_SEARCH_BLOCKS_H

#include "core/bytes.h"
#include "quant/search/points.h"
#include "quant/search/slice.h"

#include <assert.h>

/* The fraction of a slice's mean importance that smooth_importance adds to each weight's. */
#define IMPORTANCE_SMOOTHING 0.016F

/* LANES blocks, transposed: weights[j] has weight j of each block. */
typedef struct batch {
    const tk_grid *grid;
    const tk_effort *effort;
    size_t size, slices; /* of a block */
    floats weights[TK_MAX_GROUP], importance[TK_MAX_GROUP];
    ints codes[TK_MAX_GROUP / 4];
    floats error, signal;
} batch;

/* The result of steps 2 and 3. */
typedef struct factors {
    floats d, m;
    floats s[TK_MOST_SLICES], o[TK_MOST_SLICES];
} factors;

/* Slice `index` of a batch, given its first slice. */
KERNEL TK_INLINE slice slice_at(slice s, size_t index)
{
    s.weights += index * s.grid->slice;
    s.importance += index * s.grid->slice;
    return s;
}

static inline float term(tk_series series, int index)
{
    return series.first + series.step * (float)index;
}

KERNEL TK_INLINE void keep_better(fit *best, fit f)
{
    ints better = f.gain > best->gain;
    best->line.scale = pick(better, f.line.scale, best->line.scale);
    best->line.offset = pick(better, f.line.offset, best->line.offset);
    best->levels = pick(better, f.levels, best->levels);
    best->squares = pick(better, f.squares, best->squares);
    best->gain = greater(f.gain, best->gain);
}

/* Step 1. Without an offset, the weight of largest magnitude is tried at each end of the grid. */
KERNEL TK_INLINE fit fit_slice(slice s, const tk_effort *e, const slice_stats *o)
{
    const tk_grid *g = s.grid;
    fit best = {.gain = splat(-INFINITY)};
    if (s.spacing == TK_SPACING_OFFSET) {
        floats least = g->s_low == g->s_high ? o->least : lesser(o->least, splat(0));
        floats range = o->most - least, inverse = ratio(splat(1), range);
        for (int i = 0; i < e->below.count * e->above.count; i++) {
            float below = term(e->below, i % e->below.count);
            float steps = below + g->high + term(e->above, i / e->below.count);
            keep_better(&best, fit_trial(s, o, inverse * steps, -least - range * (below / steps)));
        }
    } else {
        floats inverse = ratio(splat(1), pick(o->most > -o->least, o->most, o->least));
        for (int i = 0; i < e->below.count + e->above.count; i++) {
            float end = i < e->below.count ? g->low - term(e->below, i)
                                           : g->high + term(e->above, i - e->below.count);
            keep_better(&best, fit_trial(s, o, inverse * end, splat(0)));
        }
    }
    return best;
}

KERNEL TK_INLINE floats nearest_multiple(const tk_grid *g, floats x)
{
    return round_into(x, splat(g->s_low), splat(g->s_high));
}

/* The scales, or the offsets, that multiples of one factor must approximate. An error of x in
 * values[i] costs costs[i] × x². */
typedef struct targets {
    size_t count;
    floats values[TK_MOST_SLICES], costs[TK_MOST_SLICES];
} targets;

/* Returns the s, and sets the `level` from 1 to `levels`, whose product is nearest to `x`. */
KERNEL TK_INLINE floats nearest_product(const tk_grid *g, floats x, int levels, floats *level)
{
    floats best = nearest_multiple(g, x);
    *level = splat(1);
    for (int l = 2; l <= levels; l++) {
        floats s = nearest_multiple(g, x * (1 / (float)l));
        ints better = magnitude(x - s * (float)l) < magnitude(x - best * *level);
        best = pick(better, s, best);
        *level = pick(better, splat((float)l), *level);
    }
    return best;
}

/* Rounds a factor to fp16. A subnormal that came out much too small is raised by one step, since it
 * would put the largest target out of reach. */
KERNEL TK_INLINE floats round_factor(floats exact)
{
    floats d = round_to_half(exact);
    ints is_short = magnitude(exact) > magnitude(d) * (1 + 0x1p-7F);
    return d + only_if(is_short, with_sign_of(exact, splat(0x1p-24F)));
}

/* Step 2. The first try maps the largest target to the largest multiple, the second to the next,
 * and so on. Each rounds the other targets to multiples, and fits the factor to those by least
 * squares. `levels` is 1, except for a ternary block, whose +1 may become a higher level. */
KERNEL static floats choose_factor(const tk_grid *g, const targets *t, int tries, int levels)
{
    if (g->s_low == g->s_high)
        return round_to_half(t->values[0]);
    floats peak = {0}, best = {0}, least = splat(INFINITY);
    for (size_t i = 0; i < t->count; i++)
        peak = pick(magnitude(t->values[i]) > magnitude(peak), t->values[i], peak);
    float top = (float)levels * (g->s_low < 0 ? g->s_low : g->s_high);
    if (tries == 1)
        return round_factor(peak / top);
    for (int k = 0; k < tries; k++) {
        floats inverse = ratio(splat(top - copysignf((float)k, top)), peak);
        floats multiples[TK_MOST_SLICES], cross = {0}, squares = {0}, cost = {0}, level;
        for (size_t i = 0; i < t->count; i++) {
            multiples[i] = nearest_product(g, t->values[i] * inverse, levels, &level);
            multiples[i] *= level;
            cross += t->costs[i] * multiples[i] * t->values[i];
            squares += t->costs[i] * multiples[i] * multiples[i];
        }
        floats d = round_factor(pick(squares > 0, cross / squares, peak / top));
        for (size_t i = 0; i < t->count; i++) {
            floats difference = t->values[i] - d * multiples[i];
            cost += t->costs[i] * difference * difference;
        }
        best = pick((cost < least) | -(k == 0), d, best);
        least = lesser(cost, least);
    }
    return best;
}

/* Step 3. The offset follows the scale, so that the line keeps its value at the mean level. */
KERNEL TK_INLINE void choose_multiples(slice s, int tries, const fit *ideal, floats mean,
                                       factors *f, size_t i)
{
    floats centre = ratio(ideal->line.scale, f->d), per_m = ratio(splat(1), f->m);
    floats least = splat(INFINITY), best_s = {0}, best_o = {0};
    for (int k = 0; k < tries; k++) {
        floats try_s = nearest_multiple(s.grid, centre + (float)(2 * k + 1 - tries) / 2);
        floats offset = ideal->line.offset + (f->d * try_s - ideal->line.scale) * mean;
        floats try_o = nearest_multiple(s.grid, offset * per_m);
        floats error = tries > 1 ? line_error(s, (line){f->d * try_s, f->m * try_o}) : splat(0);
        ints better = (error < least) | -(k == 0);
        best_s = pick(better, try_s, best_s);
        best_o = pick(better, try_o, best_o);
        least = lesser(error, least);
    }
    f->s[i] = best_s;
    f->o[i] = best_o;
}

KERNEL TK_INLINE void fit_block(const batch *b, slice first, factors *f)
{
    fit fits[TK_MOST_SLICES];
    floats means[TK_MOST_SLICES];
    targets scales, offsets;
    scales.count = offsets.count = b->slices;
    bool has_offset = first.spacing == TK_SPACING_OFFSET;
    for (size_t i = 0; i < b->slices; i++) {
        slice_stats o = measure_slice(slice_at(first, i));
        fits[i] = fit_slice(slice_at(first, i), b->effort, &o);
        scales.values[i] = fits[i].line.scale;
        scales.costs[i] = fits[i].squares;
        means[i] = splat(0);
        if (has_offset) {
            means[i] = ratio(fits[i].levels, o.count);
            scales.costs[i] = greater(fits[i].squares - means[i] * fits[i].levels, splat(0));
            offsets.values[i] = fits[i].line.offset;
            offsets.costs[i] = o.count;
        }
    }
    f->d = choose_factor(b->grid, &scales, b->effort->factors, 1);
    f->m = has_offset ? choose_factor(b->grid, &offsets, b->effort->factors, 1) : splat(0);
    for (size_t i = 0; i < b->slices; i++)
        choose_multiples(slice_at(first, i), b->effort->multiples, &fits[i], means[i], f, i);
}

/* Shortens a list of targets, since neighbouring slices of ternary weights mostly share a scale. In
 * each lane, a run of equal values puts all its cost on its first. A target that is first in no
 * lane then costs nothing, and is dropped. */
KERNEL static void merge_runs(const targets *all, targets *merged)
{
    floats run = {0};
    merged->count = 0;
    for (size_t i = all->count; i-- > 0;) {
        ints is_first = i > 0 ? all->values[i] != all->values[i - 1] : ~(ints){0};
        run += all->costs[i];
        merged->values[merged->count] = all->values[i];
        merged->costs[merged->count] = only_if(is_first, run);
        merged->count += any(is_first);
        run = only_if(~is_first, run);
    }
}

/* Returns a mask of the lanes in which each slice holds only -a, 0 and +a, for an a of its own. For
 * those lanes it sets factors that keep the levels. Any offset is made equal to the scale, so that
 * zero stays exactly zero. */
KERNEL static ints keep_ternary(const batch *b, bool is_weighted, factors *f)
{
    const tk_grid *g = b->grid;
    targets peaks, merged;
    peaks.count = b->slices;
    ints ternary = ~(ints){0};
    for (size_t i = 0; i < b->slices; i++) {
        const floats *w = b->weights + i * g->slice, *importance = b->importance + i * g->slice;
        floats peak = {0}, cost = {0};
        for (size_t j = 0; j < g->slice; j++)
            peak = greater(magnitude(w[j]), peak);
        for (size_t j = 0; j < g->slice; j++) {
            ints at_peak = magnitude(w[j]) == peak;
            ternary &= at_peak | (w[j] == 0);
            cost += only_if(at_peak, is_weighted ? importance[j] : splat(1));
        }
        if (!any(ternary))
            return ternary;
        peaks.values[i] = peak;
        peaks.costs[i] = cost;
    }
    merge_runs(&peaks, &merged);
    int levels = g->ternary_levels;
    f->d = f->m = choose_factor(g, &merged, levels * (int)fmaxf(-g->s_low, g->s_high), levels);
    for (size_t i = 0; i < b->slices; i++) {
        floats level;
        f->s[i] = f->o[i] = nearest_product(g, ratio(peaks.values[i], f->d), levels, &level);
    }
    return ternary;
}

/* If one weight has nearly all the importance, any line through it fits about as well as another,
 * and single precision cannot tell which is best. A little importance for every weight keeps the
 * fit well conditioned. */
KERNEL static void smooth_importance(batch *b)
{
    size_t size = b->grid->slice;
    for (floats *at = b->importance; at < b->importance + b->size; at += size) {
        floats sum = {0};
        for (size_t j = 0; j < size; j++)
            sum += at[j];
        for (size_t j = 0; j < size; j++)
            at[j] += sum * (IMPORTANCE_SMOOTHING / (float)size);
    }
}

KERNEL TK_INLINE void search_batch(batch *b, tk_spacing spacing, bool is_weighted, factors *f)
{
    slice first = {b->grid, spacing, is_weighted, b->weights, b->importance};
    factors kept;
    ints ternary = b->grid->ternary_levels ? keep_ternary(b, is_weighted, &kept) : (ints){0};
    if (any(~ternary))
        fit_block(b, first, f);
    for (size_t i = 0; any(ternary) && i < b->slices; i++) {
        f->d = pick(ternary, kept.d, f->d);
        f->m = pick(ternary, kept.m, f->m);
        f->s[i] = pick(ternary, kept.s[i], f->s[i]);
        f->o[i] = pick(ternary, kept.o[i], f->o[i]);
    }
    b->error = b->signal = splat(0);
    for (size_t i = 0; i < b->slices; i++)
        quantize_slice(slice_at(first, i), (line){f->d * f->s[i], f->m * f->o[i]},
                       b->codes + i * b->grid->slice / 4, &b->error, &b->signal);
}

KERNEL TK_INLINE void specialize_weighting(batch *b, tk_spacing spacing, bool is_weighted,
                                           factors *f)
{
    if (is_weighted)
        search_batch(b, spacing, true, f);
    else
        search_batch(b, spacing, false, f);
}

/* Copies the block in one lane to `codes`. */
KERNEL static void save_block(const batch *b, const factors *f, size_t lane, size_t block,
                              tk_codes *codes)
{
    codes->d[block] = tk_half_from_float(f->d[lane]);
    codes->m[block] = tk_half_from_float(f->m[lane]);
    for (size_t i = 0, slices = b->slices; i < slices; i++) {
        codes->s[block * slices + i] = (int8_t)f->s[i][lane];
        codes->o[block * slices + i] = (int8_t)f->o[i][lane];
    }
#pragma GCC unroll 8
    for (size_t j = 0, size = b->size; j < size; j += 4)
        tk_store32(codes->q + block * size + j, (uint32_t)b->codes[j / 4][lane]);
}

KERNEL static tk_loss search(tk_type type, const float *weights, const float *importance,
                             size_t count, tk_codes *codes)
{
    batch b;
    b.grid = tk_grid_of(type);
    b.effort = tk_effort_for(type, importance);
    b.size = tk_type_about(type)->group;
    assert(b.grid && count <= TK_TILE && count % b.size == 0);
    if (b.grid->codebook)
        return search_points(type, weights, importance, count, codes);
    b.slices = b.size / b.grid->slice;
    factors f = {0};
    tk_loss loss = {0};
    for (size_t block = 0, total = count / b.size; block < total; block += LANES) {
        size_t blocks = tk_min(total - block, LANES);
        load_blocks(weights + block * b.size, b.size, blocks, b.weights);
        if (importance)
            load_blocks(importance + block * b.size, b.size, blocks, b.importance);
        if (importance && b.grid->spacing == TK_SPACING_OFFSET)
            smooth_importance(&b);
        if (b.grid->spacing == TK_SPACING_EVEN)
            specialize_weighting(&b, TK_SPACING_EVEN, importance, &f);
        else if (b.grid->spacing == TK_SPACING_OFFSET)
            specialize_weighting(&b, TK_SPACING_OFFSET, importance, &f);
        else
            specialize_weighting(&b, TK_SPACING_IQ4, importance, &f);
        for (size_t lane = 0; lane < blocks; lane++) {
            save_block(&b, &f, lane, block + lane, codes);
            loss.error += b.error[lane];
            loss.signal += b.signal[lane];
        }
    }
    return loss;
}

#endif
