#include "infer/network.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "gguf/provider.h"
#include "model/constraints.h"
#include "model/family.h"
#include "model/names.h"
#include "quant/factors.h"
#include "quant/source.h"

#include <stdlib.h>

#define ELSEWHERE "Test the file in a runtime, such as llama-perplexity."
#define CURE "Get another copy of the file."

/* Far above real sizes. They bound memory, and no product of three overflows. */
enum { MAX_WIDTH = 1 << 17, MAX_COUNT = 1 << 10, MAX_CONV_KERNEL = 16 };

static bool refuse_key(const tk_header *header, tk_parameter parameter, const char *demand,
                       tk_report *report)
{
    tk_label key = tk_parameter_key(header, parameter);
    return TK_FAIL(report, "run.key", tk_at_key(key.text),
                   "%s must be %s for the model to run." TK_CURE "Correct it with gguf-edit.",
                   key.text, demand);
}

static bool refuse_feature(const tk_header *header, tk_parameter parameter, const char *what,
                           tk_report *report)
{
    tk_label key = tk_parameter_key(header, parameter);
    return TK_FAIL(report, "run.unsupported", tk_at_key(key.text),
                   "%s %s, which ternkit's forward pass lacks. " ELSEWHERE, key.text, what);
}

/* The largest size that the pass takes, or 0 if it does not use the parameter as a size. */
static uint64_t limit_of(const tk_hyperparameters *m, const tk_layer *layer, tk_parameter parameter)
{
    bool has_experts = layer->ffn.kind == TK_FFN_EXPERTS;
    const uint64_t limits[TK_PARAMETER_COUNT] = {
        [TK_PARAMETER_LAYERS] = TK_MAX_LAYERS,
        [TK_PARAMETER_WIDTH] = MAX_WIDTH,
        [TK_PARAMETER_HEADS] = MAX_COUNT,
        [TK_PARAMETER_KV_HEADS] = layer->attention.has_own_kv_heads ? 0 : MAX_COUNT,
        [TK_PARAMETER_CONV_KERNEL] = MAX_CONV_KERNEL,
        [TK_PARAMETER_KEY_SIZE] = tk_max(MAX_WIDTH / tk_max(m->heads, 1), 1),
        [TK_PARAMETER_VALUE_SIZE] = MAX_WIDTH,
        [TK_PARAMETER_ROPE_SIZE] = MAX_WIDTH,
        [TK_PARAMETER_ROPE_CONTEXT] = m->rope.scaling == TK_SCALING_YARN ? UINT32_MAX : 0,
        [TK_PARAMETER_DELTA_CONV_KERNEL] = MAX_CONV_KERNEL,
        [TK_PARAMETER_DELTA_HEAD_SIZE] = MAX_COUNT,
        [TK_PARAMETER_DELTA_KEY_HEADS] = MAX_COUNT,
        [TK_PARAMETER_DELTA_VALUE_HEADS] = tk_max(MAX_WIDTH / tk_max(m->delta_head_size, 1), 1),
        [TK_PARAMETER_EXPERTS] = has_experts ? MAX_COUNT : 0,
        [TK_PARAMETER_EXPERTS_USED] = has_experts ? MAX_COUNT : 0,
        [TK_PARAMETER_SHARED_FFN_SIZE] = MAX_WIDTH,
    };
    return parameter == layer->ffn.size_key ? MAX_WIDTH : limits[parameter];
}

static bool check_parameter(const tk_hyperparameters *m, const tk_layer *layer, tk_parameter p,
                            tk_report *report)
{
    const tk_value *stored = tk_parameter_value(m->header, p);
    double value = tk_parameter_get(m, p), limit = (double)limit_of(m, layer, p);
    if (tk_parameter_about(p)->form == TK_FORM_REAL)
        return (tk_parameter_allows(p, value) && value >= 0) ||
               refuse_key(m->header, p, "a number from 0 up", report);
    if (limit == 0)
        return true;
    if (stored && stored->type == TK_VALUE_ARRAY)
        return refuse_feature(m->header, p, "is given layer by layer", report);
    if (value == 0)
        return refuse_key(m->header, p, "a positive integer", report);
    tk_label key = tk_parameter_key(m->header, p);
    return value <= limit ||
           TK_FAIL(report, "run.unsupported", tk_at_key(key.text),
                   "%s is %.0f, and ternkit's forward pass takes at most %.0f. " ELSEWHERE,
                   key.text, value, limit);
}

/* The keys must be ones that llama.cpp accepts, within our limits and our features. */
static bool check_keys(const tk_hyperparameters *m, tk_report *report)
{
    const tk_header *header = m->header;
    if (!m->is_known)
        return TK_FAIL(report, "run.unsupported", tk_at_key(TK_KEY_ARCHITECTURE),
                       "The architecture is '%s', and ternkit runs only %s. " ELSEWHERE,
                       tk_text_label(tk_header_get(header, TK_KEY_ARCHITECTURE)).text,
                       tk_architecture_list(TK_RUNS).text);
    tk_layer first = tk_layer_of(m, 0);
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++)
        if (tk_parameter_about(p)->field && tk_parameter_is_read(m, p) &&
            !check_parameter(m, &first, p, report))
            return false;
    tk_violations violations;
    tk_find_violations(m, &violations);
    if (violations.count > 0)
        return refuse_key(header, violations.items[0].parameter, violations.items[0].demand.text,
                          report);
    if (m->mtp_layers == m->layers)
        return refuse_key(header, TK_PARAMETER_MTP_LAYERS, "below block_count", report);
    if (tk_first_attention(m).attention.kv_heads == 0 && first.mixer == TK_MIXER_ATTENTION)
        return refuse_key(header, TK_PARAMETER_KV_HEADS, "a positive integer", report);
    if (!m->is_causal)
        return refuse_feature(header, TK_PARAMETER_CAUSAL, "asks to look ahead", report);
    tk_label scaling = tk_text_label(tk_parameter_value(header, TK_PARAMETER_ROPE_SCALING));
    return m->rope.scaling != TK_SCALING_OTHER ||
           refuse_feature(header, TK_PARAMETER_ROPE_SCALING,
                          tk_label_format("is '%.40s'", scaling.text).text, report);
}

/* A tensor that has no role stands for a feature that the pass lacks, so it stops the run rather
 * than being passed over. */
static bool bind_tensor(tk_network *n, const tk_tensor *tensor, tk_report *report)
{
    uint64_t layer = 0;
    bool is_in_layer = tk_name_in_layer(tensor->name, &layer);
    tk_placement place;
    if (layer >= n->layer_count || !tk_place_tensor(&n->model, tensor, &place) || !place.role)
        return TK_FAIL(report, "run.unsupported", tk_at_tensor(tensor->name),
                       "ternkit's forward pass has no use for %s, and would not compute what the "
                       "file means. Test the file in a runtime, such as llama-perplexity.",
                       tensor->name);
    if (!tk_tensor_same_shape(tensor, &place.shape))
        return TK_FAIL(report, "run.tensor", tk_at_tensor(tensor->name),
                       "%s is %s where the keys call for %s, so the model cannot run. " CURE,
                       tensor->name, tk_shape_label(tensor).text,
                       tk_shape_label(&place.shape).text);
    tk_role_tensors *weights = &(is_in_layer ? &n->layers[layer] : &n->ends)->roles[place.role];
    *(place.use == TK_USE_BIAS ? &weights->bias : &weights->weight) = tensor;
    if (place.use != TK_USE_BIAS)
        weights->factors = tk_factor_of(n->model.header, tensor->name);
    return tk_require_decodable(tensor, report);
}

static bool check_complete(const tk_network *n, uint64_t layer, tk_report *report)
{
    tk_label name;
    return !tk_next_missing_tensor(&n->model, layer, &(size_t){0}, &name) ||
           TK_FAIL(report, "run.tensor", tk_at_tensor(name.text),
                   "%s is missing, so the model cannot run. " CURE, name.text);
}

static bool bind_tensors(tk_network *network, tk_report *report)
{
    tk_hyperparameters *model = &network->model;
    const tk_header *header = model->header;
    if (!check_complete(network, TK_NO_LAYER, report))
        return false;
    /* An embedding with no row, or with more than ids can count, then has the wrong shape. */
    model->vocabulary = tk_min(tk_max(model->vocabulary, 1), UINT32_MAX);
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        if (!tk_name_is_mtp(model, t->name) && !tk_is_factor(header, t) &&
            !bind_tensor(network, tk_tensor_values(t), report))
            return false;
    for (size_t layer = 0; layer < network->layer_count; layer++)
        if (!check_complete(network, layer, report))
            return false;
    tk_role_tensors *ends = network->ends.roles;
    if (!ends[TK_ROLE_OUTPUT].weight)
        ends[TK_ROLE_OUTPUT] = ends[TK_ROLE_EMBEDDING];
    return true;
}

tk_network *tk_network_read(const tk_header *header, tk_report *report)
{
    tk_hyperparameters model = tk_hyperparameters_read(header);
    if (!check_keys(&model, report))
        return NULL;
    size_t layers = tk_trunk_layers(&model);
    tk_network *network = tk_alloc(1, sizeof *network + layers * sizeof(tk_network_layer), report);
    if (!network)
        return NULL;
    *network = (tk_network){model, NULL, {tk_layer_of(&model, TK_NO_LAYER)}, layers};
    for (size_t i = 0; i < layers; i++)
        network->layers[i].description = tk_layer_of(&model, i);
    if (bind_tensors(network, report))
        return network;
    free(network);
    return NULL;
}

void tk_network_free(tk_network *network)
{
    if (network)
        tk_rotation_free(network->rotation);
    free(network);
}

tk_network *tk_with_rotation(tk_network *network, tk_report *report)
{
    if (network && (network->rotation = tk_rotation_read(network->model.header, report)))
        return network;
    tk_network_free(network);
    return NULL;
}

void tk_network_substitute(tk_network *network, tk_substitute *substitute, void *context)
{
    for (size_t i = 0; i <= network->layer_count; i++) {
        tk_network_layer *layer = tk_layer_at(network, i);
        for (tk_role_tensors *w = layer->roles; w < layer->roles + TK_ROLE_COUNT; w++) {
            const tk_tensor *bias = w->bias ? substitute(context, w->bias).weight : NULL;
            const tk_tensor *factors = w->factors ? substitute(context, w->factors).weight : NULL;
            if (w->weight)
                *w = substitute(context, w->weight);
            w->bias = bias;
            w->factors = factors;
        }
    }
}

size_t tk_network_turning_point(const tk_network *network)
{
    const tk_role_tensors *ends = network->ends.roles;
    return ends[TK_ROLE_LONG_ROPE_FACTORS].weight || ends[TK_ROLE_SHORT_ROPE_FACTORS].weight
               ? network->model.rope.context
               : SIZE_MAX;
}

bool tk_refuse_not_finite(const tk_network *network, tk_report *report)
{
    const char *file = network->model.header->shell_path;
    tk_error(report, "run.not_finite", tk_nowhere(),
             "%s computes NaN or infinity, so some weight or key is ruined. Find out which, or get "
             "another copy of the file.",
             file);
    tk_offer(report, file, TK_DO_VERIFY, NULL, NULL);
    return false;
}
