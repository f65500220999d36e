/* The Hadamard rotation of a row of weights or activations.
 *
 *     fold:  w' = H(s ⊙ P w)          unfold:  w = P⁻¹(s ⊙ H w')
 *
 * H is the normalized Walsh-Hadamard matrix on each run of `block` weights, s is a vector of ±1,
 * and P reorders value heads. Folding is orthogonal, so it preserves dot products: a runtime folds
 * the activations that it multiplies by a folded weight, and unfolds the rows that it looks up in a
 * folded embedding. Results are the same on every CPU. */
#ifndef TERNKIT_HADAMARD_TRANSFORM_H
#define TERNKIT_HADAMARD_TRANSFORM_H

#include <ternkit/core/api.h>

TK_BEGIN_API

/* The rotation of one tensor. A basis that is all zeros is the plain one, with no rotation. */
typedef struct tk_basis {
    size_t block;       /* a power of two that divides `width`; 0 for the plain basis */
    size_t width;       /* of a row */
    const float *signs; /* `width` of them; NULL for all ones */
    /* P views the row as `repeats` × `key_heads` heads of equal size, and groups them by key head.
     * It is the identity if `repeats` is below 2. */
    size_t key_heads;
    size_t repeats;
} tk_basis;

/* Fold or unfold `row_count` consecutive rows in place. In the plain basis nothing changes.
 * `scratch` holds one row, and may be NULL where P is the identity. */
void tk_fold_rows(const tk_basis *basis, float *rows, size_t row_count, float *scratch);
void tk_unfold_rows(const tk_basis *basis, float *rows, size_t row_count, float *scratch);

TK_END_API

#endif
