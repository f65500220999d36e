/* Each way is planned as its tool plans it, and the plan's header is put before the runtime. */
#include "convert/route.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "ternkit/convert/fold.h"
#include "ternkit/convert/quantize.h"
#include "ternkit/gguf/writer.h"

typedef struct way {
    tk_action action;
    tk_type type;
    enum { AS_IS, PLAIN_ROWS, UNFOLDED } form;
} way;

static const way ways[] = {
    {TK_DO_COPY},
    {TK_DO_PLAIN_ROWS, TK_UNKNOWN, PLAIN_ROWS},
    {TK_DO_PQ2_0, TK_PQ2_0},
    {TK_DO_Q2_0, TK_Q2_0},
    {TK_DO_Q8_0, TK_Q8_0},
    {TK_DO_UNFOLD_TO_Q8_0, TK_Q8_0, UNFOLDED},
};

static bool plan_way(tk_plan *plan, const way *w, tk_report *report)
{
    for (size_t i = 0; w->form == PLAIN_ROWS && i < plan->step_count; i++)
        plan->steps[i].layout = NULL;
    tk_quantize_options options = {.type = w->type, .spare_plain = w->form == UNFOLDED};
    return (w->form != UNFOLDED || tk_plan_unfold(plan, report)) &&
           tk_plan_quantize(plan, &options, report) &&
           (!plan->conclude || plan->conclude(plan, false, report));
}

/* Levels and scales carry over to Q8_0, and to a low-bit type whose groups are no larger. */
static bool is_exact(const tk_plan *plan)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        tk_type from = step->source->type, to = step->encoding.type;
        bool carries = tk_type_is_low_bit(from) && (tk_type_is_low_bit(to) || to == TK_Q8_0) &&
                       tk_type_about(to)->group <= tk_type_about(from)->group;
        if (tk_step_rotates(step) || (from != to && !carries))
            return false;
    }
    return true;
}

typedef struct search {
    const tk_model *model;
    const tk_runtime *const *runtimes;
    tk_route *routes;
    size_t count, open; /* runtimes: all, and those that still need a route */
} search;

static void try_way(search *s, const way *w, tk_report *report)
{
    tk_plan *plan = tk_plan_new(s->model, report);
    tk_header *header = plan && plan_way(plan, w, report) ? tk_plan_header(plan, report) : NULL;
    const tk_command *command = tk_command_for(w->action);
    /* A low-bit type refuses what it cannot hold exactly. */
    bool is_possible = header && (is_exact(plan) || !tk_type_is_low_bit(w->type));
    for (size_t i = 0; is_possible && i < s->count; i++) {
        if (!s->runtimes[i] || s->routes[i].tool ||
            tk_runtime_prospect(s->runtimes[i], header).fate != TK_FATE_RUNS)
            continue;
        s->routes[i] = (tk_route){command->tool, command->arguments, is_exact(plan),
                                  tk_header_lay_out(header)};
        s->open--;
    }
    tk_header_free(header);
    tk_plan_free(plan);
}

bool tk_find_routes(const tk_model *model, const tk_runtime *const *runtimes, size_t count,
                    tk_route *routes, tk_report *report)
{
    search s = {model, runtimes, routes, count};
    for (size_t i = 0; i < count; i++) {
        routes[i] = (tk_route){0};
        s.open += runtimes[i] != NULL;
    }
    tk_report *refusals = tk_report_begin(report);
    for (size_t i = 0; refusals && i < TK_COUNT(ways) && s.open > 0; i++)
        try_way(&s, &ways[i], refusals);
    bool ok = refusals && !tk_report_blames_environment(refusals);
    if (!ok)
        tk_out_of_memory(report);
    tk_report_free(refusals);
    return ok;
}

bool tk_find_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                   tk_report *report)
{
    return tk_find_routes(model, &runtime, 1, route, report);
}
