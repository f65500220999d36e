/* What config.json says that the model is, and whether GGUF can express it. */
#include "formats/checkpoint/settings.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <float.h>

bool tk_bad_setting(const tk_checkpoint *c, const char *name, const json_t *value,
                    const char *demand)
{
    return TK_FAIL(
        c->report, "checkpoint.config", tk_at_key(name),
        "In the config of %s, %s is %s, and must be %s. Correct it, or download the file "
        "again.",
        c->path, name, tk_json_label(value).text, demand);
}

bool tk_refuse_setting(const tk_checkpoint *c, const char *name, const json_t *value)
{
    return TK_FAIL(c->report, "checkpoint.unsupported", tk_at_key(name),
                   "In the config of %s, %s is %s. A GGUF file of this architecture cannot say so, "
                   "and would compute something else. Run the model with transformers.",
                   c->path, name, tk_json_label(value).text);
}

bool tk_size_setting(const tk_checkpoint *c, const json_t *object, const char *name, uint64_t *size)
{
    const json_t *value = tk_json_get(object, name);
    return ((!value || tk_json_count(value, size)) && *size > 0 && *size <= INT32_MAX) ||
           tk_bad_setting(c, name, value, "a whole number from 1 to 2^31");
}

bool tk_real_setting(const tk_checkpoint *c, const json_t *object, const char *name, double *number)
{
    const json_t *value = tk_json_get(object, name);
    *number = value ? json_number_value(value) : *number;
    return (*number >= FLT_MIN && *number <= FLT_MAX) ||
           tk_bad_setting(c, name, value, "a number above 0");
}

static const tk_architecture *find_architecture(const tk_checkpoint *c, const json_t *root)
{
    const json_t *nested = tk_json_get(root, "text_config"), *own = nested ? nested : root;
    const json_t *act = tk_json_get(own, "hidden_act"),
                 *type = tk_json_get(root, "base_model_type");
    const char *name = json_string_value(json_array_get(tk_json_get(root, "architectures"), 0));
    const char *model_type = json_string_value(type ? type : tk_json_get(root, "model_type"));
    if (!name && !model_type)
        return tk_bad_setting(c, "architectures", NULL, "a list with the model's class"), NULL;
    tk_activation activation = !act || tk_json_is_text(act, "relu2") ? TK_SQUARED_RELU : TK_SILU;
    const tk_architecture *found =
        tk_architecture_for(type ? NULL : name, model_type ? model_type : "", activation);
    if (!found) {
        tk_error(c->report, "checkpoint.architecture", tk_at_key("architectures"),
                 "%s is a %.100s model, and ternkit imports only %s. Convert it with llama.cpp's "
                 "convert_hf_to_gguf.py.",
                 c->path, name ? name : model_type, tk_architecture_list(TK_IMPORTS).text);
        return NULL;
    }
    bool is_silu = tk_json_is_text(act, "silu") || tk_json_is_text(act, "swish");
    bool agrees =
        !act || (found->activation == TK_SILU ? is_silu : activation == found->activation);
    return agrees || tk_refuse_setting(c, "hidden_act", act) ? found : NULL;
}

static bool merge_settings(tk_checkpoint *c, const tk_family_names *family, json_t *root)
{
    const char *defaults = tk_arena_format(&c->scratch, c->report, "{%s}", family->defaults);
    json_t *nested = tk_json_get(root, "text_config"), *experts;
    bool is_tied = json_is_true(tk_json_get(root, "tie_word_embeddings"));
    c->config = defaults ? tk_checkpoint_keep(c, json_loads(defaults, 0, NULL)) : NULL;
    if (json_object_update(c->config, root) == 0 &&
        (!json_is_object(nested) || json_object_update(c->config, nested) == 0) &&
        (!is_tied || json_object_set(c->config, "tie_word_embeddings", json_true()) == 0) &&
        (!(experts = tk_json_get(c->config, "num_local_experts")) ||
         json_object_set(c->config, "num_experts", experts) == 0))
        return true;
    tk_out_of_memory(c->report);
    return false;
}

static bool check_features(const tk_checkpoint *c, tk_traits traits)
{
    static const struct {
        const char *name, *usual;
        tk_traits traits;
    } features[] = {
        {"norm_topk_prob", "true", TK_EXPERT_LENGTH},
        {"decoder_sparse_step", "1", TK_EXPERT_LENGTH},
        {"mlp_only_layers", "[]", TK_EXPERT_LENGTH},
        {"attn_output_gate", "true", TK_HYBRID},
        {"use_sliding_window", "false", TK_ALWAYS},
    };
    for (size_t i = 0; i < TK_COUNT(features); i++) {
        const json_t *value = tk_json_get(c->config, features[i].name);
        if (value && tk_has_traits(traits, features[i].traits) &&
            strcmp(tk_json_label(value).text, features[i].usual) != 0)
            return tk_refuse_setting(c, features[i].name, value);
    }
    return true;
}

static bool refuse_scheme(const tk_checkpoint *c, const json_t *name)
{
    return TK_FAIL(c->report, "checkpoint.quantization", tk_at_key("quantization_config"),
                   "%s is quantized as %s, and ternkit reads only floats, MLX's affine packs and "
                   "BitNet's. Get the edition in BF16 or F16.",
                   c->path, tk_json_label(name).text);
}

/* The sizes come from the arrays' shapes, so only a mode matters: the pack's, or a module's. */
static bool check_affine(const tk_checkpoint *c, json_t *settings)
{
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value)
    {
        const json_t *mode = strcmp(name, "mode") == 0 ? value : tk_json_get(value, "mode");
        if (mode && !tk_json_is_text(mode, "affine"))
            return refuse_scheme(c, mode);
    }
    return true;
}

static bool read_bitnet_scheme(tk_checkpoint *c, const json_t *settings)
{
    const json_t *kind = tk_json_get(settings, "linear_class"),
                 *mode = tk_json_get(settings, "quantization_mode");
    bool multiplies = tk_json_is_text(kind, "autobitlinear"),
         is_online = tk_json_is_text(mode, "online");
    if (kind && !multiplies && !tk_json_is_text(kind, "bitlinear"))
        return refuse_scheme(c, kind);
    if (mode && !is_online && !tk_json_is_text(mode, "offline"))
        return refuse_scheme(c, mode);
    c->scheme = !multiplies ? TK_BITNET_DIVIDING
                : is_online ? TK_BITNET_MASTERS
                            : TK_BITNET_MULTIPLYING;
    return !json_is_true(tk_json_get(settings, "use_rms_norm")) ||
           tk_refuse_setting(c, "use_rms_norm", json_true());
}

static bool read_scheme(tk_checkpoint *c, tk_traits traits)
{
    json_t *mlx = tk_json_get(c->config, "quantization"),
           *settings = tk_json_get(c->config, "quantization_config");
    const json_t *method = tk_json_get(settings, "quant_method");
    if (tk_json_is_text(method, "bitnet"))
        return read_bitnet_scheme(c, settings);
    if (method || (settings && !mlx))
        return refuse_scheme(c, method ? method : settings);
    /* The first BitNet models came with code of their own, which this setting steers. */
    bool rounds = (traits & TK_SUB_NORMS) && tk_json_get(c->config, "weight_bits");
    c->scheme = mlx ? TK_AFFINE : rounds ? TK_BITNET_MASTERS : TK_UNPACKED;
    return check_affine(c, mlx);
}

bool tk_checkpoint_read_config(tk_checkpoint *c)
{
    json_t *root = tk_checkpoint_json(c, TK_CONFIG_FILE, true);
    const tk_architecture *a = root ? find_architecture(c, root) : NULL;
    return a && merge_settings(c, a->family, root) && check_features(c, a->traits) &&
           read_scheme(c, a->traits) &&
           tk_header_set_text(c->header, TK_KEY_ARCHITECTURE, a->name, c->report) &&
           tk_header_set_text(c->header, TK_KEY_KIND, "model", c->report);
}
