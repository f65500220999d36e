/* How a value differs from its reference, and what to say of the first that does. */
#include "infer/trace/tracer.h"

#include "core/bytes.h"
#include "quant/codec/kernels.h"

#include <inttypes.h>
#include <math.h>

/* Rounding to F16 or to 8 bits stays under this, in the first value that it reaches. */
#define ROUNDING_AT_MOST 0.03

/* A token is judged by no less than this share of the mean square, since a few values that happen
 * to be near zero have a large relative error by rounding alone. */
#define LEAST_SIGNAL 0.01

void tk_trace_compare(const tk_batch *value, const tk_batch *expected, tk_traced *traced)
{
    size_t width = value->width, first = value->columns - expected->columns;
    double least = LEAST_SIGNAL * traced->rms * traced->rms * (double)width;
    traced->is_compared = true;
    traced->token = first;
    for (size_t i = 0; i < expected->columns && !isnan(traced->error); i++) {
        tk_loss loss = tk_codecs_get()->distance(expected->values + i * width,
                                                 value->values + (first + i) * width, width);
        loss.signal = fmax(loss.signal, width < TK_SMALLEST_GROUP ? least : 0);
        double error = tk_relative_error(loss);
        if (!(error <= traced->error)) {
            traced->error = error;
            traced->token = first + i;
        }
    }
}

/* Axes of 1 do not count, and those after the tokens' may divide the width in any way. */
static bool starts_with_tokens(const tk_npy_array *array, size_t tokens)
{
    size_t axis = 0;
    while (axis < array->rank && array->shape[axis] == 1)
        axis++;
    return tokens == 1 || (axis < array->rank && array->shape[axis] % tokens == 0);
}

bool tk_trace_compare_array(tk_npz *arrays, const tk_batch *value, tk_traced *traced,
                            tk_report *report)
{
    size_t index = tk_npz_find(arrays, traced->name), tokens = value->columns, width = value->width;
    tk_npy_array array;
    tk_batch expected = *value;
    if (index == TK_ABSENT)
        return true;
    if (!tk_npz_read(arrays, index, tokens * width, &array, &expected.values, report))
        return false;
    bool is_transposed = array.rank >= 2 && tokens != width &&
                         array.shape[array.rank - 1] == tokens &&
                         array.shape[array.rank - 2] == width;
    if (array.count == width)
        expected.columns = 1;
    else if (array.count != tokens * width || is_transposed || !starts_with_tokens(&array, tokens))
        return TK_FAIL(
            report, "trace.shape", tk_nowhere(),
            "%s has the shape (%s) in the reference, and (%zu, %zu) here. Save a row for "
            "each token, or only the last token's, and give the same prompt.",
            traced->name, tk_sizes_label(array.shape, array.rank).text, tokens, width);
    tk_trace_compare(value, &expected, traced);
    return true;
}

bool tk_trace_check_tokens(tk_npz *arrays, tk_chunks prompt, tk_report *report)
{
    size_t index = tk_npz_find(arrays, TK_TRACE_TOKENS), same = 0;
    tk_npy_array array;
    const float *ids;
    if (index == TK_ABSENT)
        return true;
    if (!tk_npz_read(arrays, index, TK_MAX_TRACE_TOKENS, &array, &ids, report))
        return false;
    while (ids && same < tk_min(array.count, prompt.length) && ids[same] == (float)prompt.ids[same])
        same++;
    return (same == array.count && same == prompt.length) ||
           TK_FAIL(report, "trace.tokens", tk_nowhere(),
                   "The reference ran on %" PRIu64
                   " tokens and this on %zu, and they part at token %zu." TK_CURE
                   "Give the reference's ids with --tokens, or the same prompt.",
                   array.count, prompt.length, same);
}

/* A dump from another program has values of its own. They do no harm if the logits were compared,
 * since all else goes into those. */
static void report_strangers(const tk_npz *arrays, const tk_trace *trace, tk_report *report)
{
    tk_name_list strangers = {0};
    bool has_ids = tk_npz_find(arrays, TK_TRACE_TOKENS) != TK_ABSENT;
    const char *name;
    for (size_t i = 0;
         tk_npz_name(arrays, trace->compared + has_ids) && (name = tk_npz_name(arrays, i)); i++) {
        size_t at = 0;
        while (at < trace->count && strcmp(trace->values[at].name, name) != 0)
            at++;
        if (at == trace->count && strcmp(name, TK_TRACE_TOKENS) != 0)
            tk_name_list_add(&strangers, name);
    }
    if (strangers.count == 0)
        return;
    tk_nearest nearest = {.word = strangers.first};
    for (size_t i = 0; i < trace->count; i++)
        tk_nearest_offer(&nearest, trace->values[i].name);
    (trace->values[trace->count - 1].is_compared || trace->first_different || trace->compared == 0
         ? tk_warning
         : tk_error)(report, "trace.unknown_value", tk_nowhere(),
                     "The pass has no such values, so these were not compared: %s.%s" TK_CURE
                     "A trace without --against lists the names.",
                     strangers.text, tk_nearest_hint(&nearest).text);
}

static void report_difference(const tk_trace *trace, tk_report *report)
{
    const tk_traced *first = trace->first_different, *same = trace->last_same;
    tk_label cure = tk_label_format("Check that, and the other steps since %s.",
                                    same ? same->name : "the start");
    if (first == (same ? same + 1 : trace->values))
        cure = tk_label_format(first->is_rotated
                                   ? "Check its signs, its block size and its order of heads."
                                   : "Check that tensor, and the step that uses it.");
    tk_error(report, "trace.differs", tk_at_tensor(first->tensor),
             "%s is the first value that differs, %s at token %zu. It is fed by %s%s. %s",
             first->name,
             isfinite(first->error) ? tk_label_format("by %.3g%%", 100 * first->error).text
                                    : "being NaN, infinite or zero on one side",
             first->token, first->is_rotated ? "the rotation of " : "", first->tensor, cure.text);
    if (first->error <= ROUNDING_AT_MOST)
        tk_advise(report, "Rounding to F16 or to 8 bits can do as much: to look past that, give "
                          "--tolerance 0.1.");
}

bool tk_trace_judge(const tk_trace_options *options, tk_trace *trace, tk_report *report)
{
    for (const tk_traced *v = trace->values; v < trace->values + trace->count; v++) {
        trace->compared += v->is_compared;
        if (v->is_compared && !trace->first_different)
            *(v->error <= options->tolerance ? &trace->last_same : &trace->first_different) = v;
    }
    if (options->arrays)
        report_strangers(options->arrays, trace, report);
    if (trace->first_different)
        report_difference(trace, report);
    size_t of_embedding = trace->values[0].is_compared;
    return trace->compared > of_embedding || trace->first_different ||
           TK_FAIL(
               report, "trace.nothing", tk_nowhere(),
               "The reference has no value to compare%s. Name its arrays as llama.cpp does, such "
               "as l_out-0 and result_output.",
               of_embedding ? " beyond the embedding" : "");
}
