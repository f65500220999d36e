/* The private part of ternkit/quant/matmul.h. */
#ifndef TK_QUANT_MATMUL_MATMUL_H
#define TK_QUANT_MATMUL_MATMUL_H

#include "core/compute/work.h"
#include "gguf/tensor.h"
#include "ternkit/quant/matmul.h"

/* Whether TK_PRECISION_FAST rounds the activations for weights of this type. */
bool tk_matmul_rounds(tk_type type);

/* Whether a kernel reads these weights as they lie. Others give equally right results, but are
 * converted a few rows at a time on the way. `layout` may be NULL. */
bool tk_matmul_is_fast(tk_type type, const tk_layout *layout);

#endif
