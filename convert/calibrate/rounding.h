/* Rounding rows so as to keep their products with the inputs, rather than their weights. */
#ifndef TK_CONVERT_CALIBRATE_ROUNDING_H
#define TK_CONVERT_CALIBRATE_ROUNDING_H

#include "convert/plan/plan.h"
#include "core/compute/algebra.h"

/* Rows are rounded this many at a time, and held transposed: a weight of each, side by side. */
enum { TK_ROWS_AT_ONCE = 64 };

/* A row w that is rounded to q loses (w − q)ᵀH(w − q). */
typedef struct tk_hessian {
    tk_dense sums;   /* H, damped */
    tk_dense factor; /* the upper U with H⁻¹ = UᵀU */
} tk_hessian;

/* How often the levels and scales are gone over again. */
enum { TK_SWEEPS = 3 };

/* Scratch for one call, in bytes. */
size_t tk_rounding_room(tk_type type, size_t width);

/* Writes the first `rows` of the transposed `target` as plain blocks. `room` is on a cache line. */
void tk_round_rows(tk_encoding encoding, const tk_hessian *h, const float *target, size_t rows,
                   void *room, uint8_t *out);

#endif
