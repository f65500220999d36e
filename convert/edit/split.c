/* The planner that splits a model into shards. It fills each shard in the order of the tensors, and
 * starts the next when a tensor would exceed a limit. */
#include "convert/edit/edit.h"

#include "convert/engine/step.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "gguf/writer.h"

/* A shard that is being filled. */
typedef struct shard {
    uint64_t header_size;
    uint64_t alignment;
    uint64_t data_size;
    uint64_t tensors;
} shard;

static bool start_shard(const tk_plan *plan, size_t index, shard *s, tk_report *report)
{
    tk_header *header = tk_plan_shard_header(plan, index, plan->step_count, report);
    if (header)
        *s = (shard){tk_header_size(header), tk_header_alignment(header)};
    tk_header_free(header);
    return header != NULL;
}

static shard with_tensor(shard s, const tk_tensor *tensor)
{
    s.header_size +=
        tk_header_size(&(tk_header){.tensors = (tk_tensor *)tensor, .tensor_count = 1}) -
        tk_header_size(&(tk_header){0});
    s.data_size += tk_round_up(tensor->size, s.alignment);
    s.tensors++;
    return s;
}

static uint64_t file_size(shard s)
{
    return tk_round_up(s.header_size, s.alignment) + s.data_size;
}

static bool fits(shard s, const tk_split_options *options)
{
    return (!options->most_bytes || file_size(s) <= options->most_bytes) &&
           (!options->most_tensors || s.tensors <= options->most_tensors);
}

static void check_size(shard s, const char *tensor, const tk_split_options *options,
                       tk_report *report)
{
    if (!fits(s, options))
        tk_warning(report, "split.too_large", tk_at_tensor(tensor),
                   "The shard that holds just %s takes %s, over the limit of %s, and cannot be "
                   "cut. Raise the limit, or use a smaller type.",
                   tensor ? tensor : "the keys", tk_size_label(file_size(s)).text,
                   tk_size_label(options->most_bytes).text);
}

static bool split(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    const tk_split_options *options = given;
    shard current, empty;
    plan->shard_count = 2; /* so that the measured headers have the split keys and the job key */
    plan->keeps_split = false;
    if (!tk_plan_mark_job(plan, report) || !start_shard(plan, 0, &current, report) ||
        !start_shard(plan, 1, &empty, report))
        return false;
    check_size(current, NULL, options, report);

    uint32_t index = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        tk_tensor tensor = planned->tensors[i];
        current = with_tensor(current, &tensor);
        if (!fits(current, options) || (i == 0 && options->bare_first)) {
            index++;
            current = with_tensor(empty, &tensor);
            check_size(current, tensor.name, options, report);
        }
        plan->steps[i].shard = index;
    }
    plan->shard_count = index + 1;
    if (plan->shard_count == 1)
        tk_note(report, "split.not_needed", tk_nowhere(),
                "The whole model is within the limit of %s, so it stays one file.",
                options->most_bytes
                    ? tk_size_label(options->most_bytes).text
                    : tk_label_format("%zu tensors", (size_t)options->most_tensors).text);
    return true;
}

/* A tensor that is not on its type's levels falls back to a larger type, which only reading all of
 * it can rule out. */
static bool settle_types(tk_plan *plan, tk_report *report)
{
    tk_engine *engine = tk_engine_new(NULL, report);
    bool ok = engine != NULL;
    for (tk_step *step = plan->steps; ok && step < plan->steps + plan->step_count; step++) {
        if (step->fallback.type == TK_UNKNOWN || step->fallback.type == step->encoding.type)
            continue;
        tk_step trial = *step;
        tk_step_outcome outcome = tk_engine_run(engine, &trial, NULL, report);
        if (outcome == TK_STEP_MISSED)
            tk_step_fall_back(step);
        ok = outcome == TK_STEP_DONE || outcome == TK_STEP_MISSED;
    }
    tk_engine_free(engine);
    return ok && (!plan->conclude || plan->conclude(plan, false, report));
}

bool tk_plan_split(tk_plan *plan, const tk_split_options *options, tk_report *report)
{
    return settle_types(plan, report) && tk_plan_apply(plan, split, options, report);
}
