/* How much of an adapter's update is left after rounding. With the base W, the update Δ, and the
 * rounded result Q, that is the least-squares factor of Δ in Q − W:
 *
 *     survival = ⟨Q − W, Δ⟩ / ⟨Δ, Δ⟩
 *
 * It is 1 where rounding only adds noise, and 0 where it goes back to the base's levels, as it does
 * for a small update to ternary weights. It is estimated from a sample of each tensor's rows. */
#include "convert/lora/lora.h"

#include "convert/plan/planner.h"
#include "core/bytes.h"

#include <math.h>
#include <stdlib.h>

/* A survival below the first is a warning, and below the second an error. */
#define ENOUGH 0.9
#define TOO_LITTLE 0.8

enum { SAMPLE_WEIGHTS = 1 << 16, LEAST_ROWS = 8 };

typedef struct tally {
    double update, kept;
    const tk_step *off_levels; /* the first step that the update takes off its levels */
} tally;

typedef struct sample {
    float *base, *merged, *result, *spare; /* a row each */
} sample;

/* Encodes a row into `spare`, and returns whether the encoding accepts it. */
static bool fits(const sample *s, tk_encoding encoding, const float *weights, size_t width)
{
    tk_loss loss = tk_encode(encoding.type, encoding.method, weights, NULL, width, s->spare);
    return !tk_demands_fit(encoding) || tk_relative_error(loss) <= TK_ROW_TOLERANCE;
}

/* Rounds one row as the step would. It stands for `weight` rows of the tensor. */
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
    float *floats = tk_alloc(4 * width, sizeof *floats, report);
    if (!floats)
        return false;
    sample s = {floats, floats + width, floats + 2 * width, floats + 3 * width};
    tk_reader *reader = tk_reader_new(report);
    bool ok = reader != NULL;
    for (uint64_t i = 0; ok && i < count; i++) {
        uint64_t row = i * (rows / count);
        ok = tk_step_read_rows(step, reader, step->unmerged, row, 1, s.base, s.spare, report) &&
             tk_step_read_rows(step, reader, step->source, row, 1, s.merged, s.spare, report);
        if (ok)
            add_row(&s, step, (double)rows / (double)count, t);
    }
    tk_reader_free(reader);
    free(floats);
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
