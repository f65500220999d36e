/* Choosing types for a runtime.
 *
 * A survey (survey.h) first tells which tensors lie on levels, and the smallest of the runtime's
 * types that holds those. A candidate is a mix, or a pair of bounds on the types. Each candidate is
 * planned on a branch of the plan, which gives its true size without reading a weight; its error is
 * estimated from what its types usually lose. */
#include "convert/route/route.h"

#include "convert/allocate/allocate.h"
#include "convert/route/survey.h"
#include "core/bytes.h"
#include "formats/sensitivity.h"
#include "gguf/writer.h"

#include <math.h>

#define USUAL_MIX "Q4_K_M"

/* Either a mix, or two bounds: the widest type for tensors that lie on levels, and the widest for
 * the others. TK_UNKNOWN sets no bound. */
typedef struct candidate {
    tk_type levels, others;
    const tk_mix *mix;
    bool is_by_cost; /* neither: the chooser has its types */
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

/* The request is for what the goal asks, so nothing warns of rounding a second time. */
tk_type_request tk_request_for_types(const tk_plan *plan, const tk_goal *goal, const tk_type *types)
{
    tk_type_request request = {goal->options, .types = types};
    uint64_t weights[TK_TYPE_COUNT] = {0};
    request.options.allow_requantize = true;
    for (size_t i = 0; types && i < plan->step_count; i++) {
        weights[types[i]] += types[i] == TK_UNKNOWN ? 0 : plan->steps[i].source->count;
        if (weights[types[i]] > weights[request.options.type])
            request.options.type = types[i];
    }
    for (size_t i = 0; !request.options.type && i < plan->step_count; i++)
        if (tk_step_makes_weights(&plan->steps[i])) /* so that the file's label follows */
            request.options.type = tk_plan_float_type(plan);
    return request;
}

tk_header *tk_plan_request(tk_plan *plan, const tk_type_request *request, tk_report *report)
{
    return tk_plan_set_types(plan, request, report) &&
                   (!plan->conclude || plan->conclude(plan, false, report))
               ? tk_plan_header(plan, report)
               : NULL;
}

static tk_type_request request_for(const chooser *c, candidate option)
{
    for (size_t i = 0; !option.mix && !option.is_by_cost && i < c->plan->step_count; i++)
        c->types[i] = type_under(c, option, i);
    tk_type_request request = tk_request_for_types(c->plan, c->goal, option.mix ? NULL : c->types);
    if (option.mix) {
        request.mix = option.mix;
        request.options.mix = option.mix->name;
        request.options.type = option.mix->type;
    }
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
    tk_header *header = tk_plan_request(plan, &request, report);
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
    if (header && header->tensor_count > 0)
        route->bits =
            8 * (double)(route->size - header->tensors[0].position) / (double)tk_plan_weights(plan);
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

tk_label tk_limit_of(const tk_goal *goal)
{
    return goal->bits > 0 ? tk_label_format("%g bits a weight", goal->bits)
                          : tk_limit_label(goal->most_bytes);
}

bool tk_refuse_limit(const tk_goal *goal, const tk_route *smallest, tk_report *report)
{
    tk_label cure = goal->bits > 0
                        ? tk_label_format("--bits %g", ceil(smallest->bits * 100) / 100)
                        : tk_label_format("--max-size %s", tk_limit_label(smallest->size).text);
    return TK_FAIL(report, "route.too_large", tk_nowhere(),
                   "%s that %s runs fits in %s. The smallest is %s, of %s." TK_CURE
                   "Give %s or more; in a ladder, the number alone.%s",
                   goal->is_by_cost ? "Nothing" : "No fixed mix", goal->runtime->title,
                   tk_limit_of(goal).text, smallest->name.text, tk_size_label(smallest->size).text,
                   cure.text,
                   goal->is_by_cost ? ""
                                    : " Or add --calibrate self, which gives each tensor its own "
                                      "type, and may go lower.");
}

static bool consider(const chooser *c, candidate option, ranking *rank)
{
    tk_route route;
    if (!try_candidate(c, option, &route))
        return false;
    if (!rank->smallest.size || route.size < rank->smallest.size)
        rank->smallest = route;
    bool is_better = !rank->fitting.size || route.error < rank->fitting.error ||
                     (route.error == rank->fitting.error && route.size < rank->fitting.size);
    if (tk_is_within(c->goal, &route) && is_better) {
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
    return ok && (rank.fitting.size || tk_refuse_limit(c->goal, &rank.smallest, c->report));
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
    if (tk_has_limit(c->goal) && !route->is_exact)
        return tk_label_format("the most faithful that fits in %s", tk_limit_of(c->goal).text);
    if (unfolds_levels(c->plan))
        return (tk_label){"the usual mix, since no type holds unfolded weights exactly"};
    if (makes_weights(c->plan))
        return (tk_label){"floats for the weights that change, since it asks for no rounding"};
    return tk_label_format("the smallest form that %s and that keeps every %s",
                           tk_has_limit(c->goal) ? "fits" : "it runs",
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
    if (goal->is_by_cost)
        option = (candidate){.is_by_cost = true};
    bool ok =
        goal->is_by_cost ? tk_allocate_types(plan, goal, &c.survey, c.types, choice, work, report)
        : tk_has_limit(goal)
            ? choose_within_limit(&c, &option)
            : option.mix || try_candidate(&c, smaller_candidate(plan, &c.survey), &choice->smaller);
    if (!ok || !plan_candidate(&c, plan, option, &choice->route, report))
        return false;
    if (choice->smaller.size > choice->route.size / 10 * 9)
        choice->smaller.size = 0;
    choice->reason = give_reason(&c, &choice->route);
    bool is_rehearsal =
        tk_rests_on_costs(goal, choice) && !tk_is_sensitivity(goal->weighing.imatrix);
    return is_rehearsal || tk_plan_finish_types(plan, goal->weighing, report);
}
