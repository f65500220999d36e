/* Phi-3, and the Phi-4 models of its class. One matrix gives q, k and v, and another the gates and
 * the ups. */
#include "model/family.h"

static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.may_rotate_part = true;
    layer->attention.heads_fill_width = true;
    layer->attention.is_fused |= !tk_layer_has(model, layer->index, "attn_q.weight");
    layer->ffn.is_fused = true;
}

static const tk_architecture architectures[] = {
    {"phi3", describe_layer, .ends = {.head = true, .long_rope = true},
     .keys = {[TK_PARAMETER_WINDOW] = TK_KEY_READ}, .window_is_ignored = true},
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "32064"}, {"hidden_size", "3072"}, {"intermediate_size", "8192"},
    {"num_hidden_layers", "32"}, {"num_attention_heads", "32"}, {"num_key_value_heads", "null"},
    {"head_dim", "null"}, {"max_position_embeddings", "4096"}, {"rms_norm_eps", "1e-5"},
    {"sliding_window", "null"}, {"partial_rotary_factor", "1"},
    {"original_max_position_embeddings", "4096"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"Phi3", "phi3", "phi3", settings,
     .modules = {[TK_ROLE_QKV] = "self_attn.qkv_proj",
                 [TK_ROLE_QUERY] = "",
                 [TK_ROLE_KEY] = "",
                 [TK_ROLE_VALUE] = ""},
     .own_code = "modeling_phi3.py", .plain_rope_in_mlx = true},
    {0},
};

const tk_family tk_phi3_family = {architectures, classes};
