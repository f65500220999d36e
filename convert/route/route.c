#include "convert/route/route.h"

#include "convert/edit/assign.h"
#include "convert/edit/edit.h"
#include "convert/plan/planner.h"
#include "convert/repack/repack.h"
#include "core/report/commands.h"
#include "model/kind.h"
#include "ternkit/convert/fold.h"
#include "verify/check.h"
#include "verify/runtimes/runtimes.h"

enum { MOST_EDITS = 8 }; /* more than one model can need */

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

static void report_edit(const tk_runtime *runtime, const tk_obstacle *edit, tk_report *report)
{
    tk_label done = edit->action == TK_DO_SET
                        ? tk_label_format("the key is set to %s", edit->value.text)
                    : edit->action == TK_DO_REMOVE ? (tk_label){"the key is removed"}
                                                   : (tk_label){"it is left out"};
    tk_note(report, "route.edited",
            edit->action == TK_DO_DROP ? tk_nowhere() : tk_at_key(edit->subject.text),
            "%s %s, so %s.", runtime->title, edit->reason.text, done.text);
}

static bool remove_obstacles(tk_plan *plan, const tk_runtime *runtime, tk_report *report)
{
    for (size_t edits = 0; edits < MOST_EDITS; edits++) {
        tk_header *planned = tk_plan_header(plan, report);
        if (!planned)
            return false;
        tk_obstacle obstacle = tk_runtime_obstacle(runtime, planned);
        tk_header_free(planned);
        if (obstacle.outcome == TK_OUTCOME_RUNS || !*obstacle.subject.text)
            break;
        if (!apply_edit(plan, &obstacle, report))
            return false;
        report_edit(runtime, &obstacle, report);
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

static bool check_no_errors(const tk_plan *plan, const tk_header *planned,
                            const tk_runtime *runtime, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    if (!found)
        return false;
    bool ok = tk_check_header_in(planned, runtime->builds, found);
    const tk_finding *error = tk_report_first_error(found);
    if (error && !tk_report_blames_environment(found)) {
        tk_quote(report, TK_ERROR, "route.faulty",
                 "The result would not run as it should: ", error);
        tk_offer(report, plan->model->header->shell_path, TK_DO_VERIFY, NULL, NULL);
    }
    tk_report_end(tk_report_quiet(report), found);
    return ok;
}

static bool check_for(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    const tk_runtime *runtime = given;
    const tk_kind_info *kind = tk_kind_about(tk_header_kind(planned));
    if (!kind->is_loaded)
        return TK_FAIL(report, "runtime.not_a_model", tk_nowhere(),
                       "%s is %s, so no runtime runs it. Name the model's file.",
                       tk_plan_path(plan), kind->description);
    if (!check_no_errors(plan, planned, runtime, report))
        return false;
    tk_support support = tk_runtime_support(runtime, planned);
    if (support.outcome == TK_OUTCOME_RUNS && *support.reason)
        tk_note(report, "route.recent_build", tk_nowhere(), "The result runs on %s%s.",
                runtime->title, support.reason);
    /* What is still unknown is so of the model itself, and no conversion can change it. */
    if (support.outcome == TK_OUTCOME_UNKNOWN)
        return tk_error_unless_allowed(
            report, plan->allows_errors || !tk_runtime_obstacle(runtime, planned).harms_quietly,
            "runtime.unchecked", tk_nowhere(),
            "Nothing can be promised for %s%s. The result would need a test there.", runtime->title,
            support.reason);
    return support.outcome == TK_OUTCOME_RUNS ||
           TK_FAIL(report, "route.none", tk_nowhere(),
                   "The result would be refused by %s%s. Choose another runtime, or another type "
                   "or edition of the model.",
                   runtime->title, support.reason);
}

bool tk_plan_check_for(tk_plan *plan, const tk_runtime *runtime, tk_report *report)
{
    return tk_plan_apply(plan, check_for, runtime, report);
}

bool tk_find_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                   tk_report *report)
{
    *route = (tk_route){.size = 0};
    if (tk_runtime_support(runtime, model->header).outcome == TK_OUTCOME_UNKNOWN &&
        !*tk_runtime_obstacle(runtime, model->header).subject.text)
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
