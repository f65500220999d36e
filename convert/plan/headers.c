/* The headers that a plan would write. */
#include "convert/plan/planner.h"

#include "gguf/names.h"

static bool is_own_layout(const tk_layout *layout)
{
    return layout && layout->id >= TK_LAYOUT_FIRST_OWN_ID;
}

/* Setting the version's key would also apply it to tensors that were written under another version.
 */
static bool check_no_foreign_layout(const tk_plan *plan, tk_report *report)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const tk_tensor *tensor = step->source;
        if (tensor->type == TK_UNKNOWN && tensor->id >= TK_LAYOUT_FIRST_OWN_ID &&
            tk_layout_from_id(tensor->id))
            return TK_FAIL(
                report, "repack.foreign_layout", tk_at_tensor(tensor->name),
                "%s is in a layout of an unknown version, which cannot share a file with "
                "this version's. Update ternkit, or repack the original.",
                tensor->name);
    }
    return true;
}

/* The key with the version of ternkit's own layouts is set if any tensor has one, and is removed
 * with the last of them. */
static bool label_layouts(const tk_plan *plan, tk_header *header, tk_report *report)
{
    bool had = false;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (is_own_layout(step->layout))
            return check_no_foreign_layout(plan, report) &&
                   tk_header_set_number(header, TK_LAYOUT_VERSION_KEY, TK_VALUE_U32,
                                        TK_LAYOUT_VERSION, report);
    for (size_t i = 0; i < plan->model->header->tensor_count; i++)
        had |= is_own_layout(plan->model->header->tensors[i].layout);
    if (had)
        tk_header_remove(header, TK_LAYOUT_VERSION_KEY);
    return true;
}

/* In the order of llama-gguf-split, so that the same split gives the same bytes. */
static bool label_split(const tk_plan *plan, size_t shard, tk_header *header, tk_report *report)
{
    if (plan->shard_count > 1)
        return tk_header_set_number(header, TK_KEY_SPLIT_NO, TK_VALUE_U16, shard, report) &&
               tk_header_set_number(header, TK_KEY_SPLIT_TENSORS, TK_VALUE_I32, plan->step_count,
                                    report) &&
               tk_header_set_number(header, TK_KEY_SPLIT_COUNT, TK_VALUE_U16, plan->shard_count,
                                    report);
    if (plan->model->shard_count > 1 || plan->step_count != plan->model->header->tensor_count) {
        tk_header_remove(header, TK_KEY_SPLIT_NO);
        tk_header_remove(header, TK_KEY_SPLIT_COUNT);
        tk_header_remove(header, TK_KEY_SPLIT_TENSORS);
    }
    return true;
}

/* A mere copy of a set keeps its mark, since its shards still go with the originals. */
static bool label_job(const tk_plan *plan, bool kept, tk_header *header, tk_report *report)
{
    const char *mark = plan->job.text;
    if (*mark)
        return tk_header_set_text(header, TK_KEY_JOB, mark, report);
    if (!kept && (plan->shard_count > 1 || plan->model->shard_count > 1))
        tk_header_remove(header, TK_KEY_JOB);
    return true;
}

static tk_header *make_header(const tk_plan *plan, size_t shard, size_t first, size_t end,
                              tk_report *report)
{
    bool kept = plan->keeps_split && plan->shard_count == plan->model->shard_count;
    tk_header *header = shard == 0 ? tk_header_derive(plan->keys, report)
                        : kept     ? tk_header_derive(plan->model->shards[shard].header, report)
                                   : tk_header_new(report);
    bool ok = header && (shard > 0 || label_layouts(plan, header, report)) &&
              label_split(plan, shard, header, report) && label_job(plan, kept, header, report);
    for (size_t i = first; ok && i < end; i++) {
        tk_tensor tensor = tk_step_result(&plan->steps[i]);
        ok = tk_header_add_tensor(header, &tensor, report);
    }
    if (ok)
        return header;
    tk_header_free(header);
    return NULL;
}

tk_header *tk_plan_header(const tk_plan *plan, tk_report *report)
{
    return make_header(plan, 0, 0, plan->step_count, report);
}

tk_header *tk_plan_shard_header(const tk_plan *plan, size_t shard, size_t first_step,
                                tk_report *report)
{
    size_t end = first_step;
    while (end < plan->step_count && plan->steps[end].shard == shard)
        end++;
    return make_header(plan, shard, first_step, end, report);
}
