/* Choosing types for a runtime. Each way is planned on a branch of the plan, for its true size. */
#include "convert/route/route.h"

#include "convert/fold.h"
#include "convert/plan/planner.h"
#include "convert/route/survey.h"
#include "core/bytes.h"
#include "core/report/report.h"
#include "core/text/text.h"
#include "gguf/writer.h"
#include "model/names.h"
#include "quant/codec/errors.h"
#include "verify/runtimes/runtimes.h"

#include <math.h>

#define USUAL_MIX "Q4_K_M"

/* A mix, or the widest types that weights on levels and others may have. TK_UNKNOWN sets no bound.
 */
typedef struct bounds {
    tk_type levels, others;
    const tk_mix *mix;
} bounds;

typedef struct chooser {
    tk_plan *plan;
    const tk_goal *goal;
    tk_survey survey;
    tk_type *types; /* for each step, under the bounds at hand */
    tk_report *report;
} chooser;

static bool is_narrower(tk_type type, tk_type other)
{
    return type != TK_UNKNOWN && (other == TK_UNKNOWN || tk_type_size(type, TK_MAX_GROUP) <
                                                             tk_type_size(other, TK_MAX_GROUP));
}

/* TK_UNKNOWN leaves it as it is. */
static tk_type type_under(const chooser *c, bounds b, size_t i)
{
    const tk_step *step = &c->plan->steps[i];
    tk_level_fit weights = c->survey.weights[i];
    tk_type type = b.levels;
    if (weights == TK_ORDINARY)
        type = tk_tensor_is_quantizable(step->source) ? b.others : TK_UNKNOWN;
    else if ((weights == TK_ON_LEVELS ||
              !tk_runtime_has_type(c->goal->runtime, step->encoding.type)) &&
             !is_narrower(type, c->survey.smallest))
        type = c->survey.smallest;
    return type == TK_UNKNOWN || tk_is_small_already(c->goal->runtime, step, type) ? TK_UNKNOWN
                                                                                   : type;
}

/* Its type is the one that most weights change to. */
static tk_recipe recipe_for(const chooser *c, bounds b)
{
    tk_recipe recipe = c->goal->recipe;
    recipe.options.allow_requantize = true;
    recipe.mix = b.mix;
    if (b.mix) {
        recipe.options.type = b.mix->type;
        return recipe;
    }
    uint64_t weights[TK_TYPE_COUNT] = {0};
    for (size_t i = 0; i < c->plan->step_count; i++) {
        tk_type type = c->types[i] = type_under(c, b, i);
        weights[type] += type == TK_UNKNOWN ? 0 : c->plan->steps[i].source->count;
        recipe.options.type =
            weights[type] > weights[recipe.options.type] ? type : recipe.options.type;
    }
    for (size_t i = 0; !recipe.options.type && i < c->plan->step_count; i++)
        if (tk_step_makes_weights(&c->plan->steps[i])) /* so that the file's label follows */
            recipe.options.type = tk_plan_float_type(c->plan);
    recipe.types = c->types;
    return recipe;
}

static tk_type commonest_type(const tk_plan *plan)
{
    uint64_t weights[TK_TYPE_COUNT] = {0};
    tk_type most = TK_F32;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        weights[step->encoding.type] += step->source->count;
        most = weights[step->encoding.type] > weights[most] ? step->encoding.type : most;
    }
    return most;
}

static tk_label name_of(const chooser *c, const tk_plan *planned, const tk_recipe *recipe)
{
    if (recipe->options.type == TK_UNKNOWN)
        return tk_label_format("%s", tk_type_name(commonest_type(planned)));
    for (size_t i = 0; recipe->types && i < c->plan->step_count; i++)
        if (recipe->types[i] != TK_UNKNOWN && recipe->types[i] != recipe->options.type)
            return tk_label_format("%s with %s", tk_recipe_name(recipe),
                                   tk_type_name(recipe->types[i]));
    return tk_label_format("%s", tk_recipe_name(recipe));
}

static double expected_error(const chooser *c, const tk_step *step, tk_level_fit weights)
{
    tk_type to = step->encoding.type;
    if (!tk_step_converts(step))
        return 0;
    if (weights == TK_ORDINARY)
        return tk_usual_error(to);
    double scales = weights == TK_NEAR_LEVELS ? tk_usual_error(TK_F16) : 0;
    return to == c->survey.smallest ? scales : fmax(scales, tk_usual_ternary_error(to));
}

static bool plan_way(const chooser *c, tk_plan *plan, bounds b, tk_way *way, tk_report *report)
{
    tk_recipe recipe = recipe_for(c, b);
    tk_header *header = tk_plan_recipe(plan, &recipe, report) &&
                                (!plan->conclude || plan->conclude(plan, false, report))
                            ? tk_plan_header(plan, report)
                            : NULL;
    *way = (tk_way){name_of(c, plan, &recipe)};
    tk_loss loss = {0};
    for (size_t i = 0; i < plan->step_count; i++) {
        double error = expected_error(c, &plan->steps[i], c->survey.weights[i]);
        loss.error += (double)plan->steps[i].source->count * error * error;
        loss.signal += (double)plan->steps[i].source->count;
    }
    way->error = tk_relative_error(loss);
    way->is_exact = loss.error == 0;
    way->size = header ? tk_header_lay_out(header) : 0;
    tk_header_free(header);
    return header != NULL;
}

/* Only a failure is told, since the way may not be taken. */
static bool try_way(const chooser *c, bounds b, tk_way *way)
{
    tk_report *found = tk_report_begin(c->report);
    tk_plan *branch = found ? tk_plan_branch(c->plan, found) : NULL;
    bool ok = branch && plan_way(c, branch, b, way, found);
    tk_plan_free(branch);
    tk_report_end(ok ? NULL : c->report, found);
    return ok;
}

typedef struct contest {
    bounds best;
    tk_way fitting, smallest;
} contest;

static bool enter(const chooser *c, bounds b, contest *t)
{
    tk_way way;
    if (!try_way(c, b, &way))
        return false;
    if (!t->smallest.size || way.size < t->smallest.size)
        t->smallest = way;
    bool is_better = !t->fitting.size || way.error < t->fitting.error ||
                     (way.error == t->fitting.error && way.size < t->fitting.size);
    if (way.size <= c->goal->most_bytes && is_better) {
        t->fitting = way;
        t->best = b;
    }
    return true;
}

/* A mix spends bits where ordinary weights need them, so it would waste them on levels. */
static bool choose_within_limit(const chooser *c, bounds *chosen)
{
    static const tk_type others[] = {TK_UNKNOWN, TK_Q8_0, TK_Q6_K, TK_Q4_K, TK_Q2_K};
    const tk_type levels[] = {TK_UNKNOWN, c->survey.smallest, TK_Q3_K, TK_Q2_K};
    bool has_levels = c->survey.smallest != TK_UNKNOWN, ok = true;
    contest t = {0};
    for (size_t i = 0; ok && !has_levels && i < tk_mix_count; i++)
        ok = enter(c, (bounds){.mix = &tk_mixes[i]}, &t);
    for (size_t i = 0; ok && i < (has_levels ? TK_COUNT(levels) : 1); i++)
        for (size_t j = 0; ok && j < TK_COUNT(others); j++)
            ok = enter(c, (bounds){levels[i], others[j]}, &t);
    *chosen = t.best;
    if (!ok || t.fitting.size)
        return ok;
    return TK_FAIL(c->report, "route.too_large", tk_nowhere(),
                   "Nothing that %s runs fits in %s. The smallest is %s, of %s." TK_CURE
                   "Give --max-size %s or more.",
                   c->goal->runtime->title, tk_limit_label(c->goal->most_bytes).text,
                   t.smallest.name.text, tk_size_label(t.smallest.size).text,
                   tk_limit_label(t.smallest.size).text);
}

/* Unfolded, a low-bit model lies on no levels, and as floats it would grow eightfold. */
static bool unfolds_levels(const tk_plan *plan)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (tk_step_rotates(step) &&
            tk_type_is_low_bit((step->unmerged ? step->unmerged : step->source)->type))
            return true;
    return false;
}

static bool makes_weights(const tk_plan *plan)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (tk_step_makes_weights(step))
            return true;
    return false;
}

static tk_label give_reason(const chooser *c, const tk_way *way)
{
    if (c->goal->most_bytes && !way->is_exact)
        return tk_label_format("the most faithful that fits in %s",
                               tk_limit_label(c->goal->most_bytes).text);
    if (unfolds_levels(c->plan))
        return (tk_label){"the usual mix, since no type holds unfolded weights exactly"};
    if (makes_weights(c->plan))
        return (tk_label){"floats for the weights that change, since it asks for no rounding"};
    return tk_label_format("the smallest form that it runs and that keeps every %s",
                           way->is_exact ? "value" : "level");
}

/* An exact form may be far larger than one that is nearly exact, or that most people use. */
static bounds smaller_bounds(const tk_plan *plan, const tk_survey *survey)
{
    if (survey->smallest == TK_UNKNOWN || makes_weights(plan))
        return (bounds){.mix = tk_mix_named(USUAL_MIX)};
    return (bounds){is_narrower(survey->smallest, TK_Q2_K) ? survey->smallest : TK_Q2_K};
}

bool tk_plan_choose_types(tk_plan *plan, const tk_goal *goal, tk_work *work, tk_choice *choice,
                          tk_report *report)
{
    chooser c = {plan, goal, .report = report};
    bounds b = {.mix = unfolds_levels(plan) ? tk_mix_named(USUAL_MIX) : NULL};
    *choice = (tk_choice){0};
    plan->most_bytes = goal->most_bytes;
    if (!(c.types = tk_arena_alloc(&plan->arena, plan->step_count, sizeof *c.types, report)) ||
        !tk_survey_plan(plan, goal->runtime, goal->reads_all, work, &c.survey, report) ||
        !(goal->most_bytes
              ? choose_within_limit(&c, &b)
              : b.mix || try_way(&c, smaller_bounds(plan, &c.survey), &choice->smaller)) ||
        !plan_way(&c, plan, b, &choice->way, report))
        return false;
    if (choice->smaller.size > choice->way.size / 10 * 9)
        choice->smaller.size = 0;
    choice->reason = give_reason(&c, &choice->way);
    return true;
}
