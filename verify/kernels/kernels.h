/* Checks of kernels on a model's own weights: ternkit's against their definitions, and test vectors
 * for those of another runtime. The model must have passed tk_model_check_data. */
#ifndef TK_VERIFY_KERNELS_KERNELS_H
#define TK_VERIFY_KERNELS_KERNELS_H

#include "core/compute/work.h"
#include "core/io/output.h"
#include "gguf/model.h"
#include "hadamard/reference.h"

typedef enum tk_case { TK_CASE_PASSED, TK_CASE_FAILED, TK_CASE_UNSUPPORTED, TK_CASE_COUNT } tk_case;

typedef struct tk_kernel_tally {
    const char *name; /* of a type or a layout, or "rotation" */
    uint64_t cases[TK_CASE_COUNT];
} tk_kernel_tally;

enum { TK_MAX_KERNEL_TALLIES = 128 };

typedef struct tk_kernel_table {
    tk_kernel_tally tallies[TK_MAX_KERNEL_TALLIES];
    size_t count;
} tk_kernel_table;

/* Runs a few rows of each matrix, and each distinct rotation, through the fast code and the
 * reference. A case that fails adds an error; only a failure of the system returns false. */
bool tk_check_kernels(const tk_model *model, tk_kernel_table *table, tk_work *work,
                      tk_report *report);

typedef struct tk_vector_options {
    bool quick; /* only the first rows of each matrix */
    tk_output_options output;
} tk_vector_options;

/* Writes each matrix's seeded inputs and reference outputs as .npy files in `folder`, which it
 * creates, and counts the matrices. It checks every name first, and a failure changes no file. */
bool tk_write_vectors(const tk_model *model, const char *folder, const tk_vector_options *options,
                      size_t *count, tk_work *work, tk_report *report);

/* probe.c: seeded inputs for the checks that multiply, and which tensors the reference kernels
 * take. */

/* The same inputs on every run and machine. None is small, so that every weight counts. They are
 * multiples of 1/128 with the peak in every 16, so rounding to 8 bits leaves them as they are. */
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
