/* Whether a lossy conversion leaves a model that talks sense. The new tensors are read back from
 * the output before it gets its name, so a ruined model is never left on the disk. */
#include "convert/engine/findings.h"

#include "convert/plan/planner.h"
#include "verify/run/explain.h"

bool tk_plan_needs_judging(const tk_plan *plan)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (tk_step_is_lossy(step) && step->loss.error > 0)
            return true;
    return plan->preparation.run != NULL;
}

/* The answer is there to be read, so what a check would say of it is dropped. */
static bool ask(tk_plan *plan, const tk_network *network, const tk_vocabulary *vocabulary,
                tk_behaviour *b, tk_work *work, tk_report *report)
{
    tk_run_result result = {0};
    bool ok = tk_ask_question(network, vocabulary, TK_PRECISION_FAST, &result, &plan->arena, work,
                              tk_report_quiet(report));
    b->answer = result.answer;
    b->answer_ends = result.answer_ends;
    return ok;
}

static bool judge(const tk_plan *plan, bool is_whole, tk_report *report)
{
    const tk_passage_score *before = &plan->before.passage, *after = &plan->after.passage;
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
                          ? "Fit it better, with --fold and more text for --chunks or --distill, "
                            "or choose a wider type, unless you will train it."
                          : "Fit it to a text with --calibrate self, or choose a wider type, "
                            "unless you will train it.");
    return ok;
}

/* The source is the last of the networks. */
static bool run_both(tk_plan *plan, const tk_network *const *networks, size_t count,
                     const tk_vocabulary *vocabulary, tk_work *work, tk_report *report)
{
    tk_passage_score scores[TK_PAIR] = {0};
    if (!tk_score_passage(networks, count, vocabulary, scores, work, report))
        return false;
    plan->before.passage = scores[count - 1];
    plan->after.passage = count > 1 ? scores[0] : (tk_passage_score){0};
    return judge(plan, count > 1, report) &&
           (count == 1 || plan->before.passage.verdict == TK_VERDICT_NONSENSE ||
            (ask(plan, networks[1], vocabulary, &plan->before, work, report) &&
             ask(plan, networks[0], vocabulary, &plan->after, work, report)));
}

bool tk_judge_sense(tk_plan *plan, const tk_tensor *results, tk_work *work, tk_report *report)
{
    tk_report *quiet = tk_report_quiet(report);
    tk_header *planned = tk_plan_header(plan, report);
    tk_network *source =
        planned ? tk_with_rotation(tk_plan_network(plan, planned, NULL, quiet), quiet) : NULL;
    tk_network *result =
        source && results ? tk_with_rotation(tk_plan_network(plan, planned, results, quiet), quiet)
                          : NULL;
    tk_vocabulary *vocabulary =
        source && (result || !results) ? tk_vocabulary_read(planned, quiet) : NULL;
    bool ok = vocabulary ? run_both(plan, (const tk_network *[]){result ? result : source, source},
                                    result ? 2 : 1, vocabulary, work, report)
                         : planned && !tk_report_blames_environment(report);
    tk_vocabulary_free(vocabulary);
    tk_network_free(result);
    tk_network_free(source);
    tk_header_free(planned);
    return ok;
}
