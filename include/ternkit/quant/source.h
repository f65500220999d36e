/* The reader: buffers for reading the weights of a tensor, whatever its shard, byte order, layout
 * and type. Pass it to tk_read_plain_rows, in <ternkit/hadamard/plain.h>. */
#ifndef TERNKIT_QUANT_SOURCE_H
#define TERNKIT_QUANT_SOURCE_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/tensor.h>
#include <ternkit/quant/codec.h>

TK_BEGIN_API

/* One reader serves any number of tensors, but only one thread at a time. */
typedef struct tk_reader tk_reader;

/* Returns NULL if memory runs out. */
tk_reader *tk_reader_new(tk_report *report);
void tk_reader_free(tk_reader *reader);

TK_END_API

#endif
