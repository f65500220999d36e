#include "convert/store.h"

#include "gguf/names.h"

#include <stdlib.h>

bool tk_plan_protect(tk_plan *plan, const char *path, tk_report *report)
{
    tk_plan_store *store = tk_store_of(plan);
    const char *copy = tk_arena_format(&store->arena, report, "%s", path);
    return copy && tk_buffer_append(&store->inputs, &copy, sizeof copy, report);
}

bool tk_plan_protect_model(tk_plan *plan, const tk_model *model, tk_report *report)
{
    for (size_t i = 0; i < model->shard_count; i++)
        if (!tk_plan_protect(plan, tk_file_path(model->shards[i].file), report))
            return false;
    return true;
}

tk_step *tk_plan_add(tk_plan *plan, const tk_tensor *source, tk_report *report)
{
    tk_buffer *steps = &tk_store_of(plan)->steps;
    steps->size = plan->step_count * sizeof(tk_step);
    tk_step *step = tk_buffer_extend(steps, sizeof *step, report);
    if (!step)
        return NULL;
    *step = (tk_step){.source = source,
                      .name = source->name,
                      .encoding.type = source->type,
                      .layout = source->layout};
    plan->steps = steps->data;
    plan->step_count++;
    return step;
}

tk_plan *tk_plan_new(const tk_model *model, tk_report *report)
{
    tk_plan *plan =
        tk_model_check_data(model, report) ? tk_alloc(1, sizeof(tk_plan_store), report) : NULL;
    if (!plan)
        return NULL;
    *plan = (tk_plan){
        .model = model, .keys = tk_header_derive(model->header, report), .shard_count = 1};
    plan->steps = tk_buffer_extend(&tk_store_of(plan)->steps, 0, report); /* never NULL */
    bool ok = plan->keys && plan->steps && tk_plan_protect_model(plan, model, report);
    for (size_t i = 0; ok && i < model->header->tensor_count; i++)
        ok = tk_plan_add(plan, &model->header->tensors[i], report) != NULL;
    if (ok)
        return plan;
    tk_plan_free(plan);
    return NULL;
}

void tk_plan_free(tk_plan *plan)
{
    tk_plan_store *store = tk_store_of(plan);
    if (!store)
        return;
    for (size_t i = 0; i < store->rotations.size / sizeof(tk_rotation *); i++)
        tk_rotation_free(((tk_rotation **)store->rotations.data)[i]);
    tk_header_free(plan->keys);
    tk_buffer_free(&store->steps);
    tk_buffer_free(&store->inputs);
    tk_buffer_free(&store->rotations);
    tk_arena_free(&store->arena);
    free(store);
}

tk_rotation *tk_plan_adopt(tk_plan *plan, tk_rotation *rotation, tk_report *report)
{
    if (rotation &&
        tk_buffer_append(&tk_store_of(plan)->rotations, &rotation, sizeof(tk_rotation *), report))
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

void tk_plan_keep_split(tk_plan *plan)
{
    uint32_t shard = 0;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!tk_step_is_graft(plan, step) && step->source->shard > shard)
            shard = step->source->shard;
        step->shard = shard;
    }
    plan->shard_count = plan->model->shard_count;
    tk_store_of(plan)->keeps_split = true;
}

tk_tensor tk_step_result(const tk_step *step)
{
    tk_tensor tensor = *step->source;
    tensor.name = step->name;
    tensor.shard = step->shard;
    tensor.file = NULL;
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
    return step->encoding.type != step->source->type || tk_step_rotates(step);
}

tk_loss tk_plan_loss(const tk_plan *plan)
{
    tk_loss loss = {0};
    for (size_t i = 0; i < plan->step_count; i++) {
        loss.error += plan->steps[i].loss.error;
        loss.signal += plan->steps[i].loss.signal;
    }
    return loss;
}

bool tk_plan_is_exact(const tk_plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].loss.error > 0 || tk_step_rotates(&plan->steps[i]))
            return false;
    return true;
}

static bool is_own_layout(const tk_layout *layout)
{
    return layout && layout->id >= TK_LAYOUT_FIRST_OWN_ID;
}

/* Setting the key would also vouch for tensors that were written under another version. */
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

/* The key that vouches for our own layout ids comes and goes with them. */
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

static tk_header *make_header(const tk_plan *plan, size_t shard, size_t first, size_t end,
                              tk_report *report)
{
    bool kept = tk_store_of(plan)->keeps_split && plan->shard_count == plan->model->shard_count;
    tk_header *header = shard == 0 ? tk_header_derive(plan->keys, report)
                        : kept     ? tk_header_derive(plan->model->shards[shard].header, report)
                                   : tk_header_new(report);
    bool ok = header && (shard > 0 || label_layouts(plan, header, report)) &&
              label_split(plan, shard, header, report);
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
