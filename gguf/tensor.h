/* A tensor's shape, type and bytes. The public part is ternkit/gguf/tensor.h. */
#ifndef TK_GGUF_TENSOR_H
#define TK_GGUF_TENSOR_H

#include "core/io/file.h"
#include "gguf/layouts.h"
#include "ternkit/gguf/tensor.h"

/* The number of rows of dims[0] weights, over all planes. */
uint64_t tk_tensor_rows(const tk_tensor *tensor);
bool tk_tensor_same_shape(const tk_tensor *a, const tk_tensor *b);

/* Sets `type`, `layout`, `id` and `size`. The type is not TK_UNKNOWN. */
void tk_tensor_set_type(tk_tensor *tensor, tk_type type, const tk_layout *layout);

/* Whether rows hold whole blocks and, in a layout, planes hold whole bands. */
bool tk_tensor_fits(const tk_tensor *tensor, tk_type type, const tk_layout *layout);

/* Whether tk_tensor_read gives just the bytes at the tensor's position in its file. */
static inline bool tk_tensor_is_as_stored(const tk_tensor *tensor)
{
    return !tensor->provider && !tensor->big_endian;
}

/* Reads stored bytes, made little-endian, from `start` bytes into the tensor. In a big-endian
 * file the range must hold whole blocks. */
bool tk_tensor_read(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                    tk_report *report);

#endif
