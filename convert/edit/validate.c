/* Telling the faults that an edit adds from those that its input had.
 *
 * An edit may be one step in repairing a broken file, so its result need not be free of errors. The
 * same checks run on the header before and after, and the two reports are compared by code and
 * place. Only an error that is new stops the edit. */
#include "convert/edit/edit.h"

#include "convert/edit/known_keys.h"
#include "convert/plan/bases.h"
#include "convert/plan/planner.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "hadamard/keys.h"
#include "model/names.h"
#include "verify/check.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_LISTED_ERRORS = 3 };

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

/* A report keeps only the first few findings of a code and counts the rest, so beyond those only
 * the counts can be compared. */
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

static bool read_number(const tk_value *value, double *number)
{
    *number = tk_value_is_true(value);
    return (value && value->type == TK_VALUE_BOOL) || tk_value_real(value, number);
}

/* Whether the fault was there before, hidden by another: a key's value is not checked while its
 * type is wrong, so correcting the type can bring a bad value to light. */
static bool was_hidden(const tk_plan *plan, const tk_finding *finding, const tk_report *before)
{
    const char *key = finding->place.key;
    bool had_wrong_type = false;
    for (size_t i = 0; key && i < tk_report_size(before); i++) {
        const tk_finding *old = tk_report_at(before, i);
        had_wrong_type |= same_text(old->code, "key.type") && same_text(old->place.key, key);
    }
    double old, now;
    return had_wrong_type && read_number(tk_header_get(plan->model->header, key), &old) &&
           read_number(tk_header_get(plan->keys, key), &now) && old == now;
}

/* The errors name blocks by their new numbers, so this says that the blocks have moved. */
static void explain_moves(const tk_plan *plan, tk_report *report)
{
    if (tk_hyperparameters_read(plan->keys).layers >=
        tk_hyperparameters_read(plan->model->header).layers)
        return;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        uint64_t from, to;
        if (tk_step_is_graft(plan, step) || !tk_name_in_layer(step->source->name, &from) ||
            !tk_name_in_layer(step->name, &to) || from == to)
            continue;
        tk_label interval = tk_parameter_key(plan->keys, TK_PARAMETER_ATTENTION_INTERVAL);
        tk_note(report, "edit.blocks_moved", tk_nowhere(),
                "The blocks after a dropped one move down, so blk.%" PRIu64 " became blk.%" PRIu64
                ", and the errors use the new numbers. What goes by a block's number, such as %s, "
                "must be set in the same run.",
                from, to,
                tk_header_get(plan->keys, interval.text) ? interval.text
                                                         : "a list with an item for each");
        return;
    }
}

/* Leaves out the command, and the cure of any check that is not about edits: both are for a file
 * that already has the fault. */
static void report_new_fault(tk_report *report, tk_severity severity, const tk_finding *finding)
{
    const char *cure = tk_starts_with(finding->code, "edit.") ? finding->cure : NULL;
    tk_report_add(report,
                  (tk_finding){severity, finding->code, .place = finding->place, .cure = cure},
                  "%s", finding->message);
}

static bool compare(const tk_plan *plan, const tk_report *before, const tk_report *after,
                    bool allow_errors, tk_report *report)
{
    const tk_finding *kept = NULL;
    size_t added = 0;
    for (size_t i = 0; i < tk_report_size(after); i++) {
        const tk_finding *f = tk_report_at(after, i);
        if (!is_new(f, before, after) || was_hidden(plan, f, before))
            kept = !kept && f->severity == TK_ERROR ? f : kept;
        else if (f->severity == TK_WARNING || (f->severity == TK_ERROR && allow_errors))
            report_new_fault(report, TK_WARNING, f);
        else if (f->severity == TK_ERROR && added++ < MOST_LISTED_ERRORS)
            report_new_fault(report, TK_ERROR, f);
    }
    if (added > 0) {
        explain_moves(plan, report);
        return TK_FAIL(report, "edit.adds_errors", tk_nowhere(),
                       "The edit would add the error%s above%s, so nothing was written." TK_CURE
                       "Correct it, or give --allow-errors.",
                       tk_plural(added), added > MOST_LISTED_ERRORS ? " and more" : "");
    }
    if (kept)
        tk_quote(report, TK_WARNING, "edit.errors_remain",
                 "The result still has errors that the input had. The first: ", kept);
    return true;
}

/* Faults that show only beside the input or the plan. */
static void check_change(const tk_plan *plan, const tk_header *result, tk_report *report)
{
    const tk_header *input = plan->model->header;
    uint64_t shards = 0;
    tk_value_uint(tk_header_get(result, TK_KEY_SPLIT_COUNT), &shards);
    if (shards > plan->shard_count)
        tk_error(report, "edit.split_keys", tk_at_key(TK_KEY_SPLIT_COUNT),
                 TK_KEY_SPLIT_COUNT " says %" PRIu64 ", but the result is one file." TK_CURE
                                    "Leave the split keys alone, and use --split.",
                 shards);
    /* The size of an unknown type is taken to include its old padding. */
    for (size_t i = 0;
         tk_header_alignment(result) < tk_header_alignment(input) && i < result->tensor_count; i++)
        if (result->tensors[i].type == TK_UNKNOWN)
            tk_warning(report, "edit.padding_unknown", tk_at_tensor(result->tensors[i].name),
                       "%s has an unknown type, so it keeps its old padding, which a runtime may "
                       "refuse at a lower alignment. If one does, keep " TK_KEY_ALIGNMENT ".",
                       result->tensors[i].name);
}

/* Refuses a rotation that would list only the embedding. The keys cannot express that, so
 * --allow-errors does not apply, and the usual checks would mistake it for a lost key. */
static bool check_embedding_not_alone(const tk_plan *plan, const tk_header *planned,
                                      tk_report *report)
{
    if (!plan->unlisted_all_weights || tk_header_get(planned, TK_KEY_WEIGHT_NAMES) ||
        !tk_rotation_key_has_items(planned, TK_KEY_INVERSE_NAMES))
        return true;
    tk_error(report, "edit.embedding_alone", tk_at_tensor(TK_EMBEDDING),
             "Every folded matrix would be replaced or dropped, while " TK_EMBEDDING
             " stays folded, and runtimes take no rotation of the embedding alone. Graft a plain "
             "embedding too, or unfold the model first.");
    tk_offer(report, planned->shell_path, TK_DO_UNFOLD_TO_F32, NULL, NULL);
    return false;
}

static bool validate(tk_plan *plan, const tk_header *planned, const void *allow_errors,
                     tk_report *report)
{
    plan->allows_errors |= *(const bool *)allow_errors;
    if (!check_embedding_not_alone(plan, planned, report))
        return false;
    tk_report *before = tk_report_begin(report), *after = tk_report_begin(report);
    bool ok = before && after;
    if (ok) {
        tk_check_header(plan->model->header, before);
        tk_check_header(planned, after);
        check_change(plan, planned, after);
        tk_check_known_keys(plan->model->header, planned, after);
        tk_check_new_templates(plan->model->header, planned, after);
        tk_check_bases(plan, planned, after);
        ok = (!tk_report_blames_environment(before) && !tk_report_blames_environment(after)) ||
             tk_out_of_memory(report);
    }
    ok = ok && compare(plan, before, after, *(const bool *)allow_errors, report);
    tk_report_free(before);
    tk_report_free(after);
    return ok;
}

bool tk_plan_vet(const tk_plan *plan, bool allow_errors, tk_report *report)
{
    return tk_plan_apply((tk_plan *)plan, validate, &allow_errors, report);
}
