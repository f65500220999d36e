/* The planner that fits quantized weights to a text. docs/calibrate.md has the method. */
#ifndef TK_CONVERT_CALIBRATE_CALIBRATE_H
#define TK_CONVERT_CALIBRATE_CALIBRATE_H

#include "convert/plan/plan.h"
#include "infer/score.h"

#define TK_CALIBRATION_PREFIX "ternkit.calibration."

/* Its progress is kept in a file with the output's name and this after it. */
#define TK_CALIBRATION_SUFFIX ".calibration"

enum { TK_USUAL_CALIBRATION_CHUNKS = 128 };

typedef struct tk_calibration_options {
    const char *path; /* of the text; NULL has the model write one, from the seed */
    uint64_t seed;
    size_t chunks; /* 0 for the usual number, or as many as there are */
    size_t length; /* of a chunk */
} tk_calibration_options;

typedef struct tk_calibration_outcome {
    size_t matrices; /* that are calibrated; with none, the rest is unset */
    size_t chunks, length;

    /* Estimates, from a dry run. */
    double seconds;
    uint64_t memory, disk;

    /* From any other. */
    size_t resumed;       /* layers that an earlier run had done */
    size_t plain_experts; /* matrices of experts that met too few tokens */
    tk_scores held;       /* on the chunks that were held back, against the original */
} tk_calibration_outcome;

typedef struct tk_calibration tk_calibration;

/* Call it after the types are chosen. The work is done when the plan is run, before any is written.
 */
tk_calibration *tk_plan_calibrate(tk_plan *plan, const tk_calibration_options *options,
                                  tk_work *work, tk_report *report);

const tk_calibration_outcome *tk_calibration_result(const tk_calibration *calibration);

/* After the plan's run. Unless that wrote its output, any progress is kept, with a note. */
void tk_calibration_close(tk_calibration *calibration, bool is_written, tk_report *report);

#endif
