/* The Hessian of a matrix's error, and its Cholesky factor. */
#ifndef TK_CONVERT_CALIBRATE_HESSIAN_H
#define TK_CONVERT_CALIBRATE_HESSIAN_H

#include "core/bytes.h"
#include "core/compute/algebra.h"
#include "core/compute/work.h"
#include "gguf/types.h"

/* The factor is made and used in panels of this many columns, which are whole blocks of any type.
 */
enum { TK_FACTOR_PANEL = TK_MAX_GROUP };

typedef struct tk_hessian {
    tk_dense matrix; /* H, with both triangles */
    /* The upper triangular R with H = RRᵀ, except that each panel's square on the diagonal is
     * inverted, and has zeros below. Nothing needs the rest of R's inverse. */
    tk_dense factor;
    float *damping; /* the diagonal Λ that was added to XᵀX */
} tk_hessian;

/* The floats of `room` for tk_make_hessian. */
static inline size_t tk_hessian_floats(size_t width)
{
    return width * (width + 1) + width * TK_FACTOR_PANEL;
}

/* Turns the upper triangle of XᵀX into H, in place, and factors it. `damping` is added to the
 * usual. `tensor` is the name for findings. */
bool tk_make_hessian(tk_dense gram, size_t tokens, const float *damping, float *room,
                     const char *tensor, tk_hessian *h, tk_work *work, tk_report *report);

/* The inverted square of the panel that starts at column `first`. */
static inline tk_dense tk_inverse_at(const tk_hessian *h, size_t first)
{
    size_t size = tk_min(TK_FACTOR_PANEL, h->factor.rows - first);
    return tk_columns_of(tk_rows_of(h->factor, first, size), first, size);
}

/* Z = R⁻¹B. `scratch` is as wide as those, and has a panel's rows. */
void tk_solve_factor(const tk_hessian *h, tk_dense b, tk_dense z, tk_dense scratch);

#endif
