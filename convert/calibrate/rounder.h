/* What rounding.c and runs.c share. rounding.c explains the symbols. */
#ifndef TK_CONVERT_CALIBRATE_ROUNDER_H
#define TK_CONVERT_CALIBRATE_ROUNDER_H

#include "convert/calibrate/rounding.h"

#include "quant/simd/lanes.h"

#include "quant/search/slice.h"

#include <assert.h>

enum { VECTORS = TK_ROWS_AT_ONCE / LANES };

typedef floats column[VECTORS]; /* one weight of every row */

/* A block of LANES rows: weight = d·s × level − m·o. */
typedef struct factors {
    floats d, m, s[TK_MOST_SLICES], o[TK_MOST_SLICES];
} factors;

typedef struct rounder {
    tk_encoding encoding;
    tk_grid grid;
    size_t size, width; /* of a block and of a row */
    const tk_hessian *h;
    const column *start, *pull;
    column *levels;
    column *errors; /* start − q */
    column *parts;  /* R⁻¹ pull in step 1, and the reusable part of g in step 2 */
    column *panel;  /* the updated t and then e in step 1, and a block's g in step 2 */
    factors (*factors)[VECTORS];
} rounder;

/* Those of the block that has column `at`. */
static inline factors *factors_at(const rounder *r, size_t at, size_t v)
{
    assert(r->size > 0);
    return &r->factors[at / r->size][v];
}

static inline line line_of(const factors *f, size_t index)
{
    return (line){f->d * f->s[index], f->m * f->o[index]};
}

static inline float entry(tk_dense m, size_t row, size_t col)
{
    return m.at[row * m.stride + col];
}

static inline tk_dense dense_of(const void *columns, size_t count)
{
    return tk_dense_of((const float *)columns, count, TK_ROWS_AT_ONCE);
}

/* runs.c has the levels' part of each step, for the block at column `first` of a type with a
 * codebook. Its factors are set. */
void tk_round_runs(const rounder *r, size_t first);
void tk_refine_runs(const rounder *r, size_t first);

#endif
