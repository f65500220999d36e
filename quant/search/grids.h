/* ggml's K-quants, IQ4 types and their 32-weight relatives, as the search sees them.
 *
 * A block has fp16 factors d and m, and is cut into slices. A slice has small integers s and o,
 * and each of its weights a level:
 *
 *     weight = d·s × level - m·o
 *
 * Most types have no offset m·o. Where a block is one slice, s and o are 1. */
#ifndef TK_QUANT_SEARCH_GRIDS_H
#define TK_QUANT_SEARCH_GRIDS_H

#include "quant/codec/kernels.h"

enum { TK_SMALLEST_SLICE = 16, TK_MOST_SLICES = 16 };

typedef enum tk_spacing {
    TK_SPACING_EVEN,   /* the integers from `low` to `high` */
    TK_SPACING_OFFSET, /* the same from 0, less the offset */
    TK_SPACING_IQ4,    /* tk_iq4_values */
} tk_spacing;

typedef struct tk_grid {
    size_t slice; /* in weights */
    tk_spacing spacing;
    float low, high;     /* levels */
    float s_low, s_high; /* the range of s, and of o */
    int ternary_levels;  /* a ternary slice's +1 may become any level up to this; 0 for none */
} tk_grid;

/* NULL for a type that is not searched. */
const tk_grid *tk_grid_of(tk_type type);

/* The numbers first, first + step, and so on. */
typedef struct tk_series {
    int count;
    float first, step;
} tk_series;

/* How hard to search. */
typedef struct tk_effort {
    /* A trial puts a slice's extreme weight this far beyond the lowest level, or the highest. With
     * an offset there are two extremes, and every pair is tried. */
    tk_series below, above;
    int factors;   /* values tried for d, and for m */
    int multiples; /* integers tried for each s */
} tk_effort;

const tk_effort *tk_effort_for(tk_type type, bool is_weighted);

/* Up to TK_TILE weights, as the numbers that their blocks store. */
struct tk_codes {
    _Alignas(64) uint8_t q[TK_TILE]; /* counted from the lowest level */
    int8_t s[TK_TILE / TK_SMALLEST_SLICE], o[TK_TILE / TK_SMALLEST_SLICE];
    uint16_t d[TK_TILE_GROUPS], m[TK_TILE_GROUPS];
};

#endif
