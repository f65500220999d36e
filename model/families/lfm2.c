/* LFM2. Most of its layers mix tokens by a short convolution; those have no key heads. */
#include "model/family.h"

static const char *const value_names[][2] = {
    {"attn_norm", "model.layers.{}.operator_norm"},
    {"Qcur_normed", "model.layers.{}.self_attn.q_layernorm"},
    {"Kcur_normed", "model.layers.{}.self_attn.k_layernorm"},
    {"attn_out", "model.layers.{}.self_attn.out_proj"},
    {"conv_in", "model.layers.{}.conv.in_proj"},
    {"conv", "model.layers.{}.conv.conv"},
    {"conv_out", "model.layers.{}.conv.out_proj"},
    {"Qcur", "Qcur_rope"},
    {"Kcur", "Kcur_rope"},
    {NULL},
};

static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    const tk_value *list = tk_parameter_value(model->header, TK_PARAMETER_KV_HEADS);
    if (list && list->type == TK_VALUE_ARRAY) {
        layer->attention.kv_heads =
            tk_parameter_at(model->header, TK_PARAMETER_KV_HEADS, layer->index);
        layer->mixer = layer->attention.kv_heads ? TK_MIXER_ATTENTION : TK_MIXER_SHORT_CONV;
    }
    layer->attention.has_own_heads = layer->attention.has_own_kv_heads = true;
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.may_rotate_part = true;
    layer->attention.heads_fill_width = true;
    layer->attention.has_qk_norms = true;
    layer->value_names = value_names;
}

static const tk_architecture architectures[] = {
    {"lfm2", describe_layer, .ends = {.head = true, .classifier = true, .norm_is_renamed = true},
     .keys = {[TK_PARAMETER_VOCABULARY] = TK_KEY_READ,
              [TK_PARAMETER_CONV_KERNEL] = TK_KEY_NEEDED,
              [TK_PARAMETER_WINDOW] = TK_KEY_READ},
     .pretokenizer = "lfm2", .has_ollama_engine = true},
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "65536"}, {"hidden_size", "2560"}, {"intermediate_size", "12288"},
    {"num_hidden_layers", "32"}, {"num_attention_heads", "32"}, {"num_key_value_heads", "8"},
    {"head_dim", "null"}, {"max_position_embeddings", "128000"},
    {"norm_eps", "1e-5", .stands_for = "rms_norm_eps"}, {"tie_word_embeddings", "true"},
    {"rope_theta", "1000000"}, {"conv_bias", "false", "false"}, {"conv_L_cache", "3"},
    {"full_attn_idxs", "null"}, {"block_auto_adjust_ff_dim", "true"}, {"block_multiple_of", "256"},
    {"block_ffn_dim_multiplier", "1"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"Lfm2", "lfm2", "lfm2", settings,
     .modules =
         {
             [TK_ROLE_OUTPUT_NORM] = "model.embedding_norm",
             [TK_ROLE_MIXER_NORM] = "operator_norm",
             [TK_ROLE_FFN_NORM] = "ffn_norm",
             [TK_ROLE_QUERY_NORM] = "self_attn.q_layernorm",
             [TK_ROLE_KEY_NORM] = "self_attn.k_layernorm",
             [TK_ROLE_ATTENTION_OUT] = "self_attn.out_proj",
             [TK_ROLE_GATE] = "feed_forward.w1",
             [TK_ROLE_UP] = "feed_forward.w3",
             [TK_ROLE_DOWN] = "feed_forward.w2",
         },
     .plain_rope_in_mlx = true},
    {0},
};

const tk_family tk_lfm2_family = {architectures, classes};
