/* Whether a lossy conversion leaves a model that talks sense. The new tensors are read back from
 * the output before it gets its name, so a ruined model is never left on the disk. */
#include "convert/engine/findings.h"

#include "convert/plan/planner.h"

bool tk_plan_was_lossy(const tk_plan *plan)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (tk_step_is_lossy(step) && step->loss.error > 0)
            return true;
    return false;
}

/* A model that cannot be run gets no score. */
static bool score(const tk_plan *plan, const tk_header *planned, const tk_tensor *results,
                  tk_passage_score *result, tk_work *work, tk_report *report)
{
    tk_report *quiet = tk_report_quiet(report);
    tk_network *network = tk_plan_network(plan, planned, results, quiet);
    bool can_run = network && (network->rotation = tk_rotation_read(planned, quiet));
    bool ok = can_run ? tk_score_passage(network, result, work, report)
                      : !tk_report_blames_environment(report);
    tk_network_free(network);
    return ok;
}

static bool judge(const tk_plan *plan, bool is_whole, tk_report *report)
{
    const tk_passage_score *before = &plan->before, *after = &plan->after;
    if (before->verdict != TK_VERDICT_SENSE && before->verdict != TK_VERDICT_DOUBTFUL)
        return true;
    if (!is_whole)
        return tk_error_unless_allowed(
            report, plan->allows_errors, "quantize.nonsense", tk_nowhere(),
            "One shard does not show whether the rounded model talks sense. Write "
            "them all in one run.");
    if (after->verdict != TK_VERDICT_NONSENSE)
        return true;
    bool ok = tk_error_unless_allowed(
        report, plan->allows_errors, "quantize.nonsense", tk_nowhere(),
        "Rounded so, the model talks nonsense: its perplexity on plain English "
        "goes from %s to %s.",
        tk_perplexity_label(before->perplexity).text, tk_perplexity_label(after->perplexity).text);
    tk_advise(report, plan->preparation.run
                          ? "Calibrate on more text, with --chunks and --fold, or choose a wider "
                            "type, unless you will train it."
                          : "Fit it to a text with --calibrate self, or choose a wider type, "
                            "unless you will train it.");
    return ok;
}

bool tk_judge_sense(tk_plan *plan, const tk_tensor *results, tk_work *work, tk_report *report)
{
    tk_header *planned = tk_plan_header(plan, report);
    bool ok = planned && score(plan, planned, NULL, &plan->before, work, report) &&
              (!results || score(plan, planned, results, &plan->after, work, report));
    tk_header_free(planned);
    return ok && judge(plan, results != NULL, report);
}
