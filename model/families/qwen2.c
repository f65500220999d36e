/* Qwen2 and Qwen2.5. */
#include "model/family.h"

static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    (void)model;
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.heads_fill_width = true;
}

static const tk_architecture architectures[] = {
    {"qwen2", describe_layer, .ends = {.head = true, .head_bias = true}, .pretokenizer = "qwen2"},
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "151936"},       {"hidden_size", "4096"},
    {"intermediate_size", "22016"}, {"num_hidden_layers", "32"},
    {"num_attention_heads", "32"},  {"num_key_value_heads", "32"},
    {"head_dim", "null"},           {"max_position_embeddings", "32768"}, {"rms_norm_eps", "1e-6"},
    {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"Qwen2", "qwen2", "qwen2", settings, .has_qkv_biases = true}, {0}};

const tk_family tk_qwen2_family = {architectures, classes};
