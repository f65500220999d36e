/* How much of an update is left after rounding. It is the least-squares factor of the update in
 * the result: 1 where rounding only adds noise, and 0 where it goes back to the base's levels. */
#include "convert/lora/lora.h"

#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "core/report/report.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

/* Shares of the update. Ordinary rounding keeps about all of it, and adds noise. */
#define ENOUGH 0.9
#define TOO_LITTLE 0.8

enum { SAMPLE_WEIGHTS = 1 << 16, LEAST_ROWS = 8 };

typedef struct tally {
    double update, kept;
    const tk_step *off_levels; /* the first whose base was on them */
} tally;

typedef struct sample {
    tk_reader *reader;
    float *base, *merged, *result, *spare; /* a row each */
    tk_report *report;
} sample;

static bool read_row(const sample *s, const tk_step *step, const tk_tensor *tensor, uint64_t row,
                     float *weights)
{
    if (!tk_read_floats(s->reader, tensor, row * tensor->dims[0], tensor->dims[0], weights,
                        s->report))
        return false;
    tk_unfold_rows(&step->unfold, weights, 1, s->spare);
    tk_fold_rows(&step->fold, weights, 1, s->spare);
    return true;
}

/* Leaves the blocks in `spare`. */
static bool fits(const sample *s, tk_encoding encoding, const float *weights, size_t width)
{
    tk_loss loss = tk_encode(encoding.type, encoding.method, weights, NULL, width, s->spare);
    return !tk_type_is_low_bit(encoding.type) || encoding.method != TK_METHOD_EXACT ||
           tk_relative_error(loss) <= TK_ROW_TOLERANCE;
}

static void add_row(const sample *s, const tk_step *step, double weight, tally *t)
{
    size_t width = step->source->dims[0];
    tk_encoding encoding = step->encoding, fallback = step->fallback;
    if (!fits(s, encoding, s->merged, width)) {
        bool is_rounded = fallback.type && fallback.method != TK_METHOD_EXACT;
        bool was_on_levels = !is_rounded && fits(s, encoding, s->base, width);
        t->off_levels = was_on_levels && !t->off_levels ? step : t->off_levels;
        encoding = was_on_levels || !fallback.type ? (tk_encoding){encoding.type, TK_METHOD_BEST}
                                                   : fallback;
        fits(s, encoding, s->merged, width);
    }
    tk_decode(encoding.type, s->spare, width, s->result);
    for (size_t i = 0; i < width; i++) {
        double update = (double)s->merged[i] - s->base[i];
        t->update += weight * update * update;
        t->kept += weight * update * ((double)s->result[i] - s->base[i]);
    }
}

static bool add_step(const tk_step *step, tally *t, tk_report *report)
{
    uint64_t width = step->source->dims[0],
             rows = tk_min(tk_tensor_rows(step->source), tk_tensor_rows(step->unmerged));
    uint64_t count = tk_min(rows, tk_max(SAMPLE_WEIGHTS / width, LEAST_ROWS));
    float *room = tk_alloc(4 * width, sizeof *room, report);
    if (!room)
        return false;
    sample s = {tk_reader_new(report), room,  room + width, room + 2 * width,
                room + 3 * width,      report};
    bool ok = s.reader != NULL;
    for (uint64_t i = 0; ok && i < count; i++) {
        uint64_t row = i * (rows / count);
        ok = read_row(&s, step, step->unmerged, row, s.base) &&
             read_row(&s, step, step->source, row, s.merged);
        if (ok)
            add_row(&s, step, (double)rows / (double)count, t);
    }
    tk_reader_free(s.reader);
    free(room);
    return ok;
}

static bool judge(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    (void)planned, (void)given;
    tally t = {0};
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->unmerged && !add_step(step, &t, report))
            return false;
    double share = plan->survival = t.update > 0 ? fmin(fmax(t.kept / t.update, 0), 1) : NAN;
    if (t.off_levels)
        return TK_FAIL(
            report, "adapter.off_levels", tk_at_tensor(t.off_levels->name),
            "The update takes %s off the levels of %s. Rounded back to them, the model would "
            "keep about %.0f%% of the update." TK_CURE
            "Keep the adapter apart, and give it to the runtime with --lora; or merge into Q8_0; "
            "or accept the loss with --lossy.",
            t.off_levels->name, tk_type_name(t.off_levels->encoding.type), 100 * share);
    return !(share < ENOUGH) ||
           tk_error_unless_allowed(
               report, share >= TOO_LITTLE || plan->allows_errors, "adapter.rounded_away",
               tk_nowhere(),
               "Only about %.0f%% of the update survives the rounding. Keep the adapter apart, and "
               "give it to the runtime beside the model; or merge into a wider type, such as Q8_0.",
               100 * share);
}

bool tk_plan_judge_merge(tk_plan *plan, tk_report *report)
{
    return tk_plan_apply(plan, judge, NULL, report);
}
