/* Questions about the matmul kernels, beyond the public <ternkit/quant/matmul.h>. */
#ifndef TK_QUANT_MATMUL_MATMUL_H
#define TK_QUANT_MATMUL_MATMUL_H

#include "core/compute/work.h"
#include "gguf/tensor.h"
#include "ternkit/quant/matmul.h"

/* Whether TK_PRECISION_FAST quantizes the activations for weights of this type. */
bool tk_matmul_quantizes(tk_type type);

/* Whether a kernel reads these weights in place. Other weights give equally right results, but are
 * converted a few rows at a time. `layout` may be NULL. */
bool tk_matmul_is_fast(tk_type type, const tk_layout *layout);

#endif
