/* Running one step: the source's chunks in, the result's bytes out. */
#ifndef TK_CONVERT_ENGINE_STEP_H
#define TK_CONVERT_ENGINE_STEP_H

#include "convert/plan/plan.h"
#include "verify/weights/stats.h"

/* Takes the result in chunks, from any thread and in no set order. */
typedef struct tk_sink {
    tk_visitor *write;
    void *context;
    /* A type that the sink converts the blocks to, so that chunks are sized for it. Without one, an
     * unchanged tensor may arrive as one long row of I8. */
    tk_type widest;
    bool needs_rows; /* each chunk must hold whole rows; set `widest` too */
    /* If it is not NULL, it gets in place of `write` any chunk of the source that lies in its file
     * just as the result needs it. */
    tk_visitor *copy;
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

/* Tries the step on a few rows, and scales step->loss up to the whole tensor. If those rows do not
 * fit and there is no fallback, it reads the whole tensor, so that the refusal has true counts. */
tk_step_outcome tk_engine_sample(tk_engine *engine, tk_step *step, tk_report *report);

/* Whether tk_engine_run also scans the step's input tensor for damage. It cannot if it reads
 * something else, such as merged or calibrated weights. */
bool tk_engine_scans(const tk_step *step);

/* Reads a tensor only to scan it. */
bool tk_engine_survey(tk_engine *engine, const tk_tensor *tensor, tk_report *report);

/* What the last tk_engine_run or tk_engine_survey found in its scan. */
const tk_stats *tk_engine_source_stats(const tk_engine *engine);

/* Switches the step to its fallback. Call it after TK_STEP_MISSED, and run the step again. */
void tk_step_fall_back(tk_step *step);

#endif
