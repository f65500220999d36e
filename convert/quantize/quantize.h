/* The private part of ternkit/convert/quantize.h. */
#ifndef TK_CONVERT_QUANTIZE_QUANTIZE_H
#define TK_CONVERT_QUANTIZE_QUANTIZE_H

#include "convert/plan/plan.h"
#include "convert/quantize/choose.h"
#include "core/text/pattern.h"

/* An importance matrix that is open, or none. */
typedef struct tk_weighing {
    const tk_header *imatrix;
    const char *path; /* NULL if it is the job's own, which needs no notes and no credit */
} tk_weighing;

/* tk_plan_quantize, with `by` in place of the options' `imatrix`. */
bool tk_plan_quantize_by(tk_plan *plan, const tk_quantize_options *options, tk_weighing by,
                         tk_report *report);

/* Its two halves. The first reads no weight, so it can be tried on branches of a plan. The second
 * loads the importance, and judges merged adapters. */
bool tk_plan_set_types(tk_plan *plan, const tk_type_request *request, tk_report *report);
bool tk_plan_finish_types(tk_plan *plan, tk_weighing by, tk_report *report);

/* What to call the result: the mix, the type, or COPY. */
const char *tk_quantize_name(const tk_quantize_options *options);

/* A few words for a table: "rows are not whole groups". */
const char *tk_reason_text(tk_reason reason);

/* A plan's `conclude`: refuses if nothing could be packed, labels the file, and says what the
 * user should know about it. */
bool tk_conclude_quantize(tk_plan *plan, bool final, tk_report *report);

/* Opens an importance matrix. A sensitivity file must be of the plan's own weights. */
tk_model *tk_open_importance(const tk_plan *plan, const char *path, tk_work *work,
                             tk_report *report);

/* Gives each least-squares step its column weights, in the step's basis, and notes the steps for
 * which there are none, or for which a rotation evens them out. */
bool tk_plan_weigh(tk_plan *plan, tk_weighing by, tk_report *report);

/* A tensor's array with this ending (formats/sensitivity.h), or NULL; and for an embedding that is
 * the head too, the head's. */
void tk_find_fisher(const tk_header *imatrix, const tk_header *planned, const char *name,
                    const char *ending, const tk_tensor *entries[2]);

/* Reads the sum of one or two plain entries as tk_step's `importance`, and folds it `into` a basis.
 */
bool tk_read_importance(const tk_tensor *const entries[2], const tk_tensor *tensor, tk_basis into,
                        float *values, tk_report *report);

#endif
