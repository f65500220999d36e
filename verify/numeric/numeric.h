/* Checks that multiply: kernels against their definition, and one file against another.
 * docs/verify.md explains the figures. Every model here has passed tk_model_check_data. */
#ifndef TK_VERIFY_NUMERIC_NUMERIC_H
#define TK_VERIFY_NUMERIC_NUMERIC_H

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

/* Why a tensor is not like its namesake. A slip is named only if undoing it makes a sample of rows
 * match, the worst among them. */
typedef enum tk_cause {
    TK_CAUSE_NONE, /* it is within the tolerance */
    TK_CAUSE_UNDECLARED_ROTATION,
    TK_CAUSE_NOT_ROTATED,
    TK_CAUSE_BLOCK_SIZE,
    TK_CAUSE_HEAD_ORDER,
    TK_CAUSE_SIGNS,
    TK_CAUSE_ROWS,
    TK_CAUSE_SCALE,
    TK_CAUSE_QUANTIZATION,
    TK_CAUSE_NON_FINITE,
    TK_CAUSE_VALUES,
    /* These three leave no figures. */
    TK_CAUSE_UNDECODABLE,
    TK_CAUSE_SHAPE,
    TK_CAUSE_EXTRA,
    TK_CAUSE_TRANSPOSED,
    TK_CAUSE_ROW_ORDER,
    TK_CAUSE_DIGIT_ORDER,
    TK_CAUSE_OFFSET,
    TK_CAUSE_COUNT
} tk_cause;

/* "signs", "block_size"...: the finding's code without "against.". NULL for none. */
const char *tk_cause_name(tk_cause cause);

/* Figures are NaN if the tensor was not compared. Errors are infinite if a number was not finite.
 */
typedef struct tk_mismatch {
    double relative_error; /* of all outputs */
    double cosine;
    double worst_error; /* of one row, in units of the norms of that row and of the input */
    uint64_t worst_row; /* counted through all planes */
    uint64_t rows;      /* that were compared */
    tk_cause cause;
    double tolerance; /* that it was held to */
} tk_mismatch;

/* The least default, which allows for a pass through BF16. A tensor gets more where its two types
 * lose more. */
#define TK_DEFAULT_TOLERANCE 0.003

/* A row may have this many times the tolerance. Rounding is uneven: in a good Q8_0 tensor, at
 * 0.6%, a row with outliers reaches 1.2%. */
#define TK_ROW_ALLOWANCE 2

typedef struct tk_compare_options {
    double tolerance; /* for each tensor's relative error: 0 for the default, below 0 for none */
    bool quick;       /* compare only a sample of the rows */
} tk_compare_options;

/* Gives the same seeded activations to each tensor of both models, rotated as a runtime would do
 * it, faulty keys included. It fills one of `results` for each tensor of `model`, and adds an error
 * for each cause that it meets, for missing tensors, and for keys that would change the output.
 * It returns false only if it could not finish. */
bool tk_compare_models(const tk_model *model, const tk_model *reference,
                       const tk_compare_options *options, tk_mismatch *results, tk_work *work,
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
