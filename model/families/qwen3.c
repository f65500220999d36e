/* Qwen3, dense or with experts. It normalizes the heads of its queries and keys. */
#include "model/family.h"

static void describe_dense_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    (void)model;
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.has_qk_norms = true;
}

static void describe_moe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    describe_dense_layer(model, layer);
    layer->ffn.kind = TK_FFN_EXPERTS;
    layer->ffn.size_key = TK_PARAMETER_EXPERT_FFN_SIZE;
}

static const tk_architecture architectures[] = {
    {"qwen3", describe_dense_layer, .ends = {.head = true, .classifier = true},
     .pretokenizer = "qwen2", .folds = true, .has_ollama_engine = true},
    {"qwen3moe", describe_moe_layer, .ends = {.head = true},
     .keys = {[TK_PARAMETER_EXPERT_FFN_SIZE] = TK_KEY_READ}, .pretokenizer = "qwen2", .folds = true,
     .has_ollama_engine = true},
    {0},
};

/* clang-format off */
static const tk_setting dense_settings[] = {
    {"vocab_size", "151936"}, {"hidden_size", "4096"}, {"intermediate_size", "22016"},
    {"num_hidden_layers", "32"}, {"num_attention_heads", "32"}, {"num_key_value_heads", "32"},
    {"head_dim", "128"}, {"max_position_embeddings", "32768"}, {"rms_norm_eps", "1e-6"},
    {"attention_bias", "false"}, {0},
};

static const tk_setting moe_settings[] = {
    {"vocab_size", "151936"}, {"hidden_size", "2048"}, {"intermediate_size", "6144"},
    {"num_hidden_layers", "24"}, {"num_attention_heads", "32"}, {"num_key_value_heads", "4"},
    {"head_dim", "null"}, {"max_position_embeddings", "32768"}, {"rms_norm_eps", "1e-6"},
    {"attention_bias", "false"}, {"num_experts", "128"}, {"num_experts_per_tok", "8"},
    {"moe_intermediate_size", "768"}, {"norm_topk_prob", "false", "true"},
    {"decoder_sparse_step", "1", "1"}, {"mlp_only_layers", "[]", "[]"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"Qwen3", "qwen3", "qwen3", dense_settings},
    {"Qwen3Moe", "qwen3_moe", "qwen3moe", moe_settings, .plain_rope_in_mlx = true},
    {0},
};

const tk_family tk_qwen3_family = {architectures, classes};
