/* What a trace does with each value. A value is `width` floats for each of its columns. */
#ifndef TK_INFER_TRACE_TRACER_H
#define TK_INFER_TRACE_TRACER_H

#include "formats/archive.h"
#include "infer/trace/trace.h"

/* All zeros but for the output is an empty archive. */
typedef struct tk_trace_writer {
    tk_output *output;
    tk_buffer arrays;
    uint64_t size;
} tk_trace_writer;

/* The name must outlive the writer. */
bool tk_trace_save(tk_trace_writer *writer, const char *name, const tk_batch *value,
                   tk_report *report);
bool tk_trace_finish(tk_trace_writer *writer, tk_chunks prompt, tk_report *report);

/* Compares the last `expected.columns` of a value's. */
void tk_trace_compare(const tk_batch *value, const tk_batch *expected, tk_traced *traced);

/* The same with the array of the value's name, if there is one. */
bool tk_trace_compare_array(tk_npz *arrays, const tk_batch *value, tk_traced *traced,
                            tk_report *report);

/* Fails if the arrays have ids, and those are not the prompt's. */
bool tk_trace_check_tokens(tk_npz *arrays, tk_chunks prompt, tk_report *report);

/* Finds the first difference, and reports it and what could not be compared. */
bool tk_trace_judge(const tk_trace_options *options, tk_trace *trace, tk_report *report);

#endif
