/* Two tensors of one shape that should compute the same: how far apart they are, and why. */
#ifndef TK_VERIFY_NUMERIC_PAIR_H
#define TK_VERIFY_NUMERIC_PAIR_H

#include "ternkit/hadamard/transform.h"
#include "ternkit/verify/numeric/numeric.h"

enum { TK_SUBJECT, TK_REFERENCE, TK_SIDES };

typedef struct tk_pair {
    const tk_tensor *tensors[TK_SIDES];
    tk_basis bases[TK_SIDES];  /* as a runtime takes them */
    size_t key_heads, repeats; /* if the rows are value heads; otherwise 0 */
} tk_pair;

/* Scratch space for every thread. */
typedef struct tk_error_meter tk_error_meter;

tk_error_meter *tk_error_meter_new(const tk_compare_options *options, tk_work *work,
                                   tk_report *report);
void tk_error_meter_free(tk_error_meter *meter);

/* Sets the figures of `result`. Both tensors can be decoded. */
bool tk_measure_error(tk_error_meter *meter, const tk_pair *pair, tk_mismatch *result,
                      tk_report *report);

typedef struct tk_diagnosis {
    tk_cause cause;
    size_t side;       /* whose basis, if changed, makes them agree */
    size_t block;      /* that it then has */
    double gain;       /* the subject's norm over the reference's */
    bool stored_alike; /* they agree if both are read in one basis */
} tk_diagnosis;

/* Finds the likely cause of a mismatch, from a few rows. */
bool tk_diagnose_pair(const tk_pair *pair, const tk_mismatch *figures, tk_diagnosis *diagnosis,
                      tk_report *report);

#endif
