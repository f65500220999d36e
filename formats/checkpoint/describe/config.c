/* From a header's hyperparameters to config.json. */
#include "formats/checkpoint/describe/describe.h"

#include "core/bytes.h"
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

static void put_hybrid_layers(json_t **config, const tk_hyperparameters *m)
{
    json_t *kinds = json_array();
    for (uint64_t layer = 0; layer < tk_trunk_layers(m); layer++) {
        bool is_delta = tk_layer_of(m, layer).mixer == TK_MIXER_DELTA_NET;
        tk_json_push(&kinds, json_string(is_delta ? "linear_attention" : "full_attention"));
    }
    tk_json_put(config, "layer_types", kinds);
    tk_json_put(config, "full_attention_interval", tk_json_uint(m->attention_interval));
    tk_json_put(config, "linear_value_head_dim", tk_json_uint(m->delta_head_size));
    if (m->mtp_layers > 0 && !tk_lacks_mtp(m))
        tk_json_put(config, "mtp_num_hidden_layers", tk_json_uint(m->mtp_layers));
}

static void put_parameters(json_t **config, const tk_model_class *class,
                           const tk_hyperparameters *m)
{
    tk_json_put(config, "vocab_size", tk_json_uint(m->vocabulary));
    tk_json_put(config, "num_hidden_layers", tk_json_uint(tk_trunk_layers(m)));
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++) {
        const tk_parameter_info *info = tk_parameter_about(p);
        if (!tk_class_setting(class, info->setting))
            continue;
        double value = tk_parameter_get(m, p);
        tk_json_put(config, info->setting,
                    info->form == TK_FORM_REAL ? tk_json_f32(value)
                                               : tk_json_uint((uint64_t)value));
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

static void put_features(json_t **config, const tk_hyperparameters *m)
{
    bool is_silu = tk_layer_of(m, 0).ffn.activation == TK_SILU;
    bool is_tied = !tk_header_tensor(m->header, TK_OUTPUT_HEAD);
    tk_json_put(config, "hidden_act", json_string(is_silu ? "silu" : "relu2"));
    tk_json_put(config, "tie_word_embeddings", json_boolean(is_tied));
    tk_json_put(config, "attention_bias", json_boolean(tk_layer_has(m, 0, "attn_output.bias")));
    if (tk_layer_has(m, 0, "ffn_up.bias"))
        tk_json_put(config, "mlp_bias", json_true());
}

/* Refuses the first key whose value config.json cannot express. */
static bool check_keys(const tk_hyperparameters *m, bool has_divisors, tk_report *report)
{
    const tk_rope *rope = &m->rope;
    const struct {
        bool holds;
        tk_parameter parameter;
    } rules[] = {
        {m->is_causal, TK_PARAMETER_CAUSAL},
        {m->pooling == 0, TK_PARAMETER_POOLING},
        {rope->scaling == TK_SCALING_LINEAR || rope->scaling == TK_SCALING_YARN,
         TK_PARAMETER_ROPE_SCALING},
        {rope->factor > 0 && isfinite(rope->factor) && (!has_divisors || rope->factor == 1),
         TK_PARAMETER_ROPE_FACTOR},
        {rope->attn_factor == 1 ||
             (rope->scaling == TK_SCALING_YARN && isfinite(rope->attn_factor)),
         TK_PARAMETER_ROPE_ATTN_FACTOR},
        {isfinite(rope->base), TK_PARAMETER_ROPE_BASE},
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

bool tk_describe_model(const tk_hyperparameters *m, const tk_tensor *divisors, json_t **config,
                       tk_report *report)
{
    const tk_model_class *class = tk_class_of(m, NULL);
    assert(class);
    *config =
        json_pack("{s[s]ss}", "architectures", tk_label_format("%sForCausalLM", class->stem).text,
                  "model_type", class->model_type);
    if (!check_keys(m, divisors != NULL, report))
        return false;
    put_parameters(config, class, m);
    put_token_ids(config, m->header);
    put_features(config, m);
    if (!tk_describe_rope(m, divisors, config, report))
        return false;
    if (tk_is_hybrid(m))
        put_hybrid_layers(config, m);
    return true;
}
