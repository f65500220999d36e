/* The rotation of one row.
 *
 *     fold:  w' = H(s ⊙ P w)          unfold:  w = P⁻¹(s ⊙ H w')
 *
 * H is the normalized Walsh-Hadamard matrix on each run of `block` weights, s is a vector of ±1,
 * and P reorders value heads. Folding is orthogonal, so a runtime folds an activation in the
 * same way, and unfolds a row of a folded embedding. Results are the same at every CPU level. */
#ifndef TERNKIT_HADAMARD_TRANSFORM_H
#define TERNKIT_HADAMARD_TRANSFORM_H

#include <ternkit/core/api.h>

TK_BEGIN_API

/* The basis of one tensor. All zeros is the plain basis. */
typedef struct tk_basis {
    size_t block;       /* a power of two that divides `width`; 0 for the plain basis */
    size_t width;       /* of a row */
    const float *signs; /* `width` of them; NULL for all ones */
    /* P takes the row as `repeats` × `key_heads` heads, and groups them by key head. It is the
     * identity if `repeats` is below 2. */
    size_t key_heads;
    size_t repeats;
} tk_basis;

/* These work in place on whole rows, and do nothing in the plain basis. `scratch` has room for
 * one row; it may be NULL where P is the identity. */
void tk_fold_rows(const tk_basis *basis, float *rows, size_t row_count, float *scratch);
void tk_unfold_rows(const tk_basis *basis, float *rows, size_t row_count, float *scratch);

TK_END_API

#endif
