/* The first and last planners of a route, and trying a whole route for a report. candidates.c has
 * the planner between them, which chooses the types. */
#include "convert/route/route.h"

#include "convert/edit/assign.h"
#include "convert/edit/edit.h"
#include "convert/repack/repack.h"
#include "core/bytes.h"
#include "model/end_tokens.h"
#include "model/kind.h"
#include "ternkit/convert/fold.h"
#include "verify/check.h"

#include <inttypes.h>

enum { MOST_EDITS = 8 }; /* more than one model can need */

static bool drop_mtp_layers(tk_plan *plan, const tk_header *planned, tk_report *report)
{
    tk_hyperparameters model = tk_hyperparameters_read(planned);
    uint64_t layer = tk_trunk_layers(&model);
    const char *text = tk_arena_format(&plan->arena, report, "^blk\\.(%" PRIu64, layer);
    while (text && ++layer < tk_min(model.layers, TK_MAX_LAYERS))
        text = tk_arena_format(&plan->arena, report, "%s|%" PRIu64, text, layer);
    text = text ? tk_arena_format(&plan->arena, report, "%s)\\.", text) : NULL;
    tk_pattern *pattern = text ? tk_pattern_new(text, report) : NULL;
    bool ok =
        pattern && tk_plan_drop(plan, (tk_selection){(const tk_pattern *[]){pattern}, 1}, report);
    tk_pattern_free(pattern);
    return ok;
}

/* The tokens that end a chat turn, as a value to assign: "i32[]:[2,7]". */
static const char *spell_end_tokens(tk_plan *plan, const tk_header *planned, tk_report *report)
{
    tk_end_tokens ends = tk_end_tokens_of(planned, TK_ENDS_IN_CHAT);
    const char *ids = "";
    for (size_t i = 0; ids && i < ends.count; i++)
        ids = tk_arena_format(&plan->arena, report, "%s%s%" PRIu32, ids, i ? "," : "", ends.ids[i]);
    return ids ? tk_arena_format(&plan->arena, report, "i32[]:[%s]", ids) : NULL;
}

static bool apply_remedy(tk_plan *plan, const tk_header *planned, const tk_runtime *runtime,
                         const tk_obstacle *obstacle, tk_report *report)
{
    const char *key = obstacle->key.text, *value = "", *done;
    bool ok;
    if (obstacle->remedy == TK_REMEDY_DROP_MTP) {
        ok = drop_mtp_layers(plan, planned, report);
        done = "it is left out";
    } else if (obstacle->remedy == TK_REMEDY_REMOVE_KEY) {
        ok = tk_header_remove(plan->keys, key) > 0;
        done = "the key is removed";
    } else {
        value = obstacle->remedy == TK_REMEDY_SET_KEY ? obstacle->value.text
                                                      : spell_end_tokens(plan, planned, report);
        const char *assignment =
            value ? tk_arena_format(&plan->arena, report, "%s=%s", key, value) : NULL;
        ok = assignment && tk_header_assign(plan->keys, assignment, report);
        done = "the key is set to ";
    }
    if (ok)
        tk_note(report, "route.edited", tk_at_key(*key ? key : NULL), "%s %s, so %s%s.",
                runtime->title, obstacle->reason.text, done, value);
    return ok;
}

static bool remove_obstacles(tk_plan *plan, const tk_runtime *runtime, tk_report *report)
{
    for (size_t edits = 0; edits < MOST_EDITS; edits++) {
        tk_header *planned = tk_plan_header(plan, report);
        if (!planned)
            return false;
        tk_obstacle obstacle = tk_runtime_obstacle(runtime, planned, report);
        bool is_done = obstacle.remedy == TK_REMEDY_NONE;
        bool ok = is_done || apply_remedy(plan, planned, runtime, &obstacle, report);
        tk_header_free(planned);
        if (is_done || !ok)
            return ok;
    }
    return true;
}

static bool undo_layouts(tk_plan *plan, tk_report *report)
{
    tk_layout_choice plain;
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].layout)
            return tk_layout_choice_parse("plain", &plain, report) &&
                   tk_plan_repack(plan, &plain, report);
    return true;
}

bool tk_plan_prepare_for(tk_plan *plan, const tk_runtime *runtime, tk_report *report)
{
    plan->has_runtime = true;
    return remove_obstacles(plan, runtime, report) && undo_layouts(plan, report) &&
           (!tk_runtime_ignores_rotation(runtime, plan->keys) || tk_plan_unfold(plan, report));
}

static bool check_for(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    const tk_runtime *runtime = given;
    const tk_kind_info *kind = tk_kind_about(tk_header_kind(planned));
    if (!kind->is_loaded)
        return TK_FAIL(report, "runtime.not_a_model", tk_nowhere(),
                       "%s is %s, so no runtime runs it. Name the model's file.",
                       tk_plan_path(plan), kind->description);
    tk_finding faulty = {TK_ERROR, "route.faulty", "The result would not run as it should: "};
    if (!tk_vet_header(planned, runtime->builds, faulty, report))
        return false;
    tk_support support = tk_runtime_support(runtime, planned, report);
    if (support.outcome == TK_OUTCOME_RUNS && *support.reason.text)
        tk_note(report, "route.recent_build", tk_nowhere(), "The result runs on %s, %s.",
                runtime->title, support.reason.text);
    tk_warn_of_limits(runtime, planned, &support, report);
    /* A risk that remains lies in the model itself, and no conversion can remove it. */
    if (support.outcome == TK_OUTCOME_UNKNOWN)
        return tk_error_unless_allowed(
            report,
            plan->allows_errors || !tk_runtime_obstacle(runtime, planned, report).harms_quietly,
            "runtime.unchecked", tk_nowhere(),
            "Nothing can be promised for %s, %s. The result would need a test there.",
            runtime->title, support.reason.text);
    return support.outcome == TK_OUTCOME_RUNS ||
           TK_FAIL(report, "route.none", tk_nowhere(),
                   "The result would be refused by %s, %s. Choose another runtime, or another type "
                   "or edition of the model.",
                   runtime->title, support.reason.text);
}

bool tk_plan_check_for(tk_plan *plan, const tk_runtime *runtime, tk_report *report)
{
    return tk_plan_apply(plan, check_for, runtime, report);
}

bool tk_find_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                   tk_report *report)
{
    *route = (tk_route){.size = 0};
    tk_obstacle obstacle = tk_runtime_obstacle(runtime, model->header, report);
    if (obstacle.outcome == TK_OUTCOME_UNKNOWN && obstacle.remedy == TK_REMEDY_NONE &&
        tk_runtime_support(runtime, model->header, report).outcome == TK_OUTCOME_UNKNOWN)
        return true; /* no conversion would settle it */
    tk_choice choice;
    tk_report *refusals = tk_report_begin(report);
    tk_plan *plan = refusals ? tk_plan_new(model, refusals) : NULL;
    if (plan && tk_plan_prepare_for(plan, runtime, refusals) &&
        tk_plan_types_for(plan, &(tk_goal){runtime}, &(tk_work){1}, &choice, refusals) &&
        tk_plan_check_for(plan, runtime, refusals))
        *route = choice.route;
    tk_plan_free(plan);
    bool ok = refusals && !tk_report_blames_environment(refusals);
    tk_report_end(tk_report_quiet(report), refusals);
    return ok;
}
