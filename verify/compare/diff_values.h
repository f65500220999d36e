/* Comparing the weights of two tensors. */
#ifndef TK_VERIFY_COMPARE_DIFF_VALUES_H
#define TK_VERIFY_COMPARE_DIFF_VALUES_H

#include "hadamard/rotation.h"
#include "verify/compare/diff.h"

typedef struct tk_differ tk_differ;

/* It borrows the models' rotations. If either is NULL, all tensors are compared as stored. */
tk_differ *tk_differ_new(const tk_rotation *a, const tk_rotation *b, tk_work *work,
                         tk_report *report);
void tk_differ_free(tk_differ *differ);

/* Fills in the rest of `diff`, whose tensors have one shape, and advances the work by the size of
 * the first. */
bool tk_diff_values(tk_differ *differ, tk_tensor_diff *diff, tk_report *report);

#endif
