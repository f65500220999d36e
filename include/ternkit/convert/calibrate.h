/* The planner that fits quantized weights to a text. docs/calibrate.md has the method. */
#ifndef TERNKIT_CONVERT_CALIBRATE_H
#define TERNKIT_CONVERT_CALIBRATE_H

#include <ternkit/convert/plan.h>

TK_BEGIN_API

/* All zeros has the model write its own text. */
typedef struct tk_calibration_options {
    const char *path; /* of the text; NULL has the model write one, from the seed */
    uint64_t seed;
    size_t chunks;  /* 0 for 128, or as many as the text has */
    size_t context; /* the tokens in a chunk; 0 for 512 */
} tk_calibration_options;

/* Call it last, once the types and the keys are settled. The work is done by tk_plan_run, which
 * keeps its progress in "OUTPUT.calibration" and resumes from there. It needs a LAPACK. */
bool tk_plan_calibrate(tk_plan *plan, const tk_calibration_options *options, tk_work *work,
                       tk_report *report);

TK_END_API

#endif
