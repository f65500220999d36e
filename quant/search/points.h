/* The search that encodes the IQ2 and IQ3 types, whose levels come from a codebook (grids.h). ggml
 * calls that a grid, and its points entries.
 *
 * ggml rounds each weight by itself, and looks among the neighbours if that gives no point of the
 * codebook. This tries every point instead, which takes only an addition and a comparison: the cost
 * of a point is that of its first half plus that of its second, and there are few different halves.
 *
 * A slice's scale has so few steps that they can be tried as they are. So a block first gets its d,
 * from rough guesses at its slices' scales, and then each slice tries the s around its guess. Last,
 * d is fitted to the result.
 *
 * Each lane of a vector holds a different slice, so the bytes are the same at any width. Include
 * this after a version of lanes.h. */
#ifndef TK_QUANT_SEARCH_POINTS_H
#define TK_QUANT_SEARCH_POINTS_H

#include "core/bytes.h"
#include "quant/search/arithmetic.h"
#include "quant/search/grids.h"

#include <assert.h>

enum { LARGEST_SLICE = 32, POINT_MASK = 0xFFFF };

/* Tuned on trained weights: the highest level is at least this many times a slice's root mean
 * square, and a block's largest guess is this many times its d, which leaves room below the highest
 * s. */
#define LEAST_REACH 1.6F
#define LARGEST_GUESS 26

#define LEAST_HALF 0x1p-24F

/* The factor by which the last fit may change d, so that one weight does not ruin its block. */
#define MOST_REFIT 1.5F

/* What the nibbles of a point may cost. A nibble has the codes of one weight, or of two. */
typedef struct nibble_costs {
    unsigned count; /* of values, from 0 */
    floats of[4][16];
} nibble_costs;

KERNEL TK_INLINE floats level_cost(const tk_codebook *book, unsigned code, floats x,
                                   floats importance)
{
    floats difference = x - (float)book->levels[code];
    return importance * difference * difference;
}

KERNEL TK_INLINE void price_nibbles(const tk_codebook *book, const floats *x,
                                    const floats *importance, nibble_costs *costs)
{
    costs->count = book->length == 4 ? 8 : 11; /* two codes of IQ2 are at most 0b1010 */
    for (size_t i = 0; i < 4; i++)
        for (unsigned n = 0; n < costs->count; n++)
            costs->of[i][n] =
                book->length == 4
                    ? level_cost(book, n, x[i], importance[i])
                    : level_cost(book, n & 3, x[2 * i], importance[2 * i]) +
                          level_cost(book, n >> 2, x[2 * i + 1], importance[2 * i + 1]);
}

/* The point that is nearest to `x`. Each takes the place of its cost's low bits, so that one
 * minimum finds it. The eight bits that are left of the cost are enough to choose by. If no cost is
 * finite, the result is 0, which every codebook has. */
KERNEL static ints nearest_point(const tk_codebook *book, const floats *x, const floats *importance)
{
    enum { CHAINS = 4 }; /* minima in flight */
    nibble_costs costs;
    floats halves[2][256], best[CHAINS];
    price_nibbles(book, x, importance, &costs);
    for (size_t half = 0; half < 2; half++)
        for (size_t high = 0; high < costs.count; high++)
            for (size_t low = 0; low < costs.count; low++)
                halves[half][high << 4 | low] =
                    costs.of[2 * half][low] + costs.of[2 * half + 1][high];
    for (size_t i = 0; i < CHAINS; i++)
        best[i] = splat(INFINITY);
    for (const uint16_t *p = book->points; p < book->points + book->count; p += CHAINS) {
#pragma GCC unroll 4
        for (size_t i = 0; i < CHAINS; i++) {
            floats cost = halves[0][p[i] & 255] + halves[1][p[i] >> 8];
            best[i] = lesser((floats)(((ints)cost & ~POINT_MASK) | p[i]), best[i]);
        }
    }
    return (ints)lesser(lesser(best[0], best[1]), lesser(best[2], best[3])) & POINT_MASK;
}

/* Makes the number of negative signs in a run even, by changing the one where that costs least. */
KERNEL TK_INLINE void even_out_signs(const floats *x, const floats *importance, ints *signs)
{
    ints odd = {0}, which = {0};
    floats least = splat(INFINITY);
    for (int j = 0; j < TK_RUN; j++) {
        floats cost = importance[j] * magnitude(x[j]);
        which = (ints)pick(cost < least, (floats)((ints){0} + j), (floats)which);
        least = lesser(cost, least);
        odd ^= signs[j];
    }
    for (int j = 0; j < TK_RUN; j++)
        signs[j] ^= odd & (which == j);
}

/* The signed values of the codebook that are nearest to a run of `x`. */
KERNEL static void nearest_run(const tk_grid *g, const floats *x, const floats *importance,
                               floats *values)
{
    const tk_codebook *book = g->codebook;
    int bits = 16 / (int)book->length, codes = book->length == 4 ? 8 : 3;
    ints signs[TK_RUN], point = {0};
    floats positive[TK_RUN];
    for (size_t j = 0; j < TK_RUN; j++)
        signs[j] = (ints)x[j] & INT32_MIN;
    if (g->has_even_signs)
        even_out_signs(x, importance, signs);
    for (size_t j = 0; j < TK_RUN; j++)
        positive[j] = (floats)((ints)x[j] ^ signs[j]);
    int mask = (1 << bits) - 1;
    for (size_t j = 0; j < TK_RUN; j++, point >>= bits) {
        if (j % book->length == 0)
            point = nearest_point(book, positive + j, importance + j);
        floats value = {0};
        for (int code = 0; code < codes; code++)
            value += only_if((point & mask) == code, splat(book->levels[code]));
        values[j] = (floats)((ints)value | signs[j]);
    }
}

KERNEL static void round_runs(tk_type type, const float *positions, const float *importance,
                              size_t count, float *levels)
{
    const tk_grid *g = tk_grid_of(type);
    assert(g && g->codebook && count % LANES == 0);
    for (size_t at = 0; at < count; at += LANES) {
        floats x[TK_RUN], weights[TK_RUN], values[TK_RUN];
        for (size_t j = 0; j < TK_RUN; j++) {
            x[j] = load(positions + j * count + at) * (1 / g->unit);
            weights[j] = splat(importance[j]);
        }
        nearest_run(g, x, weights, values);
        for (size_t j = 0; j < TK_RUN; j++)
            store(levels + j * count + at, values[j] * g->unit);
    }
}

/* LANES slices, transposed, with the best s that has been tried for them. */
typedef struct candidates {
    floats weights[LARGEST_SLICE], importance[LARGEST_SLICE];
    floats s, cost, values[LARGEST_SLICE];
} candidates;

KERNEL static void try_multiple(const tk_grid *g, candidates *all, floats d, floats s,
                                bool is_first)
{
    floats scale = d * s * g->unit, inverse = ratio(splat(1), scale), cost = {0};
    floats x[LARGEST_SLICE], values[LARGEST_SLICE];
    for (size_t first = 0; first < g->slice; first += TK_RUN) {
        for (size_t j = first; j < first + TK_RUN; j++)
            x[j] = all->weights[j] * inverse;
        nearest_run(g, x + first, all->importance + first, values + first);
        for (size_t j = first; j < first + TK_RUN; j++) {
            floats difference = all->weights[j] - scale * values[j];
            cost += all->importance[j] * difference * difference;
        }
    }
    ints better = (cost < all->cost) | -is_first;
    all->s = pick(better, s, all->s);
    all->cost = pick(better, cost, all->cost);
    for (size_t j = 0; j < g->slice; j++)
        all->values[j] = pick(better, values[j], all->values[j]);
}

KERNEL TK_INLINE floats nearest_odd(floats x, float most)
{
    return 2 * round_into((x - 1) / 2, splat(0), splat((most - 1) / 2)) + 1;
}

/* The s that suits the best levels so far, by least squares. */
KERNEL static floats refit_multiple(const tk_grid *g, const candidates *all, floats d)
{
    floats cross = {0}, squares = {0};
    for (size_t j = 0; j < g->slice; j++) {
        cross += all->importance[j] * all->values[j] * all->weights[j];
        squares += all->importance[j] * all->values[j] * all->values[j];
    }
    return nearest_odd(ratio(cross, squares * d * g->unit), g->s_high);
}

/* Tries `tries` odd numbers around `guess`, moved as far as they must be to lie in the grid. There
 * is no level 0, so a small weight that matters much may need a far lower one. */
KERNEL static void choose_odd_multiples(const tk_grid *g, candidates *all, floats d, floats guess,
                                        int tries)
{
    float span = 2 * (float)(tries - 1);
    floats first = nearest_odd(ratio(guess, d) - span / 2, g->s_high - span);
    for (int k = 0; k < tries; k++)
        try_multiple(g, all, d, first + 2 * (float)k, k == 0);
    floats s = refit_multiple(g, all, d);
    if (any(s < first))
        try_multiple(g, all, d, pick(s < first, s, all->s), false);
}

/* The scale that suits the bulk of a slice, unless its largest weight needs more. */
static float guess_scale(const tk_grid *g, const tk_effort *e, const float *weights)
{
    float peak = 0, squares = 0;
    for (size_t j = 0; j < g->slice; j++) {
        peak = fabsf(weights[j]) > peak ? fabsf(weights[j]) : peak;
        squares += weights[j] * weights[j];
    }
    return fmaxf(LEAST_REACH * sqrtf(squares / (float)g->slice) / g->high,
                 peak / (g->high + e->above.first));
}

/* Sets each slice's guess, and its block's d. */
static void choose_factors(const tk_grid *g, const tk_effort *e, const float *weights,
                           size_t blocks, float *guesses, float *factors, tk_codes *codes)
{
    size_t each = TK_MAX_GROUP / g->slice;
    for (size_t block = 0; block < blocks; block++) {
        float most = 0;
        for (size_t i = block * each; i < (block + 1) * each; i++)
            most = fmaxf(most, guesses[i] = guess_scale(g, e, weights + i * g->slice));
        codes->d[block] =
            tk_half_from_float(most > 0 ? fmaxf(most / LARGEST_GUESS, LEAST_HALF) : 0);
        codes->m[block] = 0;
        for (size_t i = block * each; i < (block + 1) * each; i++)
            factors[i] = tk_half_to_float(codes->d[block]);
    }
}

KERNEL static void save_slice(const tk_grid *g, const candidates *all, size_t lane, size_t index,
                              tk_codes *codes)
{
    codes->s[index] = (int8_t)all->s[lane];
    codes->o[index] = 0;
    for (size_t j = 0; j < g->slice; j++)
        codes->q[index * g->slice + j] = (uint8_t)(int8_t)all->values[j][lane];
}

/* Fits a block's d to its levels by least squares, and returns its loss. That matters where one
 * weight has nearly all the importance, which no s could meet closely enough. */
static tk_loss refit_factor(const tk_grid *g, const float *weights, const float *importance,
                            size_t block, tk_codes *codes)
{
    size_t first = block * TK_MAX_GROUP;
    float units[TK_MAX_GROUP], cross = 0, squares = 0, error = 0, signal = 0;
    for (size_t j = 0; j < TK_MAX_GROUP; j += g->slice) {
        size_t index = (first + j) / g->slice;
        float step = g->unit * (float)codes->s[index];
        for (size_t k = j; k < j + g->slice; k++)
            units[k] = step * (float)(int8_t)codes->q[first + k];
    }
    for (size_t j = 0; j < TK_MAX_GROUP; j++) {
        float weighed = importance ? importance[first + j] * units[j] : units[j];
        cross += weighed * weights[first + j];
        squares += weighed * units[j];
    }
    float d = tk_half_to_float(codes->d[block]);
    codes->d[block] =
        tk_half_from_float(fminf(fmaxf(cross / squares, d / MOST_REFIT), d * MOST_REFIT));
    d = tk_half_to_float(codes->d[block]);
    for (size_t j = 0; j < TK_MAX_GROUP; j++) {
        float weight = weights[first + j], difference = weight - d * units[j];
        error += difference * difference;
        signal += weight * weight;
    }
    return (tk_loss){error, signal};
}

KERNEL static tk_loss search_points(tk_type type, const float *weights, const float *importance,
                                    size_t count, tk_codes *codes)
{
    const tk_grid *g = tk_grid_of(type);
    const tk_effort *e = tk_effort_for(type, importance);
    assert(g && count <= TK_TILE && count % TK_MAX_GROUP == 0);
    float guesses[TK_TILE / TK_SMALLEST_SLICE], factors[TK_TILE / TK_SMALLEST_SLICE];
    choose_factors(g, e, weights, count / TK_MAX_GROUP, guesses, factors, codes);
    candidates all = {0};
    for (size_t j = 0; j < LARGEST_SLICE; j++)
        all.importance[j] = splat(1);
    for (size_t first = 0, total = count / g->slice; first < total; first += LANES) {
        size_t lanes = tk_min(total - first, LANES);
        load_blocks(weights + first * g->slice, g->slice, lanes, all.weights);
        if (importance)
            load_blocks(importance + first * g->slice, g->slice, lanes, all.importance);
        choose_odd_multiples(g, &all, load_some(factors + first, lanes),
                             load_some(guesses + first, lanes), e->multiples);
        for (size_t lane = 0; lane < lanes; lane++)
            save_slice(g, &all, lane, first + lane, codes);
    }
    tk_loss loss = {0};
    for (size_t block = 0; block < count / TK_MAX_GROUP; block++)
        tk_loss_add(&loss, refit_factor(g, weights, importance, block, codes));
    return loss;
}

#endif
