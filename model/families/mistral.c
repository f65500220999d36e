/* Mistral is Llama with a sliding window, and without biases. It converts to that architecture. */
#include "model/family.h"

static const tk_setting settings[] = {
    {"vocab_size", "32000"},
    {"hidden_size", "4096"},
    {"intermediate_size", "14336"},
    {"num_hidden_layers", "32"},
    {"num_attention_heads", "32"},
    {"num_key_value_heads", "8"},
    {"head_dim", "null"},
    {"max_position_embeddings", "131072"},
    {"rms_norm_eps", "1e-6"},
    {"sliding_window", "4096"},
    {"layer_types", "null", "null"}, /* with them, transformers takes it for Ministral */
    {0},
};

static const tk_model_class classes[] = {{"Mistral", "mistral", "llama", settings}, {0}};

const tk_family tk_mistral_family = {.classes = classes};
