/* The private part of ternkit/convert/calibrate.h. */
#ifndef TK_CONVERT_CALIBRATE_CALIBRATE_H
#define TK_CONVERT_CALIBRATE_CALIBRATE_H

#include "convert/distill/distill.h"
#include "convert/plan/plan.h"
#include "infer/score.h"
#include "ternkit/convert/calibrate.h"

#define TK_CALIBRATION_PREFIX "ternkit.calibration."

/* The state file has the output's name, with this added. */
#define TK_CALIBRATION_SUFFIX ".calibration"

typedef struct tk_calibration_outcome {
    size_t matrices;               /* that are calibrated */
    const tk_corpus *corpus;       /* NULL if nothing is done, and the rest is then unset */
    const tk_distiller *distiller; /* NULL without a distillation */

    /* Estimates, from a dry run. */
    double seconds, text_seconds; /* in all, and of that for the model to write its text */
    double token_seconds;         /* in one forward pass */
    uint64_t memory, disk;

    /* Results, from a real run. */
    size_t resumed;       /* layers that an earlier run had done */
    size_t plain_experts; /* matrices of experts that met too few tokens */
    tk_scores held; /* on the chunks that were held back, against the original or the teacher */
} tk_calibration_outcome;

typedef struct tk_calibration tk_calibration;

/* tk_plan_calibrate on a text that others may share, and that must outlive the plan. So must
 * `sensitivity`, which may be NULL. With one, a head that is tied to the embedding is calibrated
 * too. A distillation follows, if its options have tokens. */
bool tk_plan_calibrate_on(tk_plan *plan, tk_corpus *corpus, const tk_header *sensitivity,
                          tk_distill_options distilling, tk_work *work, tk_report *report);

/* NULL unless tk_plan_calibrate was called. It lasts as long as the plan. */
const tk_calibration_outcome *tk_calibration_result(const tk_plan *plan);

#endif
