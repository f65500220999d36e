/* Mixtral is Mistral with experts. It converts to Llama's architecture too. */
#include "model/family.h"

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "32000"}, {"hidden_size", "4096"}, {"intermediate_size", "14336"},
    {"num_hidden_layers", "32"}, {"num_attention_heads", "32"}, {"num_key_value_heads", "8"},
    {"head_dim", "null"}, {"max_position_embeddings", "131072"}, {"rms_norm_eps", "1e-5"},
    {"sliding_window", "null"}, {"rope_theta", "1000000"}, {"num_experts_per_tok", "2"},
    {"num_local_experts", "8", .stands_for = "num_experts"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"Mixtral", "mixtral", "llama", settings,
     .modules = {[TK_ROLE_ROUTER] = "block_sparse_moe.gate",
                 [TK_ROLE_GATE] = "w1",
                 [TK_ROLE_UP] = "w3",
                 [TK_ROLE_DOWN] = "w2"},
     .experts_module = "block_sparse_moe", .plain_rope_in_mlx = true},
    {0},
};

const tk_family tk_mixtral_family = {.classes = classes};
