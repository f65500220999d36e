/* One description of ggml's K-quants, IQ types and 32-weight types, for the searches that fit them.
 *
 * A block (ggml's super-block) has fp16 factors d and m (dmin), and is cut into slices
 * (sub-blocks). A slice has a small integer scale s and offset o (min), and each of its weights has
 * a level:
 *
 *     weight = d·s × level - m·o
 *
 * Most types have no offset m·o. Where a block is one slice, s and o are 1. A type's "grid" is the
 * range of each of these numbers.
 *
 * In IQ2 and IQ3, s is odd, and levels are not free. The magnitudes of a run of 8 are one point of
 * a codebook, or two. points.h searches those types, and blocks.h the others. */
#ifndef TK_QUANT_SEARCH_GRIDS_H
#define TK_QUANT_SEARCH_GRIDS_H

#include "quant/codec/codebooks.h"
#include "quant/codec/kernels.h"

enum { TK_SMALLEST_SLICE = 16, TK_MOST_SLICES = 16, TK_RUN = 8 };

/* The levels that a type has. */
typedef enum tk_spacing {
    TK_SPACING_EVEN,   /* the integers from `low` to `high` */
    TK_SPACING_OFFSET, /* the same, from 0, in a type that has an offset */
    TK_SPACING_IQ4,    /* tk_iq4_values */
    TK_SPACING_POINTS, /* a codebook's values, with either sign, times `unit` */
} tk_spacing;

typedef struct tk_grid {
    size_t slice; /* in weights */
    tk_spacing spacing;
    float low, high;             /* levels */
    float s_low, s_high;         /* the range of s, and of o */
    int ternary_levels;          /* the highest level that may stand for a ternary +1; 0 for none */
    const tk_codebook *codebook; /* or NULL */
    float unit;
    bool has_even_signs; /* a run has an even number of negative levels, as in ggml's ksigns */
} tk_grid;

/* NULL for a type that is not searched. */
const tk_grid *tk_grid_of(tk_type type);

/* `count` numbers: first, first + step, and so on. */
typedef struct tk_series {
    int count;
    float first, step;
} tk_series;

/* How many candidates each step of the search tries (see blocks.h). */
typedef struct tk_effort {
    /* A trial scale puts a slice's extreme weight this many levels beyond the lowest level, or the
     * highest. With an offset both extremes are placed, and every pair is tried. With a codebook,
     * above.first places it for the guess at the scale. */
    tk_series below, above;
    int factors;   /* values tried for d, and for m */
    int multiples; /* integers tried for each s */
} tk_effort;

const tk_effort *tk_effort_for(tk_type type, bool is_weighted);

/* The result of a search: the numbers that the blocks of up to TK_TILE weights store, unpacked. */
struct tk_codes {
    /* Counted from the lowest level; or with a codebook, its value with the sign. */
    _Alignas(64) uint8_t q[TK_TILE];
    int8_t s[TK_TILE / TK_SMALLEST_SLICE], o[TK_TILE / TK_SMALLEST_SLICE];
    uint16_t d[TK_TILE_GROUPS], m[TK_TILE_GROUPS];
};

#endif
