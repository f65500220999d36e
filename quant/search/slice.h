/* The loops over one slice of weights, where the search of blocks.h spends its time. Each lane
 * holds a slice of a different block. Sums are weighted by importance unless a comment says
 * otherwise. */
#ifndef TK_QUANT_SEARCH_SLICE_H
#define TK_QUANT_SEARCH_SLICE_H

#include "quant/codec/block32.h"
#include "quant/search/arithmetic.h"
#include "quant/search/grids.h"

/* `spacing` and `is_weighted` are constants wherever speed matters, so each loop is specialized. */
typedef struct slice {
    const tk_grid *grid;
    tk_spacing spacing;
    bool is_weighted;
    const floats *weights, *importance;
} slice;

/* weight = scale × level - offset */
typedef struct line {
    floats scale, offset;
} line;

/* A least-squares line, and sums over the levels l that it was fitted to. */
typedef struct fit {
    line line;
    floats gain;    /* Σw² minus the squared error, so more is better */
    floats levels;  /* Σl */
    floats squares; /* Σl² */
} fit;

KERNEL TK_INLINE floats weigh(slice s, size_t j, floats x)
{
    return s.is_weighted ? s.importance[j] * x : x;
}

/* The IQ4 level that is nearest to `x`, or its index. It counts the midpoints below `x`. */
KERNEL TK_INLINE floats nearest_iq4(floats x, bool as_index)
{
    static const int32_t values[16] = {TK_IQ4_VALUES};
    ints sum = (ints){0} + (as_index ? 0 : values[0]);
#pragma GCC unroll 15
    for (size_t i = 1; i < 16; i++)
        sum += (x > (float)(values[i - 1] + values[i]) / 2) &
               (as_index ? 1 : values[i] - values[i - 1]);
    return __builtin_convertvector(sum, floats);
}

/* Where weight j lies on the scale of levels, before rounding. `inverse` is 1 / scale. */
KERNEL TK_INLINE floats position(slice s, size_t j, floats inverse, floats offset)
{
    return (s.spacing == TK_SPACING_OFFSET ? s.weights[j] + offset : s.weights[j]) * inverse;
}

KERNEL TK_INLINE floats nearest_level(slice s, floats position)
{
    return s.spacing == TK_SPACING_IQ4
               ? nearest_iq4(position, false)
               : round_into(position, splat(s.grid->low), splat(s.grid->high));
}

/* Weight j minus its decoded value, which is computed bit for bit as the decoder does. */
KERNEL TK_INLINE floats residual(slice s, size_t j, line l, floats level)
{
    floats product = l.scale * level;
    return s.weights[j] - (s.spacing == TK_SPACING_OFFSET ? product - l.offset : product);
}

/* What does not depend on the levels: the extreme weights, Σ1 and Σw. */
typedef struct slice_stats {
    floats least, most;
    floats count, sum;
} slice_stats;

KERNEL TK_INLINE slice_stats measure_slice(slice s)
{
    slice_stats o = {s.weights[0], s.weights[0]};
    for (size_t j = 0; j < s.grid->slice; j++) {
        o.least = lesser(o.least, s.weights[j]);
        o.most = greater(o.most, s.weights[j]);
        o.count += weigh(s, j, splat(1));
        o.sum += weigh(s, j, s.weights[j]);
    }
    return o;
}

/* Rounds the weights by a trial line, and returns the least-squares line for those levels. Where o
 * cannot be negative but the offset would be, it returns the best line with no offset. */
KERNEL TK_INLINE fit fit_trial(slice s, const slice_stats *o, floats inverse, floats offset)
{
    fit f = {0};
    floats cross = {0};
#pragma GCC unroll 4
    for (size_t j = 0; j < s.grid->slice; j++) {
        floats level = nearest_level(s, position(s, j, inverse, offset));
        floats weighed = weigh(s, j, level);
        f.levels += weighed;
        f.squares += weighed * level;
        cross += weighed * s.weights[j];
    }
    f.line.scale = ratio(cross, f.squares);
    if (s.spacing == TK_SPACING_OFFSET) {
        floats determinant = o->count * f.squares - f.levels * f.levels;
        floats scale = only_if(determinant > 0x1p-16F * o->count * f.squares,
                               (o->count * cross - f.levels * o->sum) / determinant);
        floats shift = ratio(scale * f.levels - o->sum, o->count);
        ints allowed = (shift >= 0) | -(s.grid->s_low == s.grid->s_high);
        f.line = (line){pick(allowed, scale, f.line.scale), only_if(allowed, shift)};
    }
    f.gain = f.line.scale * cross - f.line.offset * o->sum;
    return f;
}

/* The squared error if the weights are rounded by this line, with no refitting. */
KERNEL TK_INLINE floats line_error(slice s, line l)
{
    floats inverse = ratio(splat(1), l.scale), error = {0};
#pragma GCC unroll 4
    for (size_t j = 0; j < s.grid->slice; j++) {
        floats difference = residual(s, j, l, nearest_level(s, position(s, j, inverse, l.offset)));
        error += weigh(s, j, difference) * difference;
    }
    return error;
}

/* Rounds the weights by their final line, and packs four codes into each of `codes`. Adds the
 * squared error to `*error` and the squared weights to `*signal`, both unweighted. */
KERNEL TK_INLINE void quantize_slice(slice s, line l, ints *codes, floats *error, floats *signal)
{
    floats inverse = ratio(splat(1), l.scale), errors = {0}, squares = {0};
    for (size_t first = 0; first < s.grid->slice; first += 4) {
        ints four = {0};
#pragma GCC unroll 4
        for (size_t j = first; j < first + 4; j++) {
            floats x = position(s, j, inverse, l.offset), level = nearest_level(s, x);
            floats difference = residual(s, j, l, level);
            errors += difference * difference;
            squares += s.weights[j] * s.weights[j];
            floats code = s.spacing == TK_SPACING_IQ4 ? nearest_iq4(x, true) : level - s.grid->low;
            four |= to_ints(code) << 8 * (int)(j - first);
        }
        codes[first / 4] = four;
    }
    *error += errors;
    *signal += squares;
}

#endif
