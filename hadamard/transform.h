/* Helpers for rotations, beyond the public <ternkit/hadamard/transform.h>. */
#ifndef TK_HADAMARD_TRANSFORM_H
#define TK_HADAMARD_TRANSFORM_H

#include "ternkit/hadamard/transform.h"

/* Whether two bases of one width are the same rotation. */
bool tk_basis_equal(const tk_basis *a, const tk_basis *b);

#endif
