/* The private part of ternkit/quant/source.h. */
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

bool tk_read_floats(tk_reader *reader, const tk_tensor *tensor, uint64_t first, size_t count,
                    float *weights, tk_report *report);

/* For low-bit tensors only; see tk_unpack. */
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
    const void *blocks; /* as from tk_read_blocks */
    unsigned worker;    /* below tk_sweep_workers(), and unique among running visits */
} tk_chunk;

typedef bool tk_visitor(void *context, const tk_chunk *chunk, tk_report *report);

typedef struct tk_cut {
    size_t unit;    /* chunks hold a multiple of this many weights; 0 for just whole blocks */
    tk_type widest; /* a type that the visitor turns whole chunks into, which shortens them */
    size_t samples; /* if not 0, visit only this many small chunks, spread over the tensor */
} tk_cut;

tk_sweep *tk_sweep_new(tk_work *work, tk_report *report);
void tk_sweep_free(tk_sweep *sweep);
unsigned tk_sweep_workers(const tk_sweep *sweep);

/* Visits the chunks of a tensor of known type, in no set order. The cuts do not depend on the
 * number of threads. Unless it samples, it advances the work by the tensor's size. */
bool tk_sweep_tensor(tk_sweep *sweep, const tk_tensor *tensor, tk_cut cut, tk_visitor *visit,
                     void *context, tk_report *report);

#endif
