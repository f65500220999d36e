/* Where a tensor's bytes come from, if they do not lie in its file as GGUF has them. A format gives
 * such a tensor a provider, and every reader then sees GGUF's types and row order. */
#ifndef TK_GGUF_PROVIDER_H
#define TK_GGUF_PROVIDER_H

#include "core/memory.h"
#include "gguf/tensor.h"

/* Put it first in a struct that holds what `read` needs, and let the header adopt that. */
typedef struct tk_provider {
    /* As tk_tensor_read, for any range of bytes, and from any thread. */
    bool (*read)(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                 tk_report *report);
} tk_provider;

/* Makes whole rows. `first` counts through all planes. */
typedef bool tk_row_maker(const tk_provider *provider, uint64_t first, size_t count, void *rows,
                          tk_report *report);

/* A `read` for any range of bytes, from a function that makes rows of `row_size` bytes. */
bool tk_read_by_rows(const tk_provider *provider, tk_row_maker *make, size_t row_size,
                     uint64_t start, void *bytes, size_t size, tk_report *report);

/* The tensor to read for its weights, rather than for its bytes. */
static inline const tk_tensor *tk_tensor_values(const tk_tensor *tensor)
{
    return tensor->values ? tensor->values : tensor;
}

/* Sets `*values` to room for `count` floats, which start as zeros, and gives a provider of them.
 * Both last as long as the arena. */
const tk_provider *tk_provide_floats(tk_arena *arena, size_t count, float **values,
                                     tk_report *report);

/* Those of a tensor that has such a provider. */
const float *tk_provided_floats(const tk_tensor *tensor);

#endif
