/* gguf-diff's comparison of the weights of two tensors. */
#ifndef TK_VERIFY_DIFF_DIFF_VALUES_H
#define TK_VERIFY_DIFF_DIFF_VALUES_H

#include "hadamard/rotation.h"
#include "verify/diff/diff.h"
#include "verify/diff/pair_sweep.h"

/* Fills in `change` and the figures of `diff`, whose tensors have one shape. Its tensor `a` is the
 * reference. If either model's rotation is NULL, the tensors are compared as they are stored. */
bool tk_diff_values(tk_pair_sweep *sweep, tk_rotation *const rotations[TK_SIDES],
                    tk_tensor_diff *diff, tk_report *report);

#endif
