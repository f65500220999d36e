/* BitNet b1.58, which has one more norm before each matrix that adds to the hidden state.
 * llama.cpp has only the first models, with SiLU. The 2B, with squared ReLU, has one name in
 * bitnet.cpp and another in ik_llama.cpp. */
#include "model/family.h"

static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    (void)model;
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.heads_fill_width = true;
    layer->attention.has_sub_norm = true;
    layer->ffn.has_sub_norm = true;
}

static void describe_2b_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    describe_layer(model, layer);
    layer->attention.may_have_output_bias = true;
    layer->ffn.may_have_biases = true;
}

static const tk_architecture architectures[] = {
    {"bitnet", describe_layer, .pretokenizer = "llama-bpe"},
    {"bitnet-b1.58",
     describe_2b_layer,
     TK_SQUARED_RELU,
     {.head = true, .rope_factors = true},
     .pretokenizer = "llama-bpe"},
    {"bitnet-25",
     describe_2b_layer,
     TK_SQUARED_RELU,
     {.head = true, .rope_factors = true},
     .pretokenizer = "llama-bpe"},
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "128256"},      {"hidden_size", "2560"},
    {"intermediate_size", "6912"}, {"num_hidden_layers", "30"},
    {"num_attention_heads", "20"}, {"num_key_value_heads", "5"},
    {"head_dim", "null"},          {"max_position_embeddings", "2048"},
    {"rms_norm_eps", "1e-5"},      {"attention_bias", "false"}, {"rope_theta", "500000"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"BitNet", "bitnet", "bitnet", settings, .is_bitnet = true, .lacks_mlx = true},
    {"BitNet", "bitnet", "bitnet-b1.58", settings, .is_bitnet = true, .lacks_mlx = true},
    {"BitNet", "bitnet", "bitnet-25", settings, .is_bitnet = true, .lacks_mlx = true},
    {0},
};

const tk_family tk_bitnet_family = {architectures, classes};
