/* Telling the faults that an edit adds from those that its input had. */
#include "convert/edit.h"

#include "gguf/names.h"
#include "verify/check.h"

#include <inttypes.h>
#include <string.h>

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_kind(const tk_finding *a, const tk_finding *b)
{
    return a->severity == b->severity && same_text(a->code, b->code);
}

static uint64_t count_kind(const tk_report *report, const tk_finding *kind)
{
    uint64_t count = 0;
    for (size_t i = 0; i < tk_report_size(report); i++)
        count += same_kind(tk_report_at(report, i), kind) ? tk_report_at(report, i)->count : 0;
    return count;
}

/* A report folds repeats into a count, and past that point only their number can be compared. */
static bool is_new(const tk_finding *finding, const tk_report *before, const tk_report *after)
{
    bool grew = count_kind(after, finding) > count_kind(before, finding);
    for (size_t i = 0; i < tk_report_size(before); i++) {
        const tk_finding *old = tk_report_at(before, i);
        if (!same_kind(old, finding))
            continue;
        if (old->count > 1 || (same_text(old->place.tensor, finding->place.tensor) &&
                               same_text(old->place.key, finding->place.key)))
            return grew &&
                   (finding->count > old->count || !same_text(old->message, finding->message));
    }
    return true;
}

/* The findings lose their `fix`, which names a file that does not exist yet. */
static bool compare(const tk_report *before, const tk_report *after, bool allow_errors,
                    tk_report *report)
{
    const tk_finding *kept = NULL;
    bool refused = false;
    for (size_t i = 0; i < tk_report_size(after); i++) {
        const tk_finding *f = tk_report_at(after, i);
        if (!is_new(f, before, after))
            kept = !kept && f->severity == TK_ERROR ? f : kept;
        else if (f->severity == TK_ERROR && !allow_errors)
            refused = !TK_FAIL(report, f->code, f->place, "%s", f->message);
        else if (f->severity != TK_NOTE)
            tk_warning(report, f->code, f->place, "%s", f->message);
    }
    if (refused)
        return TK_FAIL(report, "edit.adds_errors", tk_nowhere(),
                       "The edit would add the errors above, so nothing was written. Correct it, "
                       "or give --allow-errors.");
    if (kept)
        tk_warning(report, "edit.errors_remain", kept->place,
                   "The result still has errors that the input had; gguf-verify lists them. The "
                   "first: %s",
                   kept->message);
    return true;
}

/* What cannot be seen in one header alone. */
static void check_change(const tk_plan *plan, const tk_header *result, tk_report *report)
{
    const tk_header *input = plan->model->header;
    uint64_t shards = 0;
    tk_value_uint(tk_header_get(result, TK_KEY_SPLIT_COUNT), &shards);
    if (shards > plan->shard_count)
        tk_error(report, "edit.split_keys", tk_at_key(TK_KEY_SPLIT_COUNT),
                 TK_KEY_SPLIT_COUNT " says %" PRIu64
                                    ", but the result is one file. Leave the split "
                                    "keys alone, and use --split.",
                 shards);
    bool unfolds = false;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        unfolds |= step->unfold.block > 0 && !tk_step_is_graft(plan, step);
    if (tk_rotation_is_declared(input) && !tk_rotation_is_declared(result) && !unfolds)
        tk_warning(report, "edit.rotation_removed", tk_nowhere(),
                   "The result declares no rotation. If a weight is still folded, runtimes compute "
                   "nonsense: to get a plain model, use gguf-hadamard unfold.");

    /* The size of an unknown type is taken to include its old padding. */
    for (size_t i = 0;
         tk_header_alignment(result) < tk_header_alignment(input) && i < result->tensor_count; i++)
        if (result->tensors[i].type == TK_UNKNOWN)
            tk_warning(report, "edit.padding_unknown", tk_at_tensor(result->tensors[i].name),
                       "%s has an unknown type, so it keeps its old padding, which a runtime may "
                       "refuse at a lower alignment. If one does, keep " TK_KEY_ALIGNMENT ".",
                       result->tensors[i].name);
}

bool tk_plan_vet(const tk_plan *plan, bool allow_errors, tk_report *report)
{
    tk_header *result = tk_plan_header(plan, report);
    tk_report *before = tk_report_begin(report), *after = tk_report_begin(report);
    bool ok = result && before && after;
    if (ok) {
        tk_check_header(plan->model->header, before);
        tk_check_header(result, after);
        check_change(plan, result, after);
        ok = !tk_report_blames_environment(before) && !tk_report_blames_environment(after);
        if (!ok)
            tk_out_of_memory(report);
    }
    ok = ok && compare(before, after, allow_errors, report);
    tk_report_free(before);
    tk_report_free(after);
    tk_header_free(result);
    return ok;
}
