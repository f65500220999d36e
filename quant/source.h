/* The one way to read a tensor. It hides the shard, the byte order and the interleaved layout.
 *
 * Weights are numbered through the whole tensor, row after row. A range is `count` weights from
 * `first`; both must be multiples of the type's group, or the read fails with "usage.range". The
 * weights come as they are stored, folded or not; tk_read_plain_rows also unfolds them. */
#ifndef TK_QUANT_SOURCE_H
#define TK_QUANT_SOURCE_H

#include "core/compute/work.h"
#include "gguf/tensor.h"
#include "quant/codec/codec.h"
#include "ternkit/quant/source.h"

/* Some jobs need a whole row in memory, and refuse a longer one. Real rows are under 2^16. */
enum { TK_MAX_ROW = 1 << 20 };

/* The range as plain little-endian blocks of tensor->type, valid until the reader's next use. */
const void *tk_read_blocks(tk_reader *reader, const tk_tensor *tensor, uint64_t first, size_t count,
                           tk_report *report);

/* The range as floats, for a tensor that can be decoded. */
bool tk_read_floats(tk_reader *reader, const tk_tensor *tensor, uint64_t first, size_t count,
                    float *weights, tk_report *report);

/* The range as tk_unpack gives it. Fails unless the tensor has a low-bit type. */
bool tk_read_levels(tk_reader *reader, const tk_tensor *tensor, uint64_t first, size_t count,
                    int8_t *levels, uint16_t *scales, tk_report *report);

/* These fail, saying why, unless the tensor can be decoded, or its rows are within TK_MAX_ROW. */
bool tk_require_decodable(const tk_tensor *tensor, tk_report *report);
bool tk_require_short_rows(const tk_tensor *tensor, tk_report *report);

/* A sweep reads whole tensors, a chunk at a time, on all threads. */
typedef struct tk_sweep tk_sweep;

typedef struct tk_chunk {
    const tk_tensor *tensor;
    uint64_t first;
    size_t count;
    const void *blocks; /* as from tk_read_blocks, valid during the visit */
    unsigned worker;    /* below tk_sweep_workers(), and unique among running visits */
} tk_chunk;

typedef bool tk_visitor(void *context, const tk_chunk *chunk, tk_report *report);

/* How a sweep cuts a tensor into chunks. All zeros is the default. */
typedef struct tk_chunking {
    size_t unit;    /* chunks hold a multiple of this many weights; 0 for just whole blocks */
    tk_type widest; /* chunks are short enough to stay in cache as this type too */
    size_t samples; /* if not 0, visit only this many small chunks, spread over the tensor */
} tk_chunking;

tk_sweep *tk_sweep_new(tk_work *work, tk_report *report);
void tk_sweep_free(tk_sweep *sweep);
unsigned tk_sweep_workers(const tk_sweep *sweep);

/* Calls `visit` on the chunks of a tensor of known type, in parallel and in no set order. The
 * chunks do not depend on the number of threads. Unless it samples, it adds the size of the tensor
 * to the progress of the work. */
bool tk_sweep_tensor(tk_sweep *sweep, const tk_tensor *tensor, tk_chunking cut, tk_visitor *visit,
                     void *context, tk_report *report);

#endif
