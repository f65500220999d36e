/* Telling a rounded tensor from a changed one. Each tensor is judged alone, because the overall
 * error is that of the largest weights, and would hide a small tensor that is ruined. */
#include "convert/engine/findings.h"

#include "convert/plan/planner.h"

#include <math.h>

/* Above this relative error, a fit has changed the model rather than rounded it. */
#define RUINOUS_FIT 0.05

/* The most that an fp16 scale is off by. */
#define SCALE_ROUNDING 0x1p-11

static bool is_ruined_by_fit(const tk_step *step, double error)
{
    return tk_step_is_lossy(step) && error > RUINOUS_FIT;
}

/* Whether an exact fit has erased a real difference. Weights that were once on the levels are off
 * them only by the rounding of the source's type. An F32 source may have been F16 before. */
static bool is_snapped(const tk_step *step, double error)
{
    tk_type from = step->source->type == TK_F32 ? TK_F16 : step->source->type;
    return tk_demands_fit(step->encoding) && !step->source->values &&
           error > SCALE_ROUNDING + (tk_type_is_low_bit(from) ? 0 : 1.5 * tk_usual_error(from));
}

/* This happens when the weights are too small for the type, or for its scales. */
static bool is_ruined_by_type(const tk_step *step, double error)
{
    return !tk_type_is_low_bit(step->encoding.type) &&
           error > fmin(fmax(3 * tk_usual_error(step->encoding.type), 0.02), 0.6);
}

/* These types keep every level of an I2_S source, so any error is that of its f32 scale. */
static bool has_rounded_scale(const tk_step *step, double error)
{
    tk_type to = step->encoding.type;
    return step->source->values && !tk_step_rotates(step) && !tk_step_is_lossy(step) && error > 0 &&
           (tk_type_is_low_bit(to) || to == TK_Q4_0 || to == TK_F16);
}

typedef struct suspects {
    tk_name_list names;
    const tk_step *worst;
    double error;
} suspects;

static bool find(const tk_plan *plan, bool (*is_suspect)(const tk_step *, double), suspects *found)
{
    *found = (suspects){0};
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        double error = tk_relative_error(step->loss);
        if (step->is_calibrated || !is_suspect(step, error))
            continue;
        tk_name_list_add(&found->names, step->name);
        found->worst = error > found->error ? step : found->worst;
        found->error = fmax(error, found->error);
    }
    return found->worst != NULL;
}

bool tk_judge_losses(const tk_plan *plan, tk_report *report)
{
    suspects s;
    bool is_lossy = false, ok = true;
    for (size_t i = 0; i < plan->step_count; i++)
        is_lossy |= tk_step_is_lossy(&plan->steps[i]);

    if (find(plan, is_ruined_by_fit, &s))
        tk_warning(
            report, "quantize.lossy", tk_at_tensor(s.worst->name),
            "The weights changed by %.3g%% overall, and by %.3g%% in %s. A model that was not "
            "trained for ternary weights will be much worse, and may talk nonsense." TK_CURE
            "Measure it with gguf-verify OUT --against IN --run.",
            100 * tk_relative_error(tk_plan_loss(plan)), 100 * s.error, s.worst->name);
    if (!is_lossy && find(plan, is_snapped, &s))
        ok = TK_FAIL(
            report, "quantize.snapped", tk_at_tensor(s.worst->name),
            "%zu tensor%s near the levels, but further off than %s explains (by up to %.2g%%), as "
            "after a fine-tune, and packing would erase that difference: %s." TK_CURE
            "To keep it, choose F16 or F32; to erase it on purpose, give --lossy.",
            s.names.count, s.names.count == 1 ? " is" : "s are",
            tk_type_name(s.worst->source->type), 100 * s.error, s.names.text);
    if (find(plan, has_rounded_scale, &s))
        tk_note(report, "quantize.scale_rounded", tk_at_tensor(s.worst->name),
                "Every level is kept, but the f32 scale of %zu I2_S tensor%s rounds to F16, by up "
                "to %.2g%%.",
                s.names.count, tk_plural(s.names.count), 100 * s.error);
    if (find(plan, is_ruined_by_type, &s))
        ok &= tk_error_unless_allowed(
            report, plan->allows_errors, "convert.ruined", tk_at_tensor(s.worst->name),
            "%s cannot hold the values of %zu tensor%s, which change by up to %.3g%%: %s. "
            "Choose F32 or BF16, which have the range for small values.",
            tk_type_name(s.worst->encoding.type), s.names.count, tk_plural(s.names.count),
            100 * s.error, s.names.text);
    return ok;
}
