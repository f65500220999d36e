#include "model/layer.h"

#include "core/bytes.h"
#include "model/family.h"
#include "model/names.h"

bool tk_layer_has(const tk_hyperparameters *model, uint64_t index, const char *name)
{
    return tk_header_tensor(model->header, tk_name_for_layer(index, name).text) != NULL;
}

tk_layer tk_layer_of(const tk_hyperparameters *m, uint64_t index)
{
    if (index == TK_NO_LAYER)
        return (tk_layer){index,
                          .ends = m->is_known ? m->architecture->ends : (tk_ends){.head = true}};
    tk_layer layer = {
        .index = index,
        .is_mtp = index >= tk_trunk_layers(m),
        .mixer = TK_MIXER_ATTENTION,
        .attention = {m->heads, m->kv_heads, m->key_size, m->value_size, .rope = m->rope,
                      .is_fused = tk_layer_has(m, index, "attn_qkv.weight")},
        .delta_net = {m->delta_key_heads, m->delta_value_heads, m->delta_head_size,
                      m->delta_conv_kernel},
        .ffn = {TK_FFN_DENSE, .size_key = TK_PARAMETER_FFN_SIZE, .experts = m->experts,
                .experts_used = m->experts_used, .shared_size = m->shared_ffn_size},
    };
    if (m->is_known) {
        layer.ffn.activation = m->architecture->activation;
        m->architecture->describe_layer(m, &layer);
    }
    layer.ffn.size = layer.ffn.size_key == TK_PARAMETER_FFN_SIZE ? m->ffn_size : m->expert_ffn_size;
    return layer;
}

bool tk_parameter_is_needed(const tk_hyperparameters *model, tk_parameter parameter)
{
    tk_key_use use = tk_parameter_use(model, parameter);
    tk_key_use by_ffn = tk_layer_of(model, 0).ffn.kind == TK_FFN_DENSE ? TK_KEY_NEEDED_BY_DENSE
                                                                       : TK_KEY_NEEDED_BY_EXPERTS;
    return use == TK_KEY_NEEDED_BY_ANY ||
           (model->is_known && (use == TK_KEY_NEEDED || use == by_ffn));
}

/* Older builds read only the interval. */
bool tk_has_irregular_mixers(const tk_hyperparameters *model)
{
    tk_hyperparameters old = tk_hyperparameters_read_as(model->header, TK_BUILD_B9222);
    for (uint64_t index = 0; index < tk_min(tk_trunk_layers(model), TK_MAX_LAYERS); index++)
        if (tk_layer_of(model, index).mixer != tk_layer_of(&old, index).mixer)
            return true;
    return false;
}

bool tk_name_is_mtp(const tk_hyperparameters *model, const char *name)
{
    uint64_t layer, trunk = tk_trunk_layers(model);
    return trunk < model->layers && tk_name_in_layer(name, &layer) && layer >= trunk;
}

bool tk_lacks_mtp(const tk_hyperparameters *model)
{
    uint64_t trunk = tk_trunk_layers(model);
    return trunk < model->layers && !tk_layer_has(model, trunk, "attn_norm.weight") &&
           !tk_layer_has(model, trunk, "nextn.eh_proj.weight");
}

bool tk_is_mtp_alone(const tk_hyperparameters *model)
{
    return tk_trunk_layers(model) < model->layers && !tk_lacks_mtp(model) &&
           !tk_layer_has(model, 0, "attn_norm.weight");
}

uint64_t tk_cache_size(const tk_hyperparameters *m, uint64_t context)
{
    enum { CONTEXT_STEP = 256 };
    uint64_t size = 0;
    for (uint64_t index = 0; m->is_known && index < tk_min(tk_trunk_layers(m), TK_MAX_LAYERS);
         index++) {
        tk_layer layer = tk_layer_of(m, index);
        const tk_attention *a = &layer.attention;
        if (layer.mixer == TK_MIXER_DELTA_NET)
            size += sizeof(float) * tk_delta_net_state_size(&layer.delta_net);
        else
            size += sizeof(uint16_t) * tk_round_up(context, CONTEXT_STEP) * a->kv_heads *
                    (a->key_size + a->value_size);
    }
    return size;
}
