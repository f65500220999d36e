/* Each way is planned as its tool plans it, and the plan's header is put before the runtime. */
#include "convert/route.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "ternkit/convert/assign.h"
#include "ternkit/convert/edit.h"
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

static bool apply_edit(tk_plan *plan, const tk_obstacle *edit, tk_report *report)
{
    if (edit->action == TK_DO_REMOVE)
        return tk_header_remove(plan->keys, edit->subject.text) > 0;
    if (edit->action == TK_DO_SET)
        return tk_header_assign(plan->keys,
                                tk_label_format("%s=%s", edit->subject.text, edit->value.text).text,
                                report);
    tk_pattern *pattern = tk_pattern_new(edit->subject.text, report);
    bool ok =
        pattern && tk_plan_drop(plan, (tk_selection){(const tk_pattern *[]){pattern}, 1}, report);
    tk_pattern_free(pattern);
    return ok;
}

static bool needs_edit(const tk_obstacle *obstacle)
{
    return obstacle->fate == TK_FATE_REFUSED && *obstacle->subject.text;
}

static void find_edits(const tk_model *model, const tk_runtime *runtime, tk_full_route *route,
                       tk_report *report)
{
    tk_obstacle obstacle = tk_runtime_obstacle(runtime, model->header);
    tk_plan *plan = needs_edit(&obstacle) ? tk_plan_new(model, report) : NULL;
    tk_header *edited;
    while (plan && needs_edit(&obstacle) && route->edit_count < TK_MOST_EDITS &&
           apply_edit(plan, &obstacle, report) && (edited = tk_plan_header(plan, report))) {
        route->edits[route->edit_count++] = obstacle;
        obstacle = tk_runtime_obstacle(runtime, edited);
        tk_header_free(edited);
    }
    tk_plan_free(plan);
}

/* For runtimes that need the same edits: those of the first. */
typedef struct search {
    const tk_model *model;
    const tk_runtime *runtimes[TK_RUNTIME_COUNT];
    tk_full_route *routes[TK_RUNTIME_COUNT];
    size_t count, found;
} search;

/* Without a way, it tries the edits alone. */
static void try_way(search *s, const way *w, tk_report *report)
{
    tk_plan *plan = tk_plan_new(s->model, report);
    bool ok = plan != NULL;
    for (size_t i = 0; ok && i < s->routes[0]->edit_count; i++)
        ok = apply_edit(plan, &s->routes[0]->edits[i], report);
    tk_header *header =
        ok && (!w || plan_way(plan, w, report)) ? tk_plan_header(plan, report) : NULL;
    tk_command command = w ? *tk_command_for(w->action) : (tk_command){0};
    /* A low-bit type refuses what it cannot hold exactly. */
    bool is_possible = header && (!w || is_exact(plan) || !tk_type_is_low_bit(w->type));
    for (size_t i = 0; is_possible && i < s->count; i++) {
        tk_route *route = &s->routes[i]->conversion;
        tk_fate fate =
            route->size ? TK_FATE_REFUSED : tk_runtime_prospect(s->runtimes[i], header).fate;
        if (fate != TK_FATE_RUNS && fate != TK_FATE_UNKNOWN)
            continue;
        *route =
            (tk_route){command.tool, command.arguments, is_exact(plan), tk_header_lay_out(header)};
        s->found++;
    }
    tk_header_free(header);
    tk_plan_free(plan);
}

static void try_ways(search *s, tk_report *report)
{
    if (s->count > 0 && s->routes[0]->edit_count > 0)
        try_way(s, NULL, report);
    for (size_t i = 0; i < TK_COUNT(ways) && s->found < s->count; i++)
        try_way(s, &ways[i], report);
}

bool tk_find_routes(const tk_model *model, const tk_runtime *const *runtimes, size_t count,
                    tk_full_route *routes, tk_report *report)
{
    search unedited = {model};
    tk_report *refusals = tk_report_begin(report);
    memset(routes, 0, count * sizeof *routes);
    for (size_t i = 0; refusals && i < count; i++) {
        if (!runtimes[i])
            continue;
        find_edits(model, runtimes[i], &routes[i], refusals);
        if (routes[i].edit_count > 0) {
            try_ways(&(search){model, {runtimes[i]}, {&routes[i]}, 1}, refusals);
        } else {
            unedited.runtimes[unedited.count] = runtimes[i];
            unedited.routes[unedited.count++] = &routes[i];
        }
    }
    try_ways(&unedited, refusals);
    bool ok = refusals && !tk_report_blames_environment(refusals);
    if (!ok)
        tk_out_of_memory(report);
    tk_report_free(refusals);
    return ok;
}

bool tk_find_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                   tk_report *report)
{
    tk_full_route full;
    bool ok = tk_find_routes(model, &runtime, 1, &full, report);
    *route = full.edit_count == 0 ? full.conversion : (tk_route){0};
    return ok;
}

const char *tk_spell_route(tk_arena *arena, const tk_full_route *route, const char *file,
                           tk_report *report)
{
    const char *edits = "";
    for (const tk_obstacle *e = route->edits; edits && e < route->edits + route->edit_count; e++)
        edits = tk_spell_edit(arena, edits, e->action, e->subject.text,
                              *e->value.text ? e->value.text : NULL, report);
    tk_command conversion = {route->conversion.tool, route->conversion.arguments, .writes = true};
    return edits ? tk_spell_chain(arena, edits, conversion.tool ? &conversion : NULL, file, report)
                 : NULL;
}
