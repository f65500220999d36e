/* Dense algebra in single precision, by the system's BLAS and LAPACK. Each call runs on the
 * caller's thread, so that tk_parallel shares out the work. */
#ifndef TK_CORE_COMPUTE_ALGEBRA_H
#define TK_CORE_COMPUTE_ALGEBRA_H

#include "core/report/report.h"

/* A row-major matrix, or a view of a part of one. */
typedef struct tk_dense {
    float *at;
    size_t rows, columns, stride;
    bool is_transposed; /* in a product; rows and columns still describe the storage */
} tk_dense;

static inline tk_dense tk_dense_of(const float *at, size_t rows, size_t columns)
{
    return (tk_dense){(float *)at, rows, columns, columns};
}

static inline tk_dense tk_rows_of(tk_dense m, size_t first, size_t count)
{
    return (tk_dense){m.at + first * m.stride, count, m.columns, m.stride};
}

static inline tk_dense tk_columns_of(tk_dense m, size_t first, size_t count)
{
    return (tk_dense){m.at + first, m.rows, count, m.stride};
}

static inline tk_dense tk_transposed(tk_dense m)
{
    m.is_transposed = true;
    return m;
}

/* Neither is transposed. */
void tk_copy_dense(tk_dense to, tk_dense from);

/* Call this before the functions below. It fails with "system.blas" if there is no LAPACK, or
 * if that gets a small known case wrong. */
bool tk_algebra_load(tk_report *report);

/* C = beta × C + alpha × AB */
void tk_multiply_dense(tk_dense c, float beta, float alpha, tk_dense a, tk_dense b);

/* Replaces the upper triangle of a whole symmetric H with the U for which H⁻¹ = UᵀU. Returns false
 * unless H is positive definite. */
bool tk_factor_inverse(tk_dense h);

/* Fills the rows of `vectors` with the eigenvectors of the largest eigenvalues of a symmetric,
 * finite H. H is overwritten. */
bool tk_top_eigenvectors(tk_dense h, tk_dense vectors, tk_report *report);

/* algebra_trial.c. Gives "product" or "factorization" if that comes out wrong, or NULL. */
const char *tk_find_faulty_routine(void);

#endif
