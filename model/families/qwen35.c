/* The hybrids Qwen3-Next and Qwen3.5, which Ternary-Bonsai is made of. Most of their layers are
 * gated delta nets, and every few have gated attention. */
#include "model/family.h"

static const char *const value_names[][2] = {
    {"kqv_out", "attn_pregate"},
    {"attn_out", "attn_output"},
    {"ffn_inp", "attn_residual"},
    {"ffn_norm", "attn_post_norm"},
    {NULL},
};

/* A list of the layers overrides the interval. Where the keys are faulty, the tensors decide. */
static bool is_delta_net(const tk_hyperparameters *m, uint64_t index)
{
    const tk_value *list = tk_parameter_is_read(m, TK_PARAMETER_DELTA_LAYERS)
                               ? tk_parameter_value(m->header, TK_PARAMETER_DELTA_LAYERS)
                               : NULL;
    size_t item_size =
        list && list->type == TK_VALUE_ARRAY ? tk_value_type_width(list->item_type) : 0;
    if (item_size > 0 && index < list->count)
        return list->data[index * item_size] != 0;
    if (!list && m->attention_interval > 0)
        return (index + 1) % m->attention_interval != 0;
    return tk_layer_has(m, index, "ssm_out.weight");
}

static void describe_dense_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    if (!layer->is_mtp && is_delta_net(model, layer->index))
        layer->mixer = TK_MIXER_DELTA_NET;
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.may_rotate_part = true;
    layer->attention.has_qk_norms = true;
    layer->attention.has_gate = true;
    layer->ffn_norm_is_renamed = true;
    layer->value_names = value_names;
}

static void describe_moe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    describe_dense_layer(model, layer);
    layer->ffn.kind = TK_FFN_EXPERTS;
    layer->ffn.size_key = TK_PARAMETER_EXPERT_FFN_SIZE;
    layer->ffn.has_shared_expert = true;
    layer->ffn.is_fused = tk_layer_has(model, layer->index, "ffn_gate_up_exps.weight");
}

static void describe_next_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    describe_moe_layer(model, layer);
    layer->delta_net.groups_heads = true;
    layer->delta_net.has_fused_rates = true;
    layer->delta_net.is_fused = tk_layer_has(model, layer->index, "ssm_in.weight");
}

/* clang-format off */
#define HYBRID_KEYS                                                                                \
    [TK_PARAMETER_DELTA_CONV_KERNEL] = TK_KEY_NEEDED, [TK_PARAMETER_DELTA_WIDTH] = TK_KEY_NEEDED,  \
    [TK_PARAMETER_DELTA_HEAD_SIZE] = TK_KEY_NEEDED, [TK_PARAMETER_DELTA_KEY_HEADS] = TK_KEY_NEEDED, \
    [TK_PARAMETER_DELTA_VALUE_HEADS] = TK_KEY_NEEDED,                                              \
    [TK_PARAMETER_ATTENTION_INTERVAL] = TK_KEY_READ, [TK_PARAMETER_DELTA_LAYERS] = TK_KEY_READ_IF_NEW
#define QWEN35_KEYS [TK_PARAMETER_ROPE_SECTIONS] = TK_KEY_NEEDED, [TK_PARAMETER_MTP_LAYERS] = TK_KEY_READ
#define MOE_KEYS [TK_PARAMETER_EXPERT_FFN_SIZE] = TK_KEY_READ, [TK_PARAMETER_SHARED_FFN_SIZE] = TK_KEY_READ

#define HYBRID_SETTINGS                                                                            \
    {"attention_bias", "false"}, {"attn_output_gate", "true", "true"},                             \
    {"partial_rotary_factor", "0.25"}, {"full_attention_interval", "4"},                           \
    {"linear_conv_kernel_dim", "4"}, {"linear_key_head_dim", "128"},                               \
    {"linear_value_head_dim", "128"}, {"linear_num_key_heads", "16"}, {"linear_num_value_heads", "32"}
/* clang-format on */

static const tk_architecture architectures[] = {
    {"qwen35", describe_dense_layer,
     .ends = {.head = true, .classifier = true, .classifier_bias = true},
     .keys = {HYBRID_KEYS, QWEN35_KEYS}, .pretokenizer = "qwen35", .folds = true,
     .has_ollama_engine = true},
    {"qwen35moe", describe_moe_layer, .ends = {.head = true},
     .keys = {HYBRID_KEYS, QWEN35_KEYS, MOE_KEYS}, .pretokenizer = "qwen35", .folds = true,
     .has_ollama_engine = true},
    {"qwen3next", describe_next_layer, .ends = {.head = true}, .keys = {HYBRID_KEYS, MOE_KEYS},
     .pretokenizer = "qwen2", .folds = true, .has_ollama_engine = true},
    {0},
};

/* clang-format off */
static const tk_setting dense_settings[] = {
    {"vocab_size", "248320"}, {"hidden_size", "4096"}, {"intermediate_size", "12288"},
    {"num_hidden_layers", "32"}, {"num_attention_heads", "16"}, {"num_key_value_heads", "4"},
    {"head_dim", "256"}, {"max_position_embeddings", "32768"}, {"rms_norm_eps", "1e-6"},
    HYBRID_SETTINGS, {0},
};

static const tk_setting moe_settings[] = {
    {"vocab_size", "248320"}, {"hidden_size", "2048"}, {"intermediate_size", "null"},
    {"num_hidden_layers", "40"}, {"num_attention_heads", "16"}, {"num_key_value_heads", "2"},
    {"head_dim", "256"}, {"max_position_embeddings", "32768"}, {"rms_norm_eps", "1e-6"},
    {"num_experts", "256"}, {"num_experts_per_tok", "8"}, {"moe_intermediate_size", "512"},
    {"norm_topk_prob", "true", "true"}, {"decoder_sparse_step", "1", "1"},
    {"mlp_only_layers", "[]", "[]"}, {"shared_expert_intermediate_size", "512"}, HYBRID_SETTINGS,
    {0},
};

static const tk_setting next_settings[] = {
    {"vocab_size", "151936"}, {"hidden_size", "2048"}, {"intermediate_size", "5632"},
    {"num_hidden_layers", "48"}, {"num_attention_heads", "16"}, {"num_key_value_heads", "2"},
    {"head_dim", "256"}, {"max_position_embeddings", "32768"}, {"rms_norm_eps", "1e-6"},
    {"num_experts", "512"}, {"num_experts_per_tok", "10"}, {"moe_intermediate_size", "512"},
    {"norm_topk_prob", "true", "true"}, {"decoder_sparse_step", "1", "1"},
    {"mlp_only_layers", "[]", "[]"}, {"shared_expert_intermediate_size", "512"}, HYBRID_SETTINGS,
    {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"Qwen3_5", "qwen3_5_text", "qwen35", dense_settings, "qwen3_5", .norms_are_offsets = true,
     .is_nested_in_mlx = true, .folds_in_mlx = true},
    {"Qwen3_5Moe", "qwen3_5_moe_text", "qwen35moe", moe_settings, "qwen3_5_moe",
     .norms_are_offsets = true, .is_nested_in_mlx = true},
    {"Qwen3Next", "qwen3_next", "qwen3next", next_settings, .norms_are_offsets = true},
    {0},
};

const tk_family tk_qwen35_family = {architectures, classes};
