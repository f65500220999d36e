/* The planner that merges a LoRA adapter.
 *
 * Each step whose tensor the adapter touches gets a new source, which computes the merged weights
 * (merger.c), and a float type until a later planner chooses one. The step keeps its old source as
 * `unmerged`, so that survival.c can measure how much of the update the final type keeps.
 *
 * Where the base has one tensor for the embedding and the head, and the adapter changes the two
 * differently, the plan first gets a step for a head of its own. */
#include "convert/lora/lora.h"

#include "convert/plan/planner.h"
#include "convert/quantize/choose.h"
#include "core/bytes.h"
#include "gguf/provider.h"
#include "model/adapter.h"
#include "model/names.h"
#include "quant/factors.h"
#include "quant/source.h"
#include "verify/model/adapter.h"

#include <stdlib.h>

enum { SLICE = 1 << 16 }; /* weights that are compared at once */

typedef struct merging {
    const tk_model *adapter;
    double scale;
    tk_plan *plan;
    tk_rotation *rotation;
    tk_report *report;
} merging;

/* The step's source, merged with what the adapter has under `name`. */
static const tk_tensor *merged(const merging *g, const tk_step *step, const char *name)
{
    tk_tensor placed = *step->source;
    placed.name = step->name;
    return tk_merged_tensor(&g->plan->arena, g->adapter->header, name, g->scale, step,
                            tk_rotation_basis(g->rotation, &placed), g->report);
}

static bool replaces_weights(const tk_header *adapter, const char *name)
{
    const tk_tensor *whole = tk_adapter_part(adapter, name, TK_LORA_WHOLE);
    return tk_adapter_part(adapter, name, TK_LORA_ROWS) ||
           (whole && !tk_value_is_true(tk_header_get(adapter, whole->name)));
}

static bool merge_step(const merging *g, tk_step *step)
{
    const tk_header *adapter = g->adapter->header;
    if (!tk_adapter_touches(adapter, step->name) || step->source->count == 0)
        return true;
    if (step->unmerged && replaces_weights(adapter, step->name))
        return TK_FAIL(g->report, "adapter.conflict", tk_at_tensor(step->name),
                       "%s replaces weights of %s, and so would undo what an earlier adapter did "
                       "there. If it was trained on top of that one, merge them in two runs.",
                       adapter->shell_path, step->name);
    if (tk_factor_of(g->plan->model->header, step->name))
        return TK_FAIL(g->report, "adapter.unsupported", tk_at_tensor(step->name),
                       "%s has a factor in a tensor of its own, which would multiply the update "
                       "too. Merge the adapter into the model in floats.",
                       step->name);
    const tk_tensor *source = merged(g, step, step->name);
    if (!source)
        return false;
    step->unmerged = step->unmerged ? step->unmerged : tk_tensor_values(step->source);
    step->source = source;
    step->layout = NULL;
    step->encoding.type = tk_float_type_for(step->encoding.type);
    step->is_typed = !tk_tensor_is_quantizable(source);
    return true;
}

/* Compares the weights of two tensors, up to the first difference. A NULL `b` stands for zeros. */
static bool compare(const tk_tensor *a, const tk_tensor *b, bool *is_equal, tk_report *report)
{
    tk_reader *reader = tk_reader_new(report);
    float *weights = reader ? tk_alloc(SLICE, 2 * sizeof *weights, report) : NULL;
    bool ok = weights != NULL;
    *is_equal = !b || a->count == b->count;
    for (uint64_t at = 0; ok && *is_equal && at < a->count; at += SLICE) {
        size_t count = tk_min(a->count - at, SLICE);
        ok = tk_read_floats(reader, a, at, count, weights, report) &&
             (!b || tk_read_floats(reader, b, at, count, weights + SLICE, report));
        for (size_t i = 0; i < count; i++)
            *is_equal &= weights[i] == weights[SLICE + i];
    }
    free(weights);
    tk_reader_free(reader);
    return ok;
}

/* Either A or B starts as zeros, and some trainers save that start by mistake. */
bool tk_require_trained(const tk_header *adapter, bool allows_errors, tk_report *report)
{
    bool has_pairs = false;
    for (const tk_tensor *a = adapter->tensors; a < adapter->tensors + adapter->tensor_count; a++) {
        if (!tk_ends_with(a->name, TK_LORA_A))
            continue;
        tk_label name =
            tk_label_format("%.*s", (int)(strlen(a->name) - strlen(TK_LORA_A)), a->name);
        const tk_tensor *b = tk_adapter_part(adapter, name.text, TK_LORA_B);
        bool is_zero = false;
        if ((b && !compare(b, NULL, &is_zero, report)) ||
            (!is_zero && !compare(a, NULL, &is_zero, report)))
            return false;
        if (!is_zero)
            return true;
        has_pairs = true;
    }
    return !has_pairs ||
           tk_error_unless_allowed(
               report, allows_errors, "adapter.ignored", tk_nowhere(),
               "The update of every pair in %s is zero. It was saved untrained, or the trainer did "
               "not gather its weights: get it from the trainer's last checkpoint.",
               adapter->shell_path);
}

static bool head_differs(const merging *g, const tk_step *embedding, bool *differ)
{
    const tk_header *adapter = g->adapter->header;
    bool touches = tk_adapter_touches(adapter, TK_EMBEDDING), is_equal = false;
    *differ = touches != tk_adapter_touches(adapter, TK_OUTPUT_HEAD);
    if (*differ || !touches)
        return true;
    const tk_tensor *own = merged(g, embedding, TK_EMBEDDING),
                    *head = own ? merged(g, embedding, TK_OUTPUT_HEAD) : NULL;
    bool ok = head && compare(own, head, &is_equal, g->report);
    *differ = !is_equal;
    return ok;
}

/* An adapter treats the embedding and the head as two modules, even where they share weights. */
static bool untie(const merging *g, const tk_header *planned)
{
    const tk_tensor *embedding = tk_header_tensor(planned, TK_EMBEDDING);
    if (!embedding || tk_header_tensor(planned, TK_OUTPUT_HEAD))
        return true;
    const tk_step *step = &g->plan->steps[embedding - planned->tensors];
    bool differ;
    if (!head_differs(g, step, &differ))
        return false;
    if (!differ)
        return true;
    tk_hyperparameters model = tk_hyperparameters_read(planned);
    if (!tk_layer_of(&model, TK_NO_LAYER).ends.head)
        return TK_FAIL(
            g->report, "adapter.tied_embedding", tk_at_tensor(TK_EMBEDDING),
            "The adapter makes the embedding and the head differ, and this architecture has "
            "one tensor for both. Train it without those two modules.");
    tk_tensor *source = tk_arena_alloc(&g->plan->arena, 1, sizeof *source, g->report);
    if (!source)
        return false;
    *source = *step->source;
    source->name = TK_OUTPUT_HEAD;
    tk_note(g->report, "adapter.untied", tk_at_tensor(TK_OUTPUT_HEAD),
            "The adapter makes the embedding and the head differ, so the output has a tensor for "
            "each.");
    tk_rotation *rotation = g->rotation;
    rotation->version = rotation->version > 0; /* version 2 is only for a tied head */
    const tk_tensor *unmerged = step->unmerged;
    tk_step *head = tk_plan_add(g->plan, source, g->report);
    if (head)
        head->unmerged = unmerged;
    return head &&
           (!rotation->embedding || (tk_rotation_add_weight(rotation, TK_OUTPUT_HEAD, g->report) &&
                                     tk_rotation_write(rotation, g->plan->keys, g->report)));
}

static bool merge(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    merging g = *(const merging *)given;
    const tk_model *adapter = g.adapter;
    g.plan = plan;
    g.report = report;
    bool ok = tk_model_check_data(adapter, report) &&
              (adapter->format || tk_check_adapter(adapter->header, report)) &&
              tk_check_adapter_fit(adapter->header, planned, true, report) &&
              tk_require_trained(adapter->header, plan->allows_errors, report) &&
              tk_plan_protect_model(plan, adapter, report) &&
              tk_buffer_append(&plan->adapters, &adapter, sizeof(tk_model *), report) &&
              (g.rotation = tk_plan_adopt(plan, tk_rotation_read(planned, report), report)) &&
              untie(&g, planned) && tk_merge_keys(plan, adapter->header, report);
    for (size_t i = 0; ok && i < plan->step_count; i++)
        ok = merge_step(&g, &plan->steps[i]);
    if (ok && g.scale == 0)
        tk_warning(report, "adapter.ignored", tk_nowhere(),
                   "The scale of %s is 0, so it changes no weight. Give another.",
                   adapter->header->shell_path);
    return ok;
}

bool tk_plan_merge(tk_plan *plan, const tk_model *adapter, double scale, tk_report *report)
{
    return tk_plan_apply(plan, merge, &(merging){adapter, scale}, report);
}
