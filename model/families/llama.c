/* Llama, and the many models that llama.cpp runs under its name. */
#include "model/family.h"

static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    layer->attention.may_have_output_bias = true;
    layer->ffn.kind = model->experts ? TK_FFN_EXPERTS : TK_FFN_DENSE;
    layer->ffn.may_have_biases = true;
}

static const tk_architecture architectures[] = {
    {
        .name = "llama",
        .describe_layer = describe_layer,
        .ends = {.head = true, .rope_factors = true},
        .keys = {[TK_PARAMETER_VOCABULARY] = TK_KEY_READ, [TK_PARAMETER_WINDOW] = TK_KEY_READ},
        .pretokenizer = "llama-bpe",
        .folds = true,
        .window_is_ignored = true,
    },
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "32000"},        {"hidden_size", "4096"},
    {"intermediate_size", "11008"}, {"num_hidden_layers", "32"},
    {"num_attention_heads", "32"},  {"num_key_value_heads", "null"},
    {"head_dim", "null"},           {"max_position_embeddings", "2048"},
    {"rms_norm_eps", "1e-6"},       {"attention_bias", "false"}, {"mlp_bias", "false"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {{"Llama", "llama", "llama", settings}, {0}};

const tk_family tk_llama_family = {architectures, classes};
