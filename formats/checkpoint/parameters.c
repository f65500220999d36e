/* From the settings of config.json to a header's hyperparameters. */
#include "formats/checkpoint/settings.h"

#include <inttypes.h>
#include <string.h>

#define FIELD(name) offsetof(tk_hyperparameters, name)

/* clang-format off */
const tk_setting tk_settings[] = {
    {"max_position_embeddings",         TK_PARAMETER_CONTEXT,           TK_ALWAYS,        FIELD(context)},
    {"hidden_size",                     TK_PARAMETER_WIDTH,             TK_ALWAYS,        FIELD(width)},
    {"intermediate_size",               TK_PARAMETER_FEED,              TK_ALWAYS,        FIELD(feed)},
    {"num_attention_heads",             TK_PARAMETER_HEADS,             TK_ALWAYS,        FIELD(heads)},
    {"num_key_value_heads",             TK_PARAMETER_KV_HEADS,          TK_ALWAYS,        FIELD(kv_heads)},
    {"head_dim",                        TK_PARAMETER_KEY_SIZE,          TK_ALWAYS,        FIELD(key_size)},
    {"num_experts",                     TK_PARAMETER_EXPERTS,           TK_EXPERT_LENGTH, FIELD(experts)},
    {"num_experts_per_tok",             TK_PARAMETER_EXPERTS_USED,      TK_EXPERT_LENGTH, FIELD(experts_used)},
    {"moe_intermediate_size",           TK_PARAMETER_EXPERT_FEED,       TK_EXPERT_LENGTH, FIELD(expert_feed)},
    {"shared_expert_intermediate_size", TK_PARAMETER_SHARED_FEED,       TK_SHARED_EXPERT, FIELD(shared_feed)},
    {"linear_conv_kernel_dim",          TK_PARAMETER_DELTA_TAPS,        TK_HYBRID,        FIELD(delta_taps)},
    {"linear_key_head_dim",             TK_PARAMETER_DELTA_SIZE,        TK_HYBRID,        FIELD(delta_size)},
    {"linear_num_key_heads",            TK_PARAMETER_DELTA_KEY_HEADS,   TK_HYBRID,        FIELD(delta_key_heads)},
    {"linear_num_value_heads",          TK_PARAMETER_DELTA_VALUE_HEADS, TK_HYBRID,        FIELD(delta_value_heads)},
    {0},
};
/* clang-format on */

enum { MAX_SIZE = 1 << 20 }; /* of all but the context, so that no product of three overflows */

bool tk_set_size(tk_checkpoint *c, tk_parameter parameter, uint64_t size)
{
    return tk_header_set_number(c->header, tk_parameter_key(c->header, parameter).text,
                                TK_VALUE_U32, size, c->report);
}

bool tk_set_real(tk_checkpoint *c, tk_parameter parameter, double number)
{
    return tk_header_set_real(c->header, tk_parameter_key(c->header, parameter).text, number,
                              c->report);
}

static bool require(const tk_checkpoint *c, bool holds, const char *name, const char *demand)
{
    return holds || tk_bad_setting(c, name, tk_json_get(c->config, name), demand);
}

/* What the config leaves out, or sets to null, may follow from the sizes before it. */
static bool set_sizes(tk_checkpoint *c)
{
    for (const tk_setting *s = tk_settings; s->name; s++) {
        tk_hyperparameters so_far = tk_hyperparameters_read(c->header);
        bool is_idle = s->parameter == TK_PARAMETER_FEED && (so_far.traits & TK_EXPERT_LENGTH) &&
                       json_number_value(tk_json_get(c->config, s->name)) == 0;
        if (is_idle || !tk_has_traits(so_far.traits, s->traits))
            continue;
        uint64_t size;
        memcpy(&size, (const char *)&so_far + s->field, sizeof size);
        if (!tk_size_setting(c, c->config, s->name, &size) ||
            !require(c, size <= MAX_SIZE || s->parameter == TK_PARAMETER_CONTEXT, s->name,
                     "at most 2^20") ||
            !tk_set_size(c, s->parameter, size))
            return false;
    }
    return true;
}

/* The config may count MTP layers that the weights lack, or the other way round. */
static bool set_layers(tk_checkpoint *c, uint64_t *layers, uint64_t *mtp)
{
    while ((tk_architecture_of(c->header)->traits & TK_HYBRID) && *mtp < TK_MAX_LAYERS &&
           tk_checkpoint_find(c, tk_label_format("mtp.layers.%" PRIu64, *mtp).text,
                              ".input_layernorm.weight"))
        ++*mtp;
    return tk_size_setting(c, c->config, "num_hidden_layers", layers) &&
           require(c, *layers + *mtp <= TK_MAX_LAYERS, "num_hidden_layers", "at most 512") &&
           tk_set_size(c, TK_PARAMETER_LAYERS, *layers + *mtp) &&
           (*mtp == 0 || tk_set_size(c, TK_PARAMETER_MTP_LAYERS, *mtp));
}

/* Older runtimes read only the interval, so the list is written only where that will not do. */
static bool set_layer_kinds(tk_checkpoint *c, bool is_hybrid, uint64_t layers, uint64_t mtp)
{
    const json_t *kinds = tk_json_get(c->config, "layer_types");
    uint64_t interval = kinds ? layers + 1 : 0;
    char is_delta[TK_MAX_LAYERS] = {0};
    if (kinds && !require(c, json_array_size(kinds) == layers, "layer_types",
                          "a list with an item for each layer"))
        return false;
    bool is_regular = true;
    for (uint64_t i = 0; kinds && i < layers; i++) {
        const json_t *kind = json_array_get(kinds, i);
        is_delta[i] = (char)(is_hybrid && tk_json_is_text(kind, "linear_attention"));
        if (!is_delta[i] && !tk_json_is_text(kind, "full_attention"))
            return tk_refuse_setting(c, "layer_types", kind);
        interval = !is_delta[i] && i < interval ? i + 1 : interval;
        is_regular &= is_delta[i] == (interval == 0 || (i + 1) % interval != 0);
    }
    tk_value list = {TK_VALUE_ARRAY, TK_VALUE_BOOL, layers + mtp, is_delta, layers + mtp};
    return !is_hybrid ||
           ((kinds || tk_size_setting(c, c->config, "full_attention_interval", &interval)) &&
            tk_set_size(c, TK_PARAMETER_ATTENTION_INTERVAL, interval) &&
            (is_regular ||
             tk_header_set(c->header, tk_parameter_key(c->header, TK_PARAMETER_DELTA_LAYERS).text,
                           &list, c->report)));
}

static bool set_delta_net(tk_checkpoint *c, const tk_hyperparameters *m)
{
    uint64_t value_size = 0;
    return tk_size_setting(c, c->config, "linear_value_head_dim", &value_size) &&
           (value_size == m->delta_size ||
            tk_refuse_setting(c, "linear_value_head_dim",
                              tk_json_get(c->config, "linear_value_head_dim"))) &&
           require(c, m->delta_value_heads % m->delta_key_heads == 0, "linear_num_key_heads",
                   "a divisor of linear_num_value_heads") &&
           tk_set_size(c, TK_PARAMETER_DELTA_WIDTH, m->delta_value_heads * m->delta_size);
}

bool tk_checkpoint_set_parameters(tk_checkpoint *c)
{
    uint64_t layers = 0, mtp = 0, vocabulary = 0;
    double epsilon = 1e-6;
    if (!set_layers(c, &layers, &mtp) || !set_sizes(c))
        return false;
    const tk_hyperparameters m = tk_hyperparameters_read(c->header);
    bool is_hybrid = m.traits & TK_HYBRID;
    if ((m.traits & TK_HEADS_FILL_WIDTH) && m.heads * m.key_size != m.width)
        return tk_refuse_setting(c, "head_dim", tk_json_get(c->config, "head_dim"));
    bool ok = tk_set_size(c, TK_PARAMETER_VALUE_SIZE, m.key_size) &&
              tk_real_setting(c, c->config, "rms_norm_eps", &epsilon) &&
              tk_set_real(c, TK_PARAMETER_EPSILON, epsilon) &&
              tk_size_setting(c, c->config, "vocab_size", &vocabulary) &&
              require(c, vocabulary <= TK_MAX_VOCABULARY, "vocab_size", "at most 2^21") &&
              (!(m.traits & TK_SIZED_BY_VOCABULARY) ||
               tk_set_size(c, TK_PARAMETER_VOCABULARY, vocabulary)) &&
              (!is_hybrid || set_delta_net(c, &m)) && set_layer_kinds(c, is_hybrid, layers, mtp) &&
              tk_checkpoint_set_rope(c, m.key_size);
    c->model = tk_hyperparameters_read(c->header);
    c->model.vocabulary = vocabulary;
    return ok && require(c, tk_has_counterparts(&c->model), "head_dim", "even");
}
