/* Checks of kernels on a model's own weights: ternkit's against their definitions, and test vectors
 * for those of another runtime. The model must have passed tk_model_check_data. */
#ifndef TK_VERIFY_KERNELS_KERNELS_H
#define TK_VERIFY_KERNELS_KERNELS_H

#include "core/compute/work.h"
#include "core/io/output.h"
#include "gguf/model.h"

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

#endif
