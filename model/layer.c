#include "model/layer.h"

#include "core/bytes.h"
#include "model/family.h"
#include "model/names.h"

#include <math.h>

bool tk_layer_has(const tk_hyperparameters *model, uint64_t index, const char *name)
{
    return tk_header_tensor(model->header, tk_name_for_layer(index, name).text) != NULL;
}

/* The pattern is a flag for each layer, or a number n: then every nth layer sees all tokens. */
static bool has_window(const tk_hyperparameters *m, uint64_t index)
{
    const tk_value *stored = tk_parameter_value(m->header, TK_PARAMETER_WINDOW_PATTERN);
    bool is_list = stored && stored->type == TK_VALUE_ARRAY;
    if (!tk_parameter_is_read(m, TK_PARAMETER_WINDOW_PATTERN))
        return tk_parameter_is_read(m, TK_PARAMETER_WINDOW);
    if (is_list && m->is_new_build)
        return tk_parameter_at(m->header, TK_PARAMETER_WINDOW_PATTERN, index) != 0;
    uint64_t period = is_list ? (uint64_t)m->architecture->fallbacks[TK_PARAMETER_WINDOW_PATTERN]
                              : m->window_pattern;
    return period == 0 || (index + 1) % period != 0;
}

static tk_attention plain_attention(const tk_hyperparameters *m, uint64_t index)
{
    tk_attention a = {m->heads,
                      m->kv_heads,
                      m->key_size,
                      m->value_size,
                      has_window(m, index) ? m->window : 0,
                      m->attention_scale,
                      m->attention_cap,
                      m->rope,
                      .is_fused = tk_layer_has(m, index, "attn_qkv.weight")};
    if (a.window > 0)
        a.rope.base = m->window_rope_base;
    if (a.window > 0 && !tk_architecture_can(m->architecture, TK_WINDOW_IS_IGNORED))
        tk_value_uint(tk_parameter_value(m->header, TK_PARAMETER_WINDOW_ROPE_SIZE), &a.rope.size);
    return a;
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
        .attention = plain_attention(m, index),
        .delta_net = {m->delta_key_heads, m->delta_value_heads, m->delta_head_size,
                      m->delta_conv_kernel},
        .conv_kernel = m->conv_kernel,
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

tk_layer tk_first_attention(const tk_hyperparameters *model)
{
    for (uint64_t index = 0; index < tk_min(tk_trunk_layers(model), TK_MAX_LAYERS); index++) {
        tk_layer layer = tk_layer_of(model, index);
        if (layer.mixer == TK_MIXER_ATTENTION)
            return layer;
    }
    return tk_layer_of(model, 0);
}

double tk_embedding_scale(const tk_hyperparameters *model)
{
    return tk_layer_of(model, TK_NO_LAYER).ends.scales_embedding ? sqrt((double)model->width)
                                                                 : model->embedding_scale;
}

bool tk_parameter_is_needed(const tk_hyperparameters *model, tk_parameter parameter)
{
    tk_key_use use = tk_parameter_use(model, parameter);
    tk_key_use by_ffn = tk_layer_of(model, 0).ffn.kind == TK_FFN_DENSE ? TK_KEY_NEEDED_BY_DENSE
                                                                       : TK_KEY_NEEDED_BY_EXPERTS;
    return use == TK_KEY_NEEDED_BY_ANY ||
           (model->is_known && (use == TK_KEY_NEEDED || use == by_ffn));
}

tk_parameter tk_irregular_layers(const tk_hyperparameters *model)
{
    tk_hyperparameters new = tk_hyperparameters_read(model->header),
                       old = tk_hyperparameters_read_as(model->header, TK_BUILD_B9222);
    for (uint64_t index = 0; index < tk_min(tk_trunk_layers(model), TK_MAX_LAYERS); index++) {
        tk_layer ours = tk_layer_of(&new, index), theirs = tk_layer_of(&old, index);
        if (ours.mixer != theirs.mixer)
            return TK_PARAMETER_DELTA_LAYERS;
        if (ours.attention.window != theirs.attention.window)
            return TK_PARAMETER_WINDOW_PATTERN;
    }
    return TK_PARAMETER_COUNT;
}

/* The cache of a layer with a window has room for one batch more. */
static uint64_t cached_tokens(const tk_hyperparameters *m, uint64_t window, uint64_t context)
{
    enum { CONTEXT_STEP = 256, BATCH = 512 };
    bool slides = window > 0 && !tk_architecture_can(m->architecture, TK_WINDOW_IS_IGNORED);
    return tk_round_up(slides ? tk_min(context, window + BATCH) : context, CONTEXT_STEP);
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
    uint64_t size = 0;
    for (uint64_t index = 0; m->is_known && index < tk_min(tk_trunk_layers(m), TK_MAX_LAYERS);
         index++) {
        tk_layer layer = tk_layer_of(m, index);
        const tk_attention *a = &layer.attention;
        if (layer.mixer == TK_MIXER_DELTA_NET)
            size += sizeof(float) * tk_delta_net_state_size(&layer.delta_net);
        else if (layer.mixer == TK_MIXER_SHORT_CONV)
            size += sizeof(float) * (tk_max(layer.conv_kernel, 1) - 1) * m->width;
        else
            size += sizeof(uint16_t) * cached_tokens(m, a->window, context) * a->kv_heads *
                    (a->key_size + a->value_size);
    }
    return size;
}
