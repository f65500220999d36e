/* Rounding rows so as to keep their products with the inputs, rather than their weights. */
#ifndef TK_CONVERT_CALIBRATE_ROUNDING_H
#define TK_CONVERT_CALIBRATE_ROUNDING_H

#include "convert/calibrate/hessian.h"
#include "convert/plan/plan.h"

/* Rows are rounded this many at a time. They are held transposed, so that a vector has the same
 * column of several rows. */
enum { TK_ROWS_AT_ONCE = 128 };

/* Sweeps of coordinate descent after GPTQ. */
enum { TK_SWEEPS = 3 };

/* The target t = start + H⁻¹ pull. Both are transposed, with TK_ROWS_AT_ONCE floats for each
 * column, and aligned to 64 bytes. Rounding t to q costs (t − q)ᵀH(t − q). */
typedef struct tk_target_rows {
    const float *start, *pull;
    size_t rows; /* that are wanted */
} tk_target_rows;

/* The bytes of scratch that tk_round_rows needs. */
size_t tk_rounding_scratch_size(tk_type type, size_t width);

/* Writes ordinary rows of blocks to `out`. `scratch` must be aligned to 64 bytes. */
void tk_round_rows(tk_encoding encoding, const tk_hessian *h, tk_target_rows target, void *scratch,
                   uint8_t *out);

#endif
