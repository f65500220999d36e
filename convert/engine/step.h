/* Running one step: the source's chunks in, the result's bytes out. */
#ifndef TK_CONVERT_ENGINE_STEP_H
#define TK_CONVERT_ENGINE_STEP_H

#include "convert/plan/plan.h"
#include "verify/weights/stats.h"

/* Takes the result in chunks, from any thread and in no set order. */
typedef struct tk_sink {
    tk_visitor *write;
    void *context;
    /* A type that it turns the blocks into. With none, a copy may come as one long row of I8. */
    tk_type widest;
    bool needs_rows; /* whole, in each chunk; with a `widest` */
} tk_sink;

typedef enum tk_step_outcome {
    TK_STEP_DONE,
    TK_STEP_MISSED,  /* the tensor does not fit, and the step has a fallback; nothing is reported */
    TK_STEP_REFUSED, /* it does not fit, and the report says how; other steps can still run */
    TK_STEP_FAILED
} tk_step_outcome;

typedef struct tk_engine tk_engine;

tk_engine *tk_engine_new(tk_work *work, tk_report *report);
void tk_engine_free(tk_engine *engine);

/* Makes the whole tensor, and sets step->loss. With a NULL `sink` the bytes are dropped. */
tk_step_outcome tk_engine_run(tk_engine *engine, tk_step *step, const tk_sink *sink,
                              tk_report *report);

/* Tries the step on a few rows, and scales step->loss up to the whole tensor. It is never
 * TK_STEP_REFUSED on the sample's word: then it goes over the whole tensor, to count. */
tk_step_outcome tk_engine_sample(tk_engine *engine, tk_step *step, tk_report *report);

/* Whether tk_engine_run looks over the input's weights as it reads them. It cannot where it reads
 * others, such as a merge's. The second reads a tensor only for that, and the third gives what the
 * last of those two found. */
bool tk_engine_scans(const tk_step *step);
bool tk_engine_survey(tk_engine *engine, const tk_tensor *tensor, tk_report *report);
const tk_stats *tk_engine_source_stats(const tk_engine *engine);

/* What to do after TK_STEP_MISSED. */
void tk_step_fall_back(tk_step *step);

#endif
