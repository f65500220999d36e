/* One entry of the tensor table, and the way to its stored bytes. */
#ifndef TK_GGUF_TENSOR_H
#define TK_GGUF_TENSOR_H

#include <ternkit/core/file.h>
#include <ternkit/gguf/layouts.h>

TK_BEGIN_API

/* Runtimes take rank 4. We read more, so as to say so. */
enum { TK_MAX_RANK = 8 };

typedef struct tk_tensor {
    const char *name;
    uint32_t rank;
    uint64_t
        dims[TK_MAX_RANK]; /* dims[0] is contiguous, the input of a matmul; unused ones are 1 */
    uint64_t count;        /* of weights */

    uint32_t id;             /* the type id as stored */
    tk_type type;            /* of its blocks, whatever the layout */
    const tk_layout *layout; /* NULL for plain rows */
    uint64_t size;           /* in bytes; for TK_UNKNOWN, all up to the next tensor */
    uint64_t offset;         /* as stored: from the start of its shard's data */

    const tk_file *file;
    uint64_t position; /* in `file` */
    uint32_t shard;
    bool big_endian;

    /* The library's own. Unless it is NULL, the bytes are not at `position`: use tk_tensor_read. */
    const struct tk_provider *provider;
    const struct tk_tensor *values; /* the same weights in F32, if `type` itself has no decoder */
} tk_tensor;

/* The number of rows of dims[0] weights, over all planes. */
uint64_t tk_tensor_rows(const tk_tensor *tensor);
bool tk_tensor_same_shape(const tk_tensor *a, const tk_tensor *b);

/* Sets `type`, `layout`, `id` and `size`. The type is not TK_UNKNOWN. */
void tk_tensor_set_type(tk_tensor *tensor, tk_type type, const tk_layout *layout);

/* Whether rows hold whole blocks and, in a layout, planes hold whole bands. */
bool tk_tensor_fits(const tk_tensor *tensor, tk_type type, const tk_layout *layout);

/* Reads stored bytes, made little-endian, from `start` bytes into the tensor. In a big-endian
 * file the range must hold whole blocks. */
bool tk_tensor_read(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                    tk_report *report);

TK_END_API

#endif
