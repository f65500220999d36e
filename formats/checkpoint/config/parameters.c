/* From the settings of config.json to a header's hyperparameters. */
#include "formats/checkpoint/config/settings.h"

#include <inttypes.h>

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

/* `value` is the default, and is used if the config has none. */
static bool set_parameter(tk_checkpoint *c, tk_parameter parameter, double value)
{
    const tk_parameter_info *info = tk_parameter_about(parameter);
    if (info->form == TK_FORM_REAL)
        return tk_real_setting(c, c->config, info->setting, &value) &&
               tk_set_real(c, parameter, value);
    uint64_t size = (uint64_t)value;
    bool is_length = parameter == TK_PARAMETER_CONTEXT || parameter == TK_PARAMETER_WINDOW;
    return tk_size_setting(c, c->config, info->setting, &size) &&
           require(c, size <= MAX_SIZE || is_length, info->setting, "at most 2^20") &&
           tk_set_size(c, parameter, size);
}

/* Whether the parameter gets no key: a window that is null, or a dense FFN's size of 0 in a model
 * with experts. */
static bool is_left_out(const tk_hyperparameters *m, tk_parameter parameter, const json_t *value)
{
    if (parameter == TK_PARAMETER_WINDOW)
        return !value;
    return parameter == TK_PARAMETER_FFN_SIZE && tk_layer_of(m, 0).ffn.size_key != parameter &&
           json_number_value(value) == 0;
}

/* Sets either the parameters that the config gives, or those that it leaves null. Call it for the
 * given ones first, since the defaults of the others follow from them. */
static bool set_from_settings(tk_checkpoint *c, bool are_given)
{
    tk_hyperparameters m = tk_hyperparameters_read(c->header);
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++) {
        const tk_setting *setting = tk_class_setting(c->class, tk_parameter_about(p)->setting);
        const json_t *value = setting ? tk_json_get(c->config, setting->name) : NULL;
        if (setting && (value != NULL) == are_given && !is_left_out(&m, p, value) &&
            !set_parameter(c, p, are_given ? 0 : tk_parameter_get(&m, p)))
            return false;
    }
    return true;
}

/* The config may count MTP layers that the weights lack, or the other way round. */
static bool set_layers(tk_checkpoint *c, uint64_t *layers, uint64_t *mtp)
{
    tk_hyperparameters m = tk_hyperparameters_read(c->header);
    while (tk_is_hybrid(&m) && *mtp < TK_MAX_LAYERS &&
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
           (value_size == m->delta_head_size ||
            tk_refuse_setting(c, "linear_value_head_dim",
                              tk_json_get(c->config, "linear_value_head_dim"))) &&
           require(c, m->delta_value_heads % m->delta_key_heads == 0, "linear_num_key_heads",
                   "a divisor of linear_num_value_heads") &&
           tk_set_size(c, TK_PARAMETER_DELTA_WIDTH, m->delta_value_heads * m->delta_head_size);
}

bool tk_checkpoint_set_parameters(tk_checkpoint *c)
{
    uint64_t layers = 0, mtp = 0, vocabulary = 0;
    if (!set_layers(c, &layers, &mtp) || !set_from_settings(c, true) ||
        !set_from_settings(c, false))
        return false;
    const tk_hyperparameters m = tk_hyperparameters_read(c->header);
    if (tk_layer_of(&m, 0).attention.heads_fill_width && m.heads * m.key_size != m.width)
        return tk_refuse_setting(c, "head_dim", tk_json_get(c->config, "head_dim"));
    bool ok = tk_set_size(c, TK_PARAMETER_VALUE_SIZE, m.key_size) &&
              tk_size_setting(c, c->config, "vocab_size", &vocabulary) &&
              require(c, vocabulary <= TK_MAX_VOCABULARY, "vocab_size", "at most 2^21") &&
              (!tk_parameter_is_read(&m, TK_PARAMETER_VOCABULARY) ||
               tk_set_size(c, TK_PARAMETER_VOCABULARY, vocabulary)) &&
              (!tk_is_hybrid(&m) || set_delta_net(c, &m)) &&
              set_layer_kinds(c, tk_is_hybrid(&m), layers, mtp) && tk_checkpoint_set_rope(c, &m);
    c->model = tk_hyperparameters_read(c->header);
    c->model.vocabulary = vocabulary;

    return ok && require(c, tk_has_counterparts(&c->model), "head_dim", "even");
}
