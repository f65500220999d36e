/* The one way to read a tensor. It hides the shard, the byte order and the layout.
 *
 * Weights are numbered through the whole tensor, row after row. A range is `count` weights from
 * `first`, both multiples of the type's group. These give the stored basis; hadamard/plain.h
 * gives the plain one. */
#ifndef TERNKIT_QUANT_SOURCE_H
#define TERNKIT_QUANT_SOURCE_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/tensor.h>
#include <ternkit/quant/codec.h>

TK_BEGIN_API

/* Scratch space for one thread's reads, from any tensor. */
typedef struct tk_reader tk_reader;

tk_reader *tk_reader_new(tk_report *report);
void tk_reader_free(tk_reader *reader);

TK_END_API

#endif
