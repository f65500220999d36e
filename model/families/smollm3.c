/* SmolLM3 is Llama with no RoPE in every fourth layer, which no key says. */
#include "model/family.h"

static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    (void)model;
    layer->attention.skips_rope = layer->index % 4 == 3;
}

static const tk_architecture architectures[] = {
    {"smollm3", describe_layer, .ends = {.head = true},
     .keys = {[TK_PARAMETER_VOCABULARY] = TK_KEY_READ}, .pretokenizer = "smaug-bpe"},
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "128256"}, {"hidden_size", "2048"}, {"intermediate_size", "11008"},
    {"num_hidden_layers", "36"}, {"num_attention_heads", "16"}, {"num_key_value_heads", "4"},
    {"head_dim", "null"}, {"max_position_embeddings", "32768"}, {"rms_norm_eps", "1e-6"},
    {"attention_bias", "false", "false"}, {"mlp_bias", "false", "false"},
    {"tie_word_embeddings", "true"}, {"rope_theta", "2000000"}, {"no_rope_layers", "null"},
    {"no_rope_layer_interval", "4"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {{"SmolLM3", "smollm3", "smollm3", settings}, {0}};

const tk_family tk_smollm3_family = {architectures, classes};
