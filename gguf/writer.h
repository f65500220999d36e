/* Writing a header. Output is always little-endian. */
#ifndef TK_GGUF_WRITER_H
#define TK_GGUF_WRITER_H

#include "core/io/output.h"
#include "gguf/header.h"

/* The bytes that the header takes, without padding. No tensor's type or offset affects it. */
uint64_t tk_header_size(const tk_header *header);

/* Lays the tensors end to end, each padded to the alignment, as llama.cpp requires. Sets their
 * `offset` and `position`, and returns the size of the file. */
uint64_t tk_header_lay_out(tk_header *header);

/* Writes the header at the start of `output`. Each tensor's bytes belong at its `position`. */
bool tk_header_write(const tk_header *header, tk_output *output, tk_report *report);

#endif
