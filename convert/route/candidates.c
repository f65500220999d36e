/* Choosing types for a runtime.
 *
 * A survey (survey.h) first tells which tensors lie on levels, and the smallest of the runtime's
 * types that holds those. A candidate is a mix, or a pair of bounds on the types. Each candidate is
 * planned on a branch of the plan, which gives its true size without reading a weight; its error is
 * estimated from what its types usually lose. */
#include "convert/route/route.h"

#include "convert/route/survey.h"
#include "core/bytes.h"
#include "gguf/writer.h"

#include <math.h>

#define USUAL_MIX "Q4_K_M"

/* Either a mix, or two bounds: the widest type for tensors that lie on levels, and the widest for
 * the others. TK_UNKNOWN sets no bound. */
typedef struct candidate {
    tk_type levels, others;
    const tk_mix *mix;
} candidate;

typedef struct chooser {
    tk_plan *plan;
    const tk_goal *goal;
    tk_survey survey;
    tk_type *types; /* for each step, of the candidate at hand */
    tk_report *report;
} chooser;

/* As a bound, TK_UNKNOWN is wider than any type. */
static bool is_narrower(tk_type type, tk_type other)
{
    return type != TK_UNKNOWN && (other == TK_UNKNOWN || tk_type_is_narrower(type, other));
}

/* The type that step `i` gets under the bounds, or TK_UNKNOWN if it keeps its own. */
static tk_type type_under(const chooser *c, candidate option, size_t i)
{
    const tk_step *step = &c->plan->steps[i];
    tk_level_fit weights = c->survey.weights[i];
    tk_type type = option.levels;
    if (weights == TK_ORDINARY)
        type = tk_tensor_is_quantizable(step->source) ? option.others : TK_UNKNOWN;
    else if ((weights == TK_ON_LEVELS ||
              !tk_runtime_has_type(c->goal->runtime, step->encoding.type)) &&
             !is_narrower(type, c->survey.smallest))
        type = c->survey.smallest;
    return type == TK_UNKNOWN || tk_is_small_already(c->goal->runtime, step, type) ? TK_UNKNOWN
                                                                                   : type;
}

/* The file is labelled with the type that most weights change to. */
static tk_type_request request_for(const chooser *c, candidate option)
{
    tk_type_request request = {c->goal->options, option.mix};
    request.options.allow_requantize = true;
    if (option.mix) {
        request.options.mix = option.mix->name;
        request.options.type = option.mix->type;
        return request;
    }
    uint64_t weights[TK_TYPE_COUNT] = {0};
    for (size_t i = 0; i < c->plan->step_count; i++) {
        tk_type type = c->types[i] = type_under(c, option, i);
        weights[type] += type == TK_UNKNOWN ? 0 : c->plan->steps[i].source->count;
        if (weights[type] > weights[request.options.type])
            request.options.type = type;
    }
    for (size_t i = 0; !request.options.type && i < c->plan->step_count; i++)
        if (tk_step_makes_weights(&c->plan->steps[i])) /* so that the file's label follows */
            request.options.type = tk_plan_float_type(c->plan);
    request.types = c->types;
    return request;
}

static tk_label name_of(const chooser *c, const tk_plan *planned, const tk_type_request *request)
{
    if (request->options.type == TK_UNKNOWN)
        return tk_label_format("%s", tk_type_name(tk_plan_main_type(planned)));
    for (size_t i = 0; request->types && i < c->plan->step_count; i++)
        if (request->types[i] != TK_UNKNOWN && request->types[i] != request->options.type)
            return tk_label_format("%s with %s", tk_quantize_name(&request->options),
                                   tk_type_name(request->types[i]));
    return tk_label_format("%s", tk_quantize_name(&request->options));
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

static bool plan_candidate(const chooser *c, tk_plan *plan, candidate option, tk_route *route,
                           tk_report *report)
{
    tk_type_request request = request_for(c, option);
    tk_header *header = tk_plan_set_types(plan, &request, report) &&
                                (!plan->conclude || plan->conclude(plan, false, report))
                            ? tk_plan_header(plan, report)
                            : NULL;
    *route = (tk_route){name_of(c, plan, &request)};
    tk_loss loss = {0};
    for (size_t i = 0; i < plan->step_count; i++) {
        double error = expected_error(c, &plan->steps[i], c->survey.weights[i]);
        loss.error += (double)plan->steps[i].source->count * error * error;
        loss.signal += (double)plan->steps[i].source->count;
    }
    route->error = tk_relative_error(loss);
    route->is_exact = loss.error == 0;
    route->size = header ? tk_header_lay_out(header) : 0;
    tk_header_free(header);
    return header != NULL;
}

/* Plans the candidate on a branch. Its notes and warnings are dropped, since it may not be
 * chosen. */
static bool try_candidate(const chooser *c, candidate option, tk_route *route)
{
    tk_report *found = tk_report_begin(c->report);
    tk_plan *branch = found ? tk_plan_branch(c->plan, found) : NULL;
    bool ok = branch && plan_candidate(c, branch, option, route, found);
    tk_plan_free(branch);
    tk_report_end(ok ? NULL : c->report, found);
    return ok;
}

typedef struct ranking {
    candidate best;
    tk_route fitting, smallest;
} ranking;

static bool consider(const chooser *c, candidate option, ranking *rank)
{
    tk_route route;
    if (!try_candidate(c, option, &route))
        return false;
    if (!rank->smallest.size || route.size < rank->smallest.size)
        rank->smallest = route;
    bool is_better = !rank->fitting.size || route.error < rank->fitting.error ||
                     (route.error == rank->fitting.error && route.size < rank->fitting.size);
    if (route.size <= c->goal->most_bytes && is_better) {
        rank->fitting = route;
        rank->best = option;
    }
    return true;
}

/* Tries every candidate, and chooses the one with the least error that fits. Mixes are not tried on
 * a model with levels, since they would spend bits that levels do not need. */
static bool choose_within_limit(const chooser *c, candidate *chosen)
{
    static const tk_type others[] = {TK_UNKNOWN, TK_Q8_0, TK_Q6_K, TK_Q4_K, TK_Q2_K};
    const tk_type levels[] = {TK_UNKNOWN, c->survey.smallest, TK_Q3_K, TK_Q2_K};
    bool has_levels = c->survey.smallest != TK_UNKNOWN, ok = true;
    ranking rank = {0};
    for (size_t i = 0; ok && !has_levels && i < tk_mix_count; i++)
        ok = consider(c, (candidate){.mix = &tk_mixes[i]}, &rank);
    for (size_t i = 0; ok && i < (has_levels ? TK_COUNT(levels) : 1); i++)
        for (size_t j = 0; ok && j < TK_COUNT(others); j++)
            ok = consider(c, (candidate){levels[i], others[j]}, &rank);
    *chosen = rank.best;
    if (!ok || rank.fitting.size)
        return ok;
    return TK_FAIL(c->report, "route.too_large", tk_nowhere(),
                   "Nothing that %s runs fits in %s. The smallest is %s, of %s." TK_CURE
                   "Give --max-size %s or more.",
                   c->goal->runtime->title, tk_limit_label(c->goal->most_bytes).text,
                   rank.smallest.name.text, tk_size_label(rank.smallest.size).text,
                   tk_limit_label(rank.smallest.size).text);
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

static tk_label give_reason(const chooser *c, const tk_route *route)
{
    if (c->goal->most_bytes && !route->is_exact)
        return tk_label_format("the most faithful that fits in %s",
                               tk_limit_label(c->goal->most_bytes).text);
    if (unfolds_levels(c->plan))
        return (tk_label){"the usual mix, since no type holds unfolded weights exactly"};
    if (makes_weights(c->plan))
        return (tk_label){"floats for the weights that change, since it asks for no rounding"};
    return tk_label_format("the smallest form that it runs and that keeps every %s",
                           route->is_exact ? "value" : "level");
}

/* An exact form may be far larger than one that is nearly exact, or that most people use. */
static candidate smaller_candidate(const tk_plan *plan, const tk_survey *survey)
{
    if (survey->smallest == TK_UNKNOWN || makes_weights(plan))
        return (candidate){.mix = tk_mix_named(USUAL_MIX)};
    return (candidate){is_narrower(survey->smallest, TK_Q2_K) ? survey->smallest : TK_Q2_K};
}

bool tk_plan_types_for(tk_plan *plan, const tk_goal *goal, tk_work *work, tk_choice *choice,
                       tk_report *report)
{
    chooser c = {plan, goal, .report = report};
    candidate option = {.mix = unfolds_levels(plan) ? tk_mix_named(USUAL_MIX) : NULL};
    *choice = (tk_choice){0};
    plan->most_bytes = goal->most_bytes;
    if (!(c.types = tk_arena_alloc(&plan->arena, plan->step_count, sizeof *c.types, report)) ||
        !tk_survey_plan(plan, goal->runtime, goal->reads_all, work, &c.survey, report))
        return false;
    bool ok = goal->most_bytes ? choose_within_limit(&c, &option)
                               : option.mix || try_candidate(&c, smaller_candidate(plan, &c.survey),
                                                             &choice->smaller);
    if (!ok || !plan_candidate(&c, plan, option, &choice->route, report))
        return false;
    if (choice->smaller.size > choice->route.size / 10 * 9)
        choice->smaller.size = 0;
    choice->reason = give_reason(&c, &choice->route);
    return tk_plan_finish_types(plan, goal->options.imatrix, report);
}
