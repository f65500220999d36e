/* All that can be said of two tensors whose type has no decoder. */
#ifndef TK_VERIFY_COMPARE_SAME_BYTES_H
#define TK_VERIFY_COMPARE_SAME_BYTES_H

#include "gguf/tensor.h"

/* Whether tensors of one shape have the same type and stored bytes. */
bool tk_same_bytes(const tk_tensor *a, const tk_tensor *b, bool *same, tk_report *report);

#endif
