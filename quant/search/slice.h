/* The passes over one slice of weights, where the search spends its time. Part of blocks.h. */
#ifndef TK_QUANT_SEARCH_SLICE_H
#define TK_QUANT_SEARCH_SLICE_H

#include "quant/codec/block32.h"
#include "quant/search/arithmetic.h"
#include "quant/search/grids.h"

/* Each pass is compiled anew for every `spacing` and `is_weighted`. */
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

/* A line, and what the search knows of the levels l that it gave. Sums are by importance. */
typedef struct fit {
    line line;
    floats gain;    /* the squared weights, less the squared error */
    floats levels;  /* Σl */
    floats squares; /* Σl² */
} fit;

KERNEL TK_INLINE floats weigh(slice s, size_t j, floats x)
{
    return s.is_weighted ? s.importance[j] * x : x;
}

/* The IQ4 level that is nearest to `x`, or its place among them. */
KERNEL TK_INLINE floats climb_iq4(floats x, bool place)
{
    static const int32_t values[16] = {TK_IQ4_VALUES};
    ints sum = (ints){0} + (place ? 0 : values[0]);
#pragma GCC unroll 15
    for (size_t i = 1; i < 16; i++)
        sum +=
            (x > (float)(values[i - 1] + values[i]) / 2) & (place ? 1 : values[i] - values[i - 1]);
    return __builtin_convertvector(sum, floats);
}

/* Weight j in units of the scale. */
KERNEL TK_INLINE floats position(slice s, size_t j, floats inverse, floats offset)
{
    return (s.spacing == TK_SPACING_OFFSET ? s.weights[j] + offset : s.weights[j]) * inverse;
}

KERNEL TK_INLINE floats nearest_level(slice s, floats position)
{
    return s.spacing == TK_SPACING_IQ4
               ? climb_iq4(position, false)
               : round_into(position, splat(s.grid->low), splat(s.grid->high));
}

/* The two products are the decoder's, bit for bit. */
KERNEL TK_INLINE floats miss(slice s, size_t j, line l, floats level)
{
    floats product = l.scale * level;
    return s.weights[j] - (s.spacing == TK_SPACING_OFFSET ? product - l.offset : product);
}

/* What holds for a slice whatever its levels. Sums are by importance. */
typedef struct outline {
    floats least, most;
    floats count, sum;
} outline;

KERNEL TK_INLINE outline trace_outline(slice s)
{
    outline o = {s.weights[0], s.weights[0]};
    for (size_t j = 0; j < s.grid->slice; j++) {
        o.least = lesser(o.least, s.weights[j]);
        o.most = greater(o.most, s.weights[j]);
        o.count += weigh(s, j, splat(1));
        o.sum += weigh(s, j, s.weights[j]);
    }
    return o;
}

/* Rounds the weights by a trial line, and gives the least-squares line for those levels. */
KERNEL TK_INLINE fit refit(slice s, const outline *o, floats inverse, floats offset)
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
        floats spread = o->count * f.squares - f.levels * f.levels;
        floats scale = only_if(spread > 0x1p-16F * o->count * f.squares,
                               (o->count * cross - f.levels * o->sum) / spread);
        floats shift = ratio(scale * f.levels - o->sum, o->count);
        ints allowed = (shift >= 0) | -(s.grid->s_low == s.grid->s_high); /* o has no sign */
        f.line = (line){pick(allowed, scale, f.line.scale), only_if(allowed, shift)};
    }
    f.gain = f.line.scale * cross - f.line.offset * o->sum;
    return f;
}

/* The squared error under a line as it is, by importance. */
KERNEL TK_INLINE floats error_under(slice s, line l)
{
    floats inverse = ratio(splat(1), l.scale), error = {0};
#pragma GCC unroll 4
    for (size_t j = 0; j < s.grid->slice; j++) {
        floats by = miss(s, j, l, nearest_level(s, position(s, j, inverse, l.offset)));
        error += weigh(s, j, by) * by;
    }
    return error;
}

/* Rounds for good: four codes to each of `codes`. Adds to the plain squared error and weights. */
KERNEL TK_INLINE void round_slice(slice s, line l, ints *codes, floats *error, floats *signal)
{
    floats inverse = ratio(splat(1), l.scale), errors = {0}, squares = {0};
    for (size_t first = 0; first < s.grid->slice; first += 4) {
        ints four = {0};
#pragma GCC unroll 4
        for (size_t j = first; j < first + 4; j++) {
            floats x = position(s, j, inverse, l.offset), level = nearest_level(s, x);
            floats by = miss(s, j, l, level);
            errors += by * by;
            squares += s.weights[j] * s.weights[j];
            floats code = s.spacing == TK_SPACING_IQ4 ? climb_iq4(x, true) : level - s.grid->low;
            four |= to_ints(code) << 8 * (int)(j - first);
        }
        codes[first / 4] = four;
    }
    *error += errors;
    *signal += squares;
}

#endif
