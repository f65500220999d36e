/* The survey has two passes. The first classifies each tensor by trying to encode it as Q2_0. The
 * second tries the runtime's low-bit types from the smallest up, until one holds every tensor that
 * lies on levels. Both use the engine without an output, and skip it where the types alone give the
 * answer. */
#include "convert/route/survey.h"

#include "convert/engine/step.h"
#include "convert/plan/planner.h"
#include "convert/quantize/choose.h"
#include "core/bytes.h"
#include "gguf/provider.h"
#include "model/names.h"

/* By size. Q2_K holds ternary weights that have one scale for each 256, and Q4_0 any levels. */
static const tk_type candidates[] = {TK_Q1_0,  TK_TQ1_0, TK_PTQ1_0, TK_TQ2_0,
                                     TK_PQ2_0, TK_Q2_0,  TK_Q2_K,   TK_Q4_0};

typedef struct surveyor {
    const tk_plan *plan;
    const tk_runtime *runtime;
    bool reads_all;
    tk_level_fit *weights;
    tk_engine *engine;
    tk_work *work;
    bool has_failed;
    tk_report *report;
} surveyor;

bool tk_is_small_already(const tk_runtime *runtime, const tk_step *step, tk_type type)
{
    tk_type own = step->encoding.type;
    return !tk_step_makes_weights(step) && tk_runtime_has_type(runtime, own) &&
           !tk_type_is_narrower(type, own);
}

/* Whether the types alone prove that `to` holds the weights. */
static bool always_holds(tk_type from, tk_type to)
{
    if (!tk_type_is_low_bit(from) || to == TK_Q1_0 || to == TK_Q2_K)
        return false;
    return tk_type_about(to)->group <= tk_type_about(from)->group &&
           (to == TK_Q4_0 || tk_top_level(to) >= tk_top_level(from));
}

/* How the weights lie with respect to the type's levels. */
static tk_level_fit try_type(surveyor *s, const tk_step *step, tk_type type, bool reads_all)
{
    if (!tk_tensor_fits(step->source, type, NULL) || step->source->dims[0] > TK_MAX_ROW)
        return TK_ORDINARY;
    if (type == step->source->type || always_holds(step->source->type, type))
        return TK_ON_LEVELS;
    /* With a fallback, the engine stops at the first misfit and reports nothing. */
    tk_step trial = {step->source, step->name, .encoding.type = type, .fallback.type = TK_F32};
    tk_step_outcome outcome = reads_all ? tk_engine_run(s->engine, &trial, NULL, s->report)
                                        : tk_engine_sample(s->engine, &trial, s->report);
    s->has_failed |= outcome == TK_STEP_FAILED;
    return outcome != TK_STEP_DONE ? TK_ORDINARY
           : trial.loss.error > 0  ? TK_NEAR_LEVELS
                                   : TK_ON_LEVELS;
}

/* Q2_0 is the test for levels: it has the smallest group, so every low-bit type carries over to
 * it. */
static tk_level_fit classify(surveyor *s, const tk_step *step)
{
    const tk_tensor *source = step->source;
    if (tk_step_makes_weights(step) || source->count == 0)
        return TK_ORDINARY;
    if (tk_type_is_low_bit(source->type))
        return TK_ON_LEVELS;
    if (!tk_can_decode(tk_tensor_values(source)->type) || !tk_tensor_is_quantizable(source))
        return TK_ORDINARY;
    tk_level_fit sampled = try_type(s, step, TK_Q2_0, false);
    return sampled != TK_ORDINARY && s->reads_all ? try_type(s, step, TK_Q2_0, true) : sampled;
}

static bool holds_all(surveyor *s, tk_type type, bool reads_all)
{
    for (size_t i = 0; i < s->plan->step_count; i++) {
        const tk_step *step = &s->plan->steps[i];
        if (s->weights[i] == TK_ORDINARY || tk_is_small_already(s->runtime, step, type))
            continue;
        tk_level_fit fit = try_type(s, step, type, reads_all);
        if (fit != TK_ON_LEVELS && fit != s->weights[i])
            return false;
    }
    return true;
}

static void begin_pass(const surveyor *s)
{
    tk_work_begin(s->work, "surveying", s->reads_all ? tk_model_size(s->plan->model) : 0);
}

/* A type is tried on samples of all tensors before any is read whole, since samples rule out most
 * types at once. The last candidate holds any levels, and needs no trial. */
static tk_type find_smallest(surveyor *s)
{
    for (size_t i = 0; i + 1 < TK_COUNT(candidates) && !s->has_failed; i++) {
        begin_pass(s);
        if (tk_runtime_has_type(s->runtime, candidates[i]) && holds_all(s, candidates[i], false) &&
            (!s->reads_all || holds_all(s, candidates[i], true)))
            return candidates[i];
    }
    return candidates[TK_COUNT(candidates) - 1];
}

bool tk_survey_plan(tk_plan *plan, const tk_runtime *runtime, bool reads_all, tk_work *work,
                    tk_survey *survey, tk_report *report)
{
    surveyor s = {plan, runtime, reads_all, .work = work, .report = report};
    s.weights = tk_arena_alloc(&plan->arena, plan->step_count, sizeof *s.weights, report);
    if (!s.weights || !(s.engine = tk_engine_new(work, report)))
        return false;
    bool has_levels = false;
    begin_pass(&s);
    for (size_t i = 0; i < plan->step_count && !s.has_failed; i++) {
        s.weights[i] = classify(&s, &plan->steps[i]);
        has_levels |= s.weights[i] != TK_ORDINARY;
    }
    *survey = (tk_survey){s.weights, has_levels ? find_smallest(&s) : TK_UNKNOWN};
    tk_engine_free(s.engine);
    return !s.has_failed;
}
