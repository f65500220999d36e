/* From a header's hyperparameters to config.json. */
#include "formats/checkpoint/describe/describe.h"

#include "core/bytes.h"
#include "formats/checkpoint/config/settings.h"
#include "gguf/names.h"
#include "model/names.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

bool tk_refuse_to_describe(const tk_header *header, const char *key, tk_report *report)
{
    return TK_FAIL(report, "export.inexpressible", tk_at_key(key),
                   "A checkpoint has no way to say what %s does in %s, and would compute something "
                   "else. Export the tensors alone, to a .safetensors file.",
                   key, header->shell_path);
}

json_t *tk_json_f32(double number)
{
    float narrow = (float)number;
    tk_value value = {TK_VALUE_F32, .data = (const char *)&narrow, .size = sizeof narrow};
    return json_real(strtod(tk_number_label(&value).text, NULL));
}

static void put_hybrid(json_t **config, const tk_hyperparameters *m)
{
    tk_json_put(config, "full_attention_interval", tk_json_uint(m->attention_interval));
    tk_json_put(config, "linear_value_head_dim", tk_json_uint(m->delta_head_size));
    if (m->mtp_layers > 0 && !tk_lacks_mtp(m))
        tk_json_put(config, "mtp_num_hidden_layers", tk_json_uint(m->mtp_layers));
}

/* The value of a parameter's setting. Null is a window or a cap that the model lacks. */
static json_t *describe_parameter(const tk_hyperparameters *m, tk_parameter p)
{
    double value = p == TK_PARAMETER_KV_HEADS ? (double)tk_first_attention(m).attention.kv_heads
                                              : tk_parameter_get(m, p);
    if (p == TK_PARAMETER_WINDOW && value == 0)
        return tk_parameter_is_read(m, TK_PARAMETER_WINDOW_PATTERN) ? tk_json_uint(m->context)
                                                                    : json_null();
    if (tk_parameter_about(p)->form != TK_FORM_REAL)
        return tk_json_uint((uint64_t)value);
    return value == 0 && p != TK_PARAMETER_EPSILON ? json_null() : tk_json_f32(value);
}

static void put_parameters(json_t **config, const tk_model_class *class,
                           const tk_hyperparameters *m)
{
    tk_json_put(config, "vocab_size", tk_json_uint(m->vocabulary));
    tk_json_put(config, "num_hidden_layers", tk_json_uint(tk_trunk_layers(m)));
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++) {
        const tk_setting *setting = tk_class_setting(class, tk_parameter_about(p)->setting);
        if (setting)
            tk_json_put(config, setting->name, describe_parameter(m, p));
    }
    if (tk_class_setting(class, TK_QUERY_SCALAR))
        tk_json_put(config, TK_QUERY_SCALAR,
                    tk_json_uint((uint64_t)round(pow(tk_layer_of(m, 0).attention.scale, -2))));
    if (tk_class_setting(class, "block_auto_adjust_ff_dim")) {
        tk_json_put(config, "block_auto_adjust_ff_dim", json_false());
        tk_json_put(config, "block_ff_dim", tk_json_uint(m->ffn_size));
        tk_json_put(config, "block_dim", tk_json_uint(m->width));
        tk_json_put(config, "block_multiple_of", json_integer(1));
        tk_json_put(config, "block_ffn_dim_multiplier", json_real(1));
    }
    for (const tk_setting *s = class->settings; s->name; s++)
        if (s->only && strcmp(s->only, "null") != 0)
            tk_json_put(config, s->name, json_loads(s->only, JSON_DECODE_ANY, NULL));
}

static void put_token_ids(json_t **config, const tk_header *header)
{
    for (const tk_special_token *s = tk_special_tokens; s->name; s++) {
        uint64_t id;
        bool is_set = tk_value_uint(tk_header_get(header, s->key), &id);
        tk_json_put(config, s->id_name, is_set ? tk_json_uint(id) : json_null());
    }
}

static void put_features(json_t **config, const tk_model_class *class, const tk_hyperparameters *m)
{
    static const char *const activations[TK_ACTIVATIONS] = {"silu", "relu2", "gelu_pytorch_tanh",
                                                            "silu"};
    bool is_tied = !tk_header_tensor(m->header, TK_OUTPUT_HEAD);
    tk_json_put(config, "hidden_act", json_string(activations[tk_layer_of(m, 0).ffn.activation]));
    tk_json_put(config, "tie_word_embeddings", json_boolean(is_tied));
    tk_json_put(config, "attention_bias", json_boolean(tk_layer_has(m, 0, "attn_output.bias")));
    if (tk_class_setting(class, "mlp_bias"))
        tk_json_put(config, "mlp_bias", json_boolean(tk_layer_has(m, 0, "ffn_up.bias")));
}

/* Refuses the first key whose value config.json cannot express. */
static bool check_keys(const tk_hyperparameters *m, const tk_model_class *class,
                       const tk_rope_tensors *tensors, tk_report *report)
{
    const tk_rope *rope = &m->rope;
    bool is_long = tk_has_long_rope(tensors), has_divisors = tensors->divisors || is_long;
    bool lacks_yarn = tk_layer_of(m, TK_NO_LAYER).ends.long_rope;
    const struct {
        bool holds;
        tk_parameter parameter;
    } rules[] = {
        {m->is_causal, TK_PARAMETER_CAUSAL},
        {m->pooling == 0, TK_PARAMETER_POOLING},
        {rope->scaling != TK_SCALING_OTHER && (rope->scaling != TK_SCALING_YARN || !lacks_yarn),
         TK_PARAMETER_ROPE_SCALING},
        {rope->factor > 0 && isfinite(rope->factor) && (!has_divisors || rope->factor == 1),
         TK_PARAMETER_ROPE_FACTOR},
        {rope->attn_factor == 1 ||
             ((rope->scaling == TK_SCALING_YARN || is_long) && isfinite(rope->attn_factor) &&
              !tk_class_setting(class, TK_WINDOW_ROPE_BASE)),
         TK_PARAMETER_ROPE_ATTN_FACTOR},
        {isfinite(rope->base), TK_PARAMETER_ROPE_BASE},
        {m->window_rope_base == rope->base || tk_class_setting(class, TK_WINDOW_ROPE_BASE),
         TK_PARAMETER_WINDOW_ROPE_BASE},
        {rope->size == m->key_size || tk_class_setting(class, "partial_rotary_factor"),
         TK_PARAMETER_ROPE_SIZE},
        {!tk_layer_of(m, 0).attention.skips_rope, TK_PARAMETER_ROPE_TUNED},
        {isfinite(m->epsilon), TK_PARAMETER_EPSILON},
        {m->mtp_layers <= tk_is_hybrid(m), TK_PARAMETER_MTP_LAYERS},
        {m->expert_groups <= 1, TK_PARAMETER_EXPERT_GROUPS},
    };
    for (size_t i = 0; i < TK_COUNT(rules); i++)
        if (!rules[i].holds)
            return tk_refuse_to_describe(
                m->header, tk_parameter_key(m->header, rules[i].parameter).text, report);
    return true;
}

bool tk_describe_model(const tk_hyperparameters *m, const tk_rope_tensors *tensors, json_t **config,
                       tk_report *report)
{
    const tk_model_class *class = tk_class_of(m, NULL);
    assert(class);
    *config =
        json_pack("{s[s]ss}", "architectures", tk_label_format("%sForCausalLM", class->stem).text,
                  "model_type", class->model_type);
    if (!check_keys(m, class, tensors, report))
        return false;
    put_parameters(config, class, m);
    put_token_ids(config, m->header);
    put_features(config, class, m);
    if (!tk_describe_rope(m, tensors, config, report))
        return false;
    tk_describe_layers(m, class, config);
    if (tk_is_hybrid(m))
        put_hybrid(config, m);
    return true;
}
