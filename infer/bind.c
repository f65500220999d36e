/* Gives each tensor its role, and checks its shape. A tensor that has none stands for a feature
 * that the forward pass lacks, so it stops the run rather than being passed over. */
#include "infer/network.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "gguf/provider.h"
#include "model/names.h"
#include "quant/source.h"

#define CURE "Get another copy of the file."

static bool bind_tensor(tk_network *n, const tk_tensor *tensor, tk_report *report)
{
    uint64_t layer = 0;
    bool is_in_layer = tk_name_in_layer(tensor->name, &layer);
    tk_placement place;
    if (layer >= n->layer_count || !tk_schema_place(&n->model, tensor, &place) || !place.role)
        return TK_FAIL(report, "run.unsupported", tk_at_tensor(tensor->name),
                       "ternkit's forward pass has no use for %s, and would not compute what the "
                       "file means. Test the file in a runtime, such as llama-perplexity.",
                       tensor->name);
    if (!tk_tensor_same_shape(tensor, &place.shape))
        return TK_FAIL(report, "run.tensor", tk_at_tensor(tensor->name),
                       "%s is %s where the keys call for %s, so the model cannot run. " CURE,
                       tensor->name, tk_shape_label(tensor).text,
                       tk_shape_label(&place.shape).text);
    tk_weights *weights = &(is_in_layer ? &n->layers[layer] : &n->ends)->roles[place.role];
    *(place.use == TK_USE_BIAS ? &weights->bias : &weights->weight) = tensor;
    return tk_require_decodable(tensor, report);
}

static bool check_complete(const tk_network *n, uint64_t layer, tk_report *report)
{
    tk_label name;
    return !tk_schema_next_missing(&n->model, layer, &(size_t){0}, &name) ||
           TK_FAIL(report, "run.tensor", tk_at_tensor(name.text),
                   "%s is missing, so the model cannot run. " CURE, name.text);
}

bool tk_network_bind(tk_network *network, tk_report *report)
{
    tk_hyperparameters *model = &network->model;
    const tk_header *header = model->header;
    if (!check_complete(network, TK_NO_LAYER, report))
        return false;
    /* An embedding with no row, or with more than ids can count, then has the wrong shape. */
    model->vocabulary = tk_min(tk_max(model->vocabulary, 1), UINT32_MAX);
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        if (!tk_name_is_mtp(model, t->name) && !bind_tensor(network, tk_tensor_values(t), report))
            return false;
    for (size_t layer = 0; layer < network->layer_count; layer++)
        if (!check_complete(network, layer, report))
            return false;
    tk_weights *ends = network->ends.roles;
    if (!ends[TK_ROLE_OUTPUT].weight)
        ends[TK_ROLE_OUTPUT] = ends[TK_ROLE_EMBEDDING];
    return true;
}
