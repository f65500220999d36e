/* One entry of the tensor table. */
#ifndef TERNKIT_GGUF_TENSOR_H
#define TERNKIT_GGUF_TENSOR_H

#include <ternkit/core/file.h>
#include <ternkit/gguf/types.h>

TK_BEGIN_API

/* An order of the bytes other than plain rows, as gguf-repack writes. */
typedef struct tk_layout tk_layout;

/* Runtimes take rank 4. We read higher ranks, so that a check can report them. */
enum { TK_MAX_RANK = 8 };

typedef struct tk_tensor {
    const char *name;
    uint32_t rank;
    /* dims[0] is contiguous, and the input of a matmul. Unused ones are 1. */
    uint64_t dims[TK_MAX_RANK];
    uint64_t count; /* of weights */

    uint32_t id;             /* the type id as stored */
    tk_type type;            /* of its blocks, whatever the layout */
    const tk_layout *layout; /* NULL for plain rows */
    uint64_t size;           /* in bytes; for TK_UNKNOWN, all up to the next tensor */
    uint64_t offset;         /* as stored: from the start of its shard's data */

    const tk_file *file;
    uint64_t position; /* in `file` */
    uint32_t shard;
    bool big_endian;

    /* Unless this is NULL, the bytes are not at `position`, and are made as they are read. */
    const struct tk_provider *provider;
    const struct tk_tensor *values; /* the same weights in F32, if `type` itself has no decoder */
} tk_tensor;

TK_END_API

#endif
