/* Seeded inputs for the checks that multiply, and which tensors the reference kernels take. */
#ifndef TK_VERIFY_KERNELS_PROBE_H
#define TK_VERIFY_KERNELS_PROBE_H

#include "core/memory.h"
#include "hadamard/reference.h"

/* The same inputs on every run and machine. None is small, so that every weight counts. They are
 * multiples of 1/128 with the peak in every 32, so rounding to 8 bits leaves them as they are. */
void tk_seed_inputs(float *inputs, size_t count);

bool tk_tensor_is_matrix(const tk_tensor *tensor);

/* Whether the reference kernels, which are slow, can take this tensor or this rotation in
 * reasonable time. */
bool tk_reference_takes(const tk_tensor *tensor);
bool tk_reference_rotates(const tk_basis *basis);

/* Reads rows as they are stored into `room`, and describes them in `matrix`. In an interleaved
 * layout, the rows must be whole bands. */
bool tk_read_matrix(const tk_tensor *tensor, uint64_t first_row, size_t rows, void *room,
                    tk_matrix *matrix, tk_report *report);

#endif
