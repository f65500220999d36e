/* Gemma 2 and Gemma 3. Most of their layers have a window, and each half of a layer has a norm
 * after it as well as before. */
#include "model/family.h"

#include <math.h>

static const char *const value_names[][2] = {
    {"ffn_inp", "sa_out"}, {"ffn_swiglu", "ffn_geglu"}, {NULL}};

/* No key has the scale of the scores. llama.cpp knows the 27B's by its number of layers. */
static void describe_layer(const tk_hyperparameters *model, uint64_t layers_of_27b, tk_layer *layer)
{
    uint64_t share = model->heads ? model->width / model->heads : 0;
    if (model->layers == layers_of_27b && share > 0)
        layer->attention.scale = 1 / sqrt((double)share);
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.may_rotate_part = true;
    layer->has_post_norms = true;
    layer->value_names = value_names;
}

static void describe_layer_2(const tk_hyperparameters *model, tk_layer *layer)
{
    describe_layer(model, 46, layer);
}

/* Within a window, RoPE is not stretched. */
static void describe_layer_3(const tk_hyperparameters *model, tk_layer *layer)
{
    describe_layer(model, 62, layer);
    layer->attention.has_qk_norms = true;
    if (layer->attention.window > 0)
        layer->attention.rope.factor = 1;
}

/* clang-format off */
#define KEYS                                                                                       \
    [TK_PARAMETER_WINDOW] = TK_KEY_READ, [TK_PARAMETER_WINDOW_PATTERN] = TK_KEY_READ,              \
    [TK_PARAMETER_WINDOW_ROPE_BASE] = TK_KEY_READ, [TK_PARAMETER_LOGIT_CAP] = TK_KEY_READ,         \
    [TK_PARAMETER_QUERY_FACTOR] = TK_KEY_READ
/* clang-format on */

static const tk_architecture architectures[] = {
    {"gemma2",
     describe_layer_2,
     TK_GELU,
     {.scales_embedding = true},
     .keys = {KEYS, [TK_PARAMETER_ATTENTION_CAP] = TK_KEY_READ},
     .fallbacks = {[TK_PARAMETER_WINDOW] = 4096,
                   [TK_PARAMETER_WINDOW_PATTERN] = 2,
                   [TK_PARAMETER_ATTENTION_CAP] = 50,
                   [TK_PARAMETER_LOGIT_CAP] = 30}},
    {"gemma3",
     describe_layer_3,
     TK_GELU,
     {.head = true, .scales_embedding = true},
     .keys = {KEYS},
     .fallbacks = {[TK_PARAMETER_WINDOW_PATTERN] = 6, [TK_PARAMETER_WINDOW_ROPE_BASE] = 10000},
     .has_ollama_engine = true,
     .ollama_reads_pieces = true},
    {0},
};

/* clang-format off */
static const tk_setting settings_2[] = {
    {"vocab_size", "256000"}, {"hidden_size", "2304"}, {"intermediate_size", "9216"},
    {"num_hidden_layers", "26"}, {"num_attention_heads", "8"}, {"num_key_value_heads", "4"},
    {"head_dim", "256"}, {"max_position_embeddings", "8192"}, {"rms_norm_eps", "1e-6"},
    {"attention_bias", "false", "false"}, {"tie_word_embeddings", "true"},
    {"query_pre_attn_scalar", "256"}, {"sliding_window", "4096"},
    {"use_bidirectional_attention", "false", "false"},
    {"hidden_activation", "\"gelu_pytorch_tanh\"", "\"gelu_pytorch_tanh\""},
    {"attn_logit_softcapping", "50"}, {"final_logit_softcapping", "30"}, {0},
};

static const tk_setting settings_3[] = {
    {"vocab_size", "262208"}, {"hidden_size", "2304"}, {"intermediate_size", "9216"},
    {"num_hidden_layers", "26"}, {"num_attention_heads", "8"}, {"num_key_value_heads", "4"},
    {"head_dim", "256"}, {"max_position_embeddings", "131072"}, {"rms_norm_eps", "1e-6"},
    {"attention_bias", "false", "false"}, {"tie_word_embeddings", "true"},
    {"query_pre_attn_scalar", "256"}, {"sliding_window", "4096"},
    {"use_bidirectional_attention", "false", "false"},
    {"hidden_activation", "\"gelu_pytorch_tanh\"", "\"gelu_pytorch_tanh\""},
    {"attn_logit_softcapping", "null", "null"}, {"final_logit_softcapping", "null"},
    {"sliding_window_pattern", "6"}, {"rope_theta", "1000000"}, {"rope_local_base_freq", "10000"},
    {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"Gemma2", "gemma2", "gemma2", settings_2,
     .modules = {[TK_ROLE_FFN_NORM] = "pre_feedforward_layernorm"}, .norms_are_offsets = true,
     .plain_rope_in_mlx = true},
    {"Gemma3", "gemma3_text", "gemma3", settings_3, "gemma3",
     .modules = {[TK_ROLE_FFN_NORM] = "pre_feedforward_layernorm"}, .norms_are_offsets = true},
    {0},
};

const tk_family tk_gemma_family = {architectures, classes};
