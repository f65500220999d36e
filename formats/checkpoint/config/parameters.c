/* From the settings of config.json to a header's hyperparameters. */
#include "formats/checkpoint/config/settings.h"

#include "core/bytes.h"

#include <inttypes.h>
#include <math.h>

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
static bool set_parameter(tk_checkpoint *c, tk_parameter parameter, const char *name, double value)
{
    if (tk_parameter_about(parameter)->form == TK_FORM_REAL)
        return tk_real_setting(c, c->config, name, &value) && tk_set_real(c, parameter, value);
    uint64_t size = (uint64_t)value;
    bool is_length = parameter == TK_PARAMETER_CONTEXT || parameter == TK_PARAMETER_WINDOW;
    return tk_size_setting(c, c->config, name, &size) &&
           require(c, size <= MAX_SIZE || is_length, name, "at most 2^20") &&
           tk_set_size(c, parameter, size);
}

/* Whether null means that the model has none. For other parameters it means the default. */
static bool is_optional(tk_parameter parameter)
{
    return parameter == TK_PARAMETER_WINDOW || parameter == TK_PARAMETER_ATTENTION_CAP ||
           parameter == TK_PARAMETER_LOGIT_CAP;
}

/* Whether the parameter gets no key: an optional one that is null, or a dense FFN's size of 0 in a
 * model with experts. */
static bool is_left_out(const tk_hyperparameters *m, tk_parameter parameter, const json_t *value)
{
    if (is_optional(parameter))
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
        if (setting && !value && is_optional(p) &&
            (m.architecture->fallbacks[p] != 0 || tk_parameter_is_needed(&m, p)))
            return tk_refuse_setting(c, setting->name, json_null());
        if (setting && (value != NULL) == are_given && !is_left_out(&m, p, value) &&
            !set_parameter(c, p, setting->name, are_given ? 0 : tk_parameter_get(&m, p)))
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
    *mtp += *mtp == 0 && tk_checkpoint_has_mtp_folder(c);
    return tk_size_setting(c, c->config, "num_hidden_layers", layers) &&
           require(c, *layers + *mtp <= TK_MAX_LAYERS, "num_hidden_layers", "at most 512") &&
           tk_set_size(c, TK_PARAMETER_LAYERS, *layers + *mtp) &&
           (*mtp == 0 || tk_set_size(c, TK_PARAMETER_MTP_LAYERS, *mtp));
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

/* With block_auto_adjust_ff_dim, the config has the size of a feed-forward without a gate. */
static bool adjust_ffn(tk_checkpoint *c, const tk_hyperparameters *m)
{
    const char *name = "block_auto_adjust_ff_dim", *factor_name = "block_ffn_dim_multiplier";
    if (!tk_class_setting(c->class, name) || !json_is_true(tk_json_get(c->config, name)))
        return true;
    uint64_t size = 2 * m->ffn_size / 3, step = 1;
    double factor = 1;
    if (tk_json_get(c->config, factor_name) &&
        !(tk_real_setting(c, c->config, factor_name, &factor) &&
          tk_size_setting(c, c->config, "block_multiple_of", &step)))
        return false;
    size = tk_round_up((uint64_t)fmin(factor * (double)size, 2 * MAX_SIZE), step);
    return require(c, size > 0 && size <= MAX_SIZE, "intermediate_size",
                   "such that the adjusted size is from 1 to 2^20") &&
           tk_set_size(c, TK_PARAMETER_FFN_SIZE, size);
}

/* No key has the scale of these scores. Where runtimes assume another, the queries make up for it.
 */
static bool set_query_factor(tk_checkpoint *c, const tk_hyperparameters *m)
{
    double scalar = 0;
    if (!tk_class_setting(c->class, TK_QUERY_SCALAR))
        return true;
    if (!tk_real_setting(c, c->config, TK_QUERY_SCALAR, &scalar))
        return false;
    double factor = 1 / sqrt(scalar) / tk_layer_of(m, 0).attention.scale;
    if ((float)factor == 1)
        return true;
    tk_note(c->report, "checkpoint.rescaled", tk_at_key(TK_QUERY_SCALAR),
            "No key has " TK_QUERY_SCALAR
            ", and llama.cpp assumes another than %g. The queries were multiplied by %g, "
            "which gives the same scores.",
            scalar, factor);
    return tk_set_real(c, TK_PARAMETER_QUERY_FACTOR, factor);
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
              (!tk_is_hybrid(&m) || set_delta_net(c, &m)) && adjust_ffn(c, &m) &&
              set_query_factor(c, &m) && tk_checkpoint_set_layers(c, &m) &&
              tk_checkpoint_set_rope(c, &m);
    c->model = tk_hyperparameters_read(c->header);
    c->model.vocabulary = vocabulary;

    return ok &&
           require(c, tk_first_attention(&c->model).mixer == TK_MIXER_ATTENTION || tk_is_hybrid(&m),
                   "layer_types", "such that some layer attends") &&
           require(c, tk_has_counterparts(&c->model), "head_dim", "even");
}
