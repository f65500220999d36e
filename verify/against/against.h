/* gguf-verify --against: whether a model under test computes what a reference model does, and if
 * not, why. docs/verify.md explains the figures. Both must have passed tk_model_check_data. */
#ifndef TK_VERIFY_AGAINST_AGAINST_H
#define TK_VERIFY_AGAINST_AGAINST_H

#include "core/compute/work.h"
#include "gguf/model.h"

/* Why a tensor differs from the reference's tensor of that name. A converter's mistake is named
 * only if undoing it makes a sample of rows match, the worst row among them. */
typedef enum tk_cause {
    TK_CAUSE_NONE, /* it is within the tolerance */
    TK_CAUSE_UNDECLARED_ROTATION,
    TK_CAUSE_NOT_ROTATED,
    TK_CAUSE_BLOCK_SIZE,
    TK_CAUSE_HEAD_ORDER,
    TK_CAUSE_SIGNS,
    TK_CAUSE_ROWS, /* only some rows differ */
    TK_CAUSE_SCALE,
    TK_CAUSE_QUANTIZATION,
    TK_CAUSE_NON_FINITE,
    TK_CAUSE_VALUES,      /* nothing else explains it */
    TK_CAUSE_UNDECODABLE, /* not compared */
    TK_CAUSE_SHAPE,       /* not compared */
    TK_CAUSE_EXTRA,       /* not compared: the reference lacks it */
    TK_CAUSE_TRANSPOSED,
    TK_CAUSE_ROW_ORDER,
    TK_CAUSE_DIGIT_ORDER,
    TK_CAUSE_OFFSET,
    TK_CAUSE_COUNT
} tk_cause;

/* "signs", "block_size"...: the finding's code without "against.". NULL for none. */
const char *tk_cause_name(tk_cause cause);

/* The result for one tensor. The figures are NaN if it was not compared, and the errors are
 * infinite if a number was not finite. */
typedef struct tk_mismatch {
    double relative_error; /* of all outputs */
    double cosine;
    double worst_error; /* of one row, in units of the norms of that row and of the input */
    uint64_t worst_row; /* counted through all planes */
    uint64_t rows;      /* that were compared */
    tk_cause cause;
    double tolerance; /* that it was held to */
} tk_mismatch;

/* The smallest default tolerance, which allows for a pass through BF16. A tensor gets more if its
 * two types lose more. */
#define TK_DEFAULT_TOLERANCE 0.003

/* A row may have this many times the tolerance. Rounding is uneven: in a good Q8_0 tensor, at
 * 0.6%, a row with outliers reaches 1.2%. */
#define TK_ROW_ALLOWANCE 2

typedef struct tk_compare_options {
    bool has_tolerance; /* otherwise each tensor gets the default for its types */
    double tolerance;   /* of each tensor's relative error */
    bool quick;         /* compare only a sample of the rows */
} tk_compare_options;

/* Gives the same seeded activations to each tensor of both models, rotated as a runtime would do
 * it, faulty keys included. It fills one of `results` for each tensor of `model`, and adds an error
 * for each cause that it meets, for missing tensors, and for keys that would change the output.
 * It returns false only if it could not finish. */
bool tk_compare_models(const tk_model *model, const tk_model *reference,
                       const tk_compare_options *options, tk_mismatch *results, tk_work *work,
                       tk_report *report);

#endif
