/* The row source of quant/source.h, in the plain basis. */
#ifndef TERNKIT_HADAMARD_PLAIN_H
#define TERNKIT_HADAMARD_PLAIN_H

#include <ternkit/hadamard/rotation.h>
#include <ternkit/quant/source.h>

TK_BEGIN_API

/* Reads whole rows as floats, and unfolds them if `rotation` lists the tensor. */
bool tk_read_plain_rows(tk_reader *reader, const tk_rotation *rotation, const tk_tensor *tensor,
                        uint64_t first_row, size_t row_count, float *rows, tk_report *report);

TK_END_API

#endif
