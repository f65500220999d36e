/* The values that a model computes for one prompt: saved, or compared with a reference's. */
#ifndef TK_INFER_TRACE_TRACE_H
#define TK_INFER_TRACE_TRACE_H

#include "core/io/output.h"
#include "formats/npz_reader.h"
#include "infer/pass.h"
#include "infer/text.h"

#define TK_TRACE_TOKENS "tokens" /* the array of ids */
#define TK_TRACE_TOLERANCE 1e-4
enum { TK_MAX_TRACE_TOKENS = 4096 };

typedef struct tk_trace_options {
    tk_chunks prompt;
    tk_precision precision;
    tk_output *output; /* gets an .npz, and is left finished; or NULL */
    /* At most one of these, to compare with. */
    const tk_network *reference;
    tk_npz *arrays;
    double tolerance;
} tk_trace_options;

typedef struct tk_traced {
    const char *name;
    const char *tensor; /* the last that went into it */
    bool is_rotated;    /* it is that tensor's input, and the rotation went into it */
    size_t width;
    double rms;
    bool is_compared;
    double error; /* relative to the reference's, at the token where that is largest; may be NaN */
    size_t token;
} tk_traced;

typedef struct tk_trace {
    tk_traced *values; /* in the order in which they are computed */
    size_t count, compared;
    const tk_traced *first_different, *last_same; /* the second comes before the first; or NULL */
} tk_trace;

/* A difference is the error "trace.differs", but no failure. The trace lasts as long as the arena.
 */
bool tk_trace_prompt(const tk_network *network, const tk_trace_options *options, tk_trace *trace,
                     tk_arena *arena, tk_work *work, tk_report *report);

#endif
