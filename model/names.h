/* What a tensor's name says. A name that model/tensors.c lacks is judged by llama.cpp's customs, so
 * that a model of any architecture can be converted. */
#ifndef TK_MODEL_NAMES_H
#define TK_MODEL_NAMES_H

#include "core/text/text.h"
#include "gguf/tensor.h"

#define TK_EMBEDDING "token_embd.weight"
#define TK_OUTPUT_HEAD "output.weight"
#define TK_ROPE_FREQS "rope_freqs.weight"
#define TK_LONG_ROPE_FACTORS "rope_factors_long.weight"
#define TK_SHORT_ROPE_FACTORS "rope_factors_short.weight"

/* For "blk.N.REST", gives REST and stores N. NULL for any other name. */
const char *tk_name_in_layer(const char *name, uint64_t *layer);
tk_label tk_name_for_layer(uint64_t layer, const char *rest);

/* Whether runtimes pick rows out of the tensor instead of multiplying by it. */
bool tk_name_is_lookup(const char *name);

/* Whether it is a norm, a bias or a convolution, which no matmul takes whatever its shape. */
bool tk_name_is_elementwise(const char *name);

/* Whether the tensor is a matrix of weights that may be quantized. Norms, routers, convolutions
 * and other small or delicate tensors are not. */
bool tk_tensor_is_quantizable(const tk_tensor *tensor);

#endif
