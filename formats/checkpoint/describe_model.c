/* From a header's hyperparameters to config.json. */
#include "formats/checkpoint/describe.h"

#include "core/bytes.h"
#include "formats/checkpoint/settings.h"
#include "gguf/names.h"
#include "model/names.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

bool tk_refuse_to_describe(const tk_header *header, const char *key, tk_report *report)
{
    return TK_FAIL(report, "export.inexpressible", tk_at_key(key),
                   "A checkpoint has no way to say what %s does in %s, and would compute something "
                   "else. Export the tensors alone, to a .safetensors file.",
                   key, header->shell_path);
}

json_t *tk_json_made(json_t *tree, bool is_whole, tk_report *report)
{
    if (tree && is_whole)
        return tree;
    json_decref(tree);
    tk_out_of_memory(report);
    return NULL;
}

/* With the digits that it was typed with, and not those of its nearest f32. */
static json_t *real(double number)
{
    float narrow = (float)number;
    tk_value value = {TK_VALUE_F32, .data = (const char *)&narrow, .size = sizeof narrow};
    return json_real(strtod(tk_number_label(&value).text, NULL));
}

static json_t *count(uint64_t number)
{
    return json_integer((json_int_t)number);
}

static bool gives(const tk_rope_bands *bands, const tk_rope *rope, const float *divisors)
{
    for (uint64_t pair = 0; pair < rope->size / 2; pair++)
        if (!(fabsf(tk_rope_divisor(bands, rope->base, rope->size, pair) / divisors[pair] - 1) <
              1e-4F))
            return false;
    return true;
}

/* The file has only their result, so the settings are looked for among those in use. */
static bool find_bands(const tk_hyperparameters *m, const tk_tensor *table, tk_rope_bands *bands,
                       tk_report *report)
{
    tk_reader *reader = tk_reader_new(report);
    float *divisors = reader ? tk_alloc(table->count, sizeof *divisors, report) : NULL;
    bool ok = divisors && tk_read_floats(reader, table, 0, table->count, divisors, report),
         is_found = false;
    for (unsigned i = 0; ok && !is_found && i < 16 * 5; i++) {
        *bands = (tk_rope_bands){divisors[table->count - 1], 1, 2 << (i / 16 + 1) % 5,
                                 16 << (i + 9) % 16};
        is_found = bands->factor >= 1 && gives(bands, &m->rope, divisors);
    }
    free(divisors);
    tk_reader_free(reader);
    return ok && (is_found || tk_refuse_to_describe(m->header, table->name, report));
}

static json_t *describe_scaling(const tk_rope *rope, const tk_rope_bands *bands)
{
    const char *original = "original_max_position_embeddings";
    if (bands->factor > 0)
        return json_pack("{sssosfsfsI}", "rope_type", TK_BANDED_ROPE, "factor", real(bands->factor),
                         "low_freq_factor", bands->low, "high_freq_factor", bands->high, original,
                         (json_int_t)bands->context);
    if (rope->scaling != TK_SCALING_YARN)
        return rope->factor == 1
                   ? json_null()
                   : json_pack("{ssso}", "rope_type", "linear", "factor", real(rope->factor));
    json_t *yarn = json_pack("{sssoso}", "rope_type", "yarn", "factor", real(rope->factor),
                             original, count(rope->context));
    /* transformers reads the first, and MLX the second. */
    double step = 0.1 * log(fmax(rope->factor, 1)), gain = rope->attn_factor * (1 + step);
    if (rope->attn_factor == 1 ||
        (tk_json_put(yarn, "attention_factor", real(gain)) &&
         (step == 0 || tk_json_put(yarn, "mscale", real((gain - 1) / step)))))
        return yarn;
    json_decref(yarn);
    return NULL;
}

/* Every version reads the old names, but a family with sections has never had them. */
static bool put_rope(json_t *config, const tk_hyperparameters *m, const tk_rope_bands *bands)
{
    json_t *scaling = describe_scaling(&m->rope, bands), *holder = config;
    bool has_sections = tk_parameter_is_read(m, TK_PARAMETER_ROPE_SECTIONS);
    if (has_sections)
        holder = scaling =
            json_is_null(scaling) ? json_pack("{ss}", "rope_type", "default") : scaling;
    json_int_t sections[3];
    for (size_t i = 0; i < TK_COUNT(sections); i++)
        sections[i] = (json_int_t)tk_parameter_at(m->header, TK_PARAMETER_ROPE_SECTIONS, i);
    double share = (double)m->rope.size / (double)m->key_size;
    return tk_json_put(config, has_sections ? "rope_parameters" : "rope_scaling", scaling) &&
           tk_json_put(holder, "rope_theta", real(m->rope.base)) &&
           (!tk_layer_of(m, 0).attention.may_rotate_part ||
            tk_json_put(holder, "partial_rotary_factor", json_real(share))) &&
           (!has_sections ||
            (tk_json_put(holder, "mrope_interleaved", json_true()) &&
             tk_json_put(holder, "mrope_section",
                         json_pack("[III]", sections[0], sections[1], sections[2]))));
}

static bool put_layers(json_t *config, const tk_hyperparameters *m)
{
    json_t *kinds = json_array();
    bool ok = tk_json_put(config, "layer_types", kinds) &&
              tk_json_put(config, "full_attention_interval", count(m->attention_interval)) &&
              tk_json_put(config, "linear_value_head_dim", count(m->delta_head_size)) &&
              (m->mtp_layers == 0 || tk_lacks_mtp(m) ||
               tk_json_put(config, "mtp_num_hidden_layers", count(m->mtp_layers)));
    for (uint64_t layer = 0; ok && layer < tk_trunk_layers(m); layer++)
        ok = json_array_append_new(kinds,
                                   json_string(tk_layer_of(m, layer).mixer == TK_MIXER_DELTA_NET
                                                   ? "linear_attention"
                                                   : "full_attention")) == 0;
    return ok;
}

static bool put_parameters(json_t *config, const tk_model_class *class, const tk_hyperparameters *m)
{
    bool ok = tk_json_put(config, "vocab_size", count(m->vocabulary)) &&
              tk_json_put(config, "num_hidden_layers", count(tk_trunk_layers(m)));
    for (tk_parameter p = 0; ok && p < TK_PARAMETER_COUNT; p++) {
        const tk_parameter_info *info = tk_parameter_about(p);
        if (!tk_class_setting(class, info->setting))
            continue;
        double value = tk_parameter_get(m, p);
        ok = tk_json_put(config, info->setting,
                         info->form == TK_FORM_REAL ? real(value) : count((uint64_t)value));
    }
    for (const tk_setting *s = class->settings; ok && s->name; s++)
        if (s->only && strcmp(s->only, "null") != 0)
            ok = tk_json_put(config, s->name, json_loads(s->only, JSON_DECODE_ANY, NULL));
    return ok;
}

static bool put_token_ids(json_t *config, const tk_header *header)
{
    bool ok = true;
    for (size_t i = 0; ok && tk_special_tokens[i][0]; i++) {
        uint64_t id;
        bool is_set = tk_value_uint(tk_header_get(header, tk_special_tokens[i][1]), &id);
        ok = tk_json_put(config, tk_label_format("%s_id", tk_special_tokens[i][0]).text,
                         is_set ? count(id) : json_null());
    }
    return ok;
}

static bool put_features(json_t *config, const tk_hyperparameters *m)
{
    return tk_json_put(
               config, "hidden_act",
               json_string(tk_layer_of(m, 0).ffn.activation == TK_SILU ? "silu" : "relu2")) &&
           tk_json_put(config, "tie_word_embeddings",
                       json_boolean(!tk_header_tensor(m->header, TK_OUTPUT_HEAD))) &&
           tk_json_put(config, "attention_bias",
                       json_boolean(tk_layer_has(m, 0, "attn_output.bias"))) &&
           (!tk_layer_has(m, 0, "ffn_up.bias") || tk_json_put(config, "mlp_bias", json_true()));
}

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

json_t *tk_describe_model(const tk_hyperparameters *m, const tk_tensor *divisors, tk_report *report)
{
    const tk_model_class *class = tk_class_of(m, NULL);
    tk_rope_bands bands = {0};
    if (!check_keys(m, divisors != NULL, report) ||
        (divisors && !find_bands(m, divisors, &bands, report)))
        return NULL;
    json_t *config =
        json_pack("{s[s]ss}", "architectures", tk_label_format("%sForCausalLM", class->stem).text,
                  "model_type", class->model_type);
    return tk_json_made(config,
                        put_parameters(config, class, m) && put_token_ids(config, m->header) &&
                            put_features(config, m) && put_rope(config, m, &bands) &&
                            (!tk_is_hybrid(m) || put_layers(config, m)),
                        report);
}
