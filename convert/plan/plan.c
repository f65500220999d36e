/* Making and freeing plans, and the questions that planners ask about their steps. */
#include "convert/plan/planner.h"

#include "core/io/output.h"
#include "quant/codec/kernels.h"

#include <stdlib.h>

bool tk_plan_protect(tk_plan *plan, const char *path, tk_report *report)
{
    const char *copy = tk_arena_format(&plan->arena, report, "%s", path);
    return copy && tk_buffer_append(&plan->inputs, &copy, sizeof copy, report);
}

bool tk_plan_protect_model(tk_plan *plan, const tk_model *model, tk_report *report)
{
    const tk_file *file;
    for (size_t i = 0; (file = tk_model_file(model, i)); i++)
        if (!tk_plan_protect(plan, tk_file_path(file), report))
            return false;
    return true;
}

bool tk_plan_may_replace(const tk_plan *plan, const char *path, tk_report *report)
{
    const tk_output_options options = {true, .inputs = plan->inputs.data,
                                       plan->inputs.size / sizeof(char *)};
    return tk_output_check(path, 0, &options, report);
}

tk_step *tk_plan_add(tk_plan *plan, const tk_tensor *source, tk_report *report)
{
    tk_buffer *steps = &plan->step_buffer;
    steps->size = plan->step_count * sizeof(tk_step);
    tk_step *step = tk_buffer_extend(steps, sizeof *step, report);
    if (!step)
        return NULL;
    *step = (tk_step){.source = source,
                      .name = source->name,
                      .encoding.type = source->type,
                      .layout = source->layout,
                      .shard = plan->step_count ? step[-1].shard : 0};
    plan->steps = steps->data;
    plan->step_count++;
    return step;
}

void tk_plan_allow_errors(tk_plan *plan)
{
    plan->allows_errors = true;
}

void tk_plan_own_warnings(tk_plan *plan, const tk_report *report)
{
    plan->has_warnings |= tk_report_count(report, TK_WARNING) > 0;
}

static bool copy_model(tk_plan *plan, const tk_model *model, tk_report *report)
{
    *plan = (tk_plan){
        .model = model, .keys = tk_header_derive(model->header, report), .shard_count = 1};
    plan->steps = tk_buffer_extend(&plan->step_buffer, 0, report); /* never NULL */
    bool ok = plan->keys && plan->steps && tk_model_check_data(model, report) &&
              tk_plan_protect_model(plan, model, report);
    for (size_t i = 0; ok && i < model->header->tensor_count; i++)
        ok = tk_plan_add(plan, &model->header->tensors[i], report) != NULL;
    tk_plan_own_warnings(plan, report);
    return ok;
}

tk_plan *tk_plan_new(const tk_model *model, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    tk_plan *plan = found ? tk_alloc(1, sizeof *plan, found) : NULL;
    bool ok = plan && copy_model(plan, model, found);
    if (tk_report_end(report, found) && ok)
        return plan;
    tk_plan_free(plan);
    return NULL;
}

tk_plan *tk_plan_branch(const tk_plan *plan, tk_report *report)
{
    tk_plan *branch = tk_alloc(1, sizeof *branch, report);
    if (!branch)
        return NULL;
    *branch = (tk_plan){.model = plan->model,
                        .keys = tk_header_derive(plan->keys, report),
                        .step_count = plan->step_count,
                        .shard_count = plan->shard_count,
                        .conclude = plan->conclude,
                        .target = plan->target,
                        .keeps_file_type = plan->keeps_file_type,
                        .allows_errors = plan->allows_errors};
    if (branch->keys && tk_buffer_append(&branch->step_buffer, plan->steps,
                                         plan->step_count * sizeof(tk_step), report)) {
        branch->steps = branch->step_buffer.data;
        return branch;
    }
    tk_plan_free(branch);
    return NULL;
}

bool tk_plan_apply(tk_plan *plan, tk_planner *planner, const void *options, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    tk_header *planned = found ? tk_plan_header(plan, found) : NULL;
    bool ok = planned && planner(plan, planned, options, found);
    tk_header_free(planned);
    tk_plan_own_warnings(plan, found);
    return tk_report_end(report, found) && ok;
}

const char *tk_plan_path(const tk_plan *plan)
{
    return tk_file_path(plan->model->shards[0].file);
}

void tk_plan_free(tk_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < plan->rotations.size / sizeof(tk_rotation *); i++)
        tk_rotation_free(((tk_rotation **)plan->rotations.data)[i]);
    if (plan->preparation.free)
        plan->preparation.free(plan->preparation.context);
    tk_header_free(plan->keys);
    tk_buffer_free(&plan->step_buffer);
    tk_buffer_free(&plan->inputs);
    tk_buffer_free(&plan->adapters);
    tk_buffer_free(&plan->rotations);
    tk_arena_free(&plan->arena);
    free(plan);
}

tk_rotation *tk_plan_adopt(tk_plan *plan, tk_rotation *rotation, tk_report *report)
{
    if (rotation && tk_buffer_append(&plan->rotations, &rotation, sizeof(tk_rotation *), report))
        return rotation;
    tk_rotation_free(rotation);
    return NULL;
}

bool tk_step_is_graft(const tk_plan *plan, const tk_step *step)
{
    const tk_tensor *source = step->source;
    return source->shard >= plan->model->shard_count ||
           plan->model->shards[source->shard].file != source->file;
}

bool tk_step_is_new(const tk_plan *plan, const tk_step *step)
{
    return tk_step_is_graft(plan, step) && !tk_header_tensor(plan->model->header, step->name);
}

void tk_plan_keep_split(tk_plan *plan)
{
    uint32_t shard = 0;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!tk_step_is_graft(plan, step) && step->source->shard > shard)
            shard = step->source->shard;
        step->shard = shard;
    }
    plan->shard_count = plan->model->shard_count;
    plan->keeps_split = true;
}

tk_tensor tk_step_result(const tk_step *step)
{
    tk_tensor tensor = *step->source;
    tensor.name = step->name;
    tensor.shard = step->shard;
    tensor.file = NULL;
    tensor.provider = NULL;
    tensor.values = tk_step_converts(step) ? NULL : tensor.values;
    tensor.big_endian = false;
    if (step->encoding.type != TK_UNKNOWN)
        tk_tensor_set_type(&tensor, step->encoding.type, step->layout);
    return tensor;
}

bool tk_step_rotates(const tk_step *step)
{
    return step->unfold.block > 0 || step->fold.block > 0;
}

bool tk_step_converts(const tk_step *step)
{
    return step->encoding.type != step->source->type || tk_step_makes_weights(step);
}

bool tk_step_encodes_floats(const tk_step *step)
{
    tk_type to = step->encoding.type;
    bool keeps_levels = tk_type_is_low_bit(step->source->type) && tk_codecs_get()->pack[to] &&
                        !tk_step_is_lossy(step) && !tk_step_rotates(step);
    return tk_step_converts(step) && !keeps_levels;
}

bool tk_step_read_rows(const tk_step *step, tk_reader *reader, const tk_tensor *tensor,
                       uint64_t first, size_t rows, float *weights, float *spare, tk_report *report)
{
    size_t width = tensor->dims[0];
    if (!tk_read_floats(reader, tensor, first * width, rows * width, weights, report))
        return false;
    tk_unfold_rows(&step->unfold, weights, rows, spare);
    tk_fold_rows(&step->fold, weights, rows, spare);
    return true;
}

uint64_t tk_plan_weights(const tk_plan *plan)
{
    uint64_t weights = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        weights += plan->steps[i].source->count;
    return weights;
}

tk_loss tk_plan_loss(const tk_plan *plan)
{
    tk_loss loss = {0};
    for (size_t i = 0; i < plan->step_count; i++) {
        tk_loss_add(&loss, plan->steps[i].loss);
    }
    return loss;
}

bool tk_plan_is_exact(const tk_plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].loss.error > 0 || tk_step_makes_weights(&plan->steps[i]))
            return false;
    return true;
}
