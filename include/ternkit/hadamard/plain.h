/* Reading a tensor's weights as floats, with any Hadamard rotation undone. */
#ifndef TERNKIT_HADAMARD_PLAIN_H
#define TERNKIT_HADAMARD_PLAIN_H

#include <ternkit/hadamard/rotation.h>
#include <ternkit/quant/source.h>

TK_BEGIN_API

/* Decodes `row_count` rows from `first_row` into `rows`, which holds row_count × dims[0] floats,
 * and unfolds them if `rotation` lists the tensor. Rows are counted through all planes. */
bool tk_read_plain_rows(tk_reader *reader, const tk_rotation *rotation, const tk_tensor *tensor,
                        uint64_t first_row, size_t row_count, float *rows, tk_report *report);

TK_END_API

#endif
