/* Two tensors of one shape that should compute the same: how far apart they are, and why. */
#ifndef TK_VERIFY_NUMERIC_PAIR_H
#define TK_VERIFY_NUMERIC_PAIR_H

#include "hadamard/transform.h"
#include "model/hyperparameters.h"
#include "verify/compare/pair_sweep.h"
#include "verify/numeric/numeric.h"

#include <math.h>

typedef struct tk_pair {
    const tk_tensor *tensors[TK_SIDES];
    tk_basis bases[TK_SIDES];        /* as a runtime takes them */
    const tk_hyperparameters *model; /* the reference's */
    double tolerance;
} tk_pair;

/* That of one row. A row of zeros, at 100%, must fail in any type. */
static inline double tk_row_tolerance(double tolerance)
{
    return fmin(TK_ROW_ALLOWANCE * tolerance, fmax(0.9, tolerance));
}

/* Sets the figures of `result`, from a sample of the rows if `quick`. The tensors have one shape,
 * and both can be decoded. */
bool tk_measure_error(tk_pair_sweep *sweep, const tk_pair *pair, bool quick, tk_mismatch *result,
                      tk_report *report);

/* Estimates the relative error that was there before the tensor of `side` was rounded to its
 * nearest levels. */
bool tk_measure_residue(const tk_pair *pair, size_t side, double *residue, tk_report *report);

typedef struct tk_diagnosis {
    tk_cause cause;
    const char *slip;  /* of a rearrangement: what it is, and its cure */
    size_t side;       /* whose basis, if changed, makes them agree */
    size_t block;      /* that it then has */
    bool other_signs;  /* that takes other signs, too */
    double amount;     /* the factor or the offset; otherwise the ratio of the norms */
    bool stored_alike; /* they agree if both are read in one basis */
    double residue;    /* if that is why they fail */
} tk_diagnosis;

/* Finds the cause of a mismatch. The tensors can be decoded, and have as many weights as each
 * other. If their shapes differ, there are no figures and the cause is that. */
bool tk_diagnose_pair(const tk_pair *pair, const tk_mismatch *figures, double tolerance,
                      tk_diagnosis *diagnosis, tk_report *report);

/* Adds the finding for `count` tensors with one cause, of which this pair is the worst. */
void tk_report_cause(const tk_header *const headers[TK_SIDES], const tk_pair *pair,
                     const tk_mismatch *figures, const tk_diagnosis *diagnosis, size_t count,
                     tk_report *report);

/* Adds an error for each key that makes the same weights compute something else. */
void tk_compare_keys(const tk_header *subject, const tk_model *reference, tk_report *report);

#endif
