/* The private part of ternkit/convert/calibrate.h. */
#ifndef TK_CONVERT_CALIBRATE_CALIBRATE_H
#define TK_CONVERT_CALIBRATE_CALIBRATE_H

#include "convert/plan/plan.h"
#include "infer/score.h"
#include "ternkit/convert/calibrate.h"

#define TK_CALIBRATION_PREFIX "ternkit.calibration."

/* The state file has the output's name, with this added. */
#define TK_CALIBRATION_SUFFIX ".calibration"

enum { TK_USUAL_CALIBRATION_CHUNKS = 128, TK_MAX_CALIBRATION_CHUNKS = 1 << 20 };

typedef struct tk_calibration_outcome {
    size_t matrices; /* that are calibrated; with none, the rest is unset */
    size_t chunks, length;

    /* Estimates, from a dry run. */
    double seconds;
    uint64_t memory, disk;

    /* Results, from a real run. */
    size_t resumed;       /* layers that an earlier run had done */
    size_t plain_experts; /* matrices of experts that met too few tokens */
    tk_scores held;       /* on the chunks that were held back, against the original */
} tk_calibration_outcome;

typedef struct tk_calibration tk_calibration;

/* NULL unless tk_plan_calibrate was called. It lasts as long as the plan. */
const tk_calibration_outcome *tk_calibration_result(const tk_plan *plan);

#endif
