/* Rounding rows so as to keep their products with the inputs, rather than their weights. */
#ifndef TK_CONVERT_CALIBRATE_ROUNDING_H
#define TK_CONVERT_CALIBRATE_ROUNDING_H

#include "convert/plan/plan.h"
#include "core/compute/algebra.h"

/* Rows are rounded this many at a time. They are held transposed, so that a vector has the same
 * column of several rows. */
enum { TK_ROWS_AT_ONCE = 64 };

/* Rounding a row t to q costs (t − q)ᵀH(t − q). */
typedef struct tk_hessian {
    tk_dense matrix; /* H, with both triangles */
    tk_dense factor; /* the upper triangular U with H⁻¹ = UᵀU */
} tk_hessian;

/* Sweeps of coordinate descent after GPTQ. */
enum { TK_SWEEPS = 3 };

/* The bytes of scratch that tk_round_rows needs. */
size_t tk_rounding_scratch_size(tk_type type, size_t width);

/* `target` is transposed: TK_ROWS_AT_ONCE floats for each column. Its first `rows` rows are written
 * to `out` as ordinary rows of blocks. `target` and `scratch` must be aligned to 64 bytes. */
void tk_round_rows(tk_encoding encoding, const tk_hessian *h, const float *target, size_t rows,
                   void *scratch, uint8_t *out);

#endif
