/* gpt-oss: experts with biases, attention with sinks, and a window in every other layer. */
#include "model/family.h"

static const char *const value_names[][2] = {
    {"ffn_norm", "attn_post_norm"}, {"ffn_moe_swiglu", "ffn_moe_swiglu_oai"}, {NULL}};

static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    (void)model;
    layer->attention.pairing = TK_ROPE_HALVES;
    layer->attention.has_sinks = true;
    layer->attention.needs_output_bias = true;
    layer->ffn.kind = TK_FFN_EXPERTS;
    layer->ffn.size_key = TK_PARAMETER_EXPERT_FFN_SIZE;
    layer->ffn.has_expert_biases = true;
    layer->ffn_norm_is_renamed = true;
    layer->value_names = value_names;
}

static const tk_architecture architectures[] = {
    {"gpt-oss",
     describe_layer,
     TK_CLAMPED_SILU,
     {.head = true, .needs_head = true},
     .keys = {[TK_PARAMETER_EXPERT_FFN_SIZE] = TK_KEY_NEEDED,
              [TK_PARAMETER_WINDOW] = TK_KEY_NEEDED,
              [TK_PARAMETER_WINDOW_PATTERN] = TK_KEY_READ,
              [TK_PARAMETER_WINDOW_ROPE_BASE] = TK_KEY_READ,
              [TK_PARAMETER_ROPE_ROUNDS_RAMP] = TK_KEY_READ},
     .fallbacks = {[TK_PARAMETER_WINDOW_PATTERN] = 2},
     .pretokenizer = "gpt-4o",
     .has_ollama_engine = true},
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "201088"}, {"hidden_size", "2880"},
    {"intermediate_size", "2880", .stands_for = "moe_intermediate_size"},

    {"num_hidden_layers", "36"}, {"num_attention_heads", "64"}, {"num_key_value_heads", "8"},
    {"head_dim", "64"}, {"max_position_embeddings", "131072"}, {"rms_norm_eps", "1e-5"},
    {"attention_bias", "true", "true"}, {"sliding_window", "128"}, {"rope_theta", "150000"},
    {"swiglu_alpha", "1.702", "1.702"}, {"swiglu_limit", "7.0", "7.0"}, {"num_experts_per_tok", "4"},
    {"num_local_experts", "128", .stands_for = "num_experts"},
    {"rope_parameters", "{\"rope_type\": \"yarn\", \"factor\": 32, \"truncate\": false, "
                        "\"original_max_position_embeddings\": 4096}"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {
    {"GptOss", "gpt_oss", "gpt-oss", settings, .modules = {[TK_ROLE_ROUTER] = "mlp.router"},
     .has_qkv_biases = true, .alternates_experts = true, .lacks_mlx = true},
    {0},
};

const tk_family tk_gpt_oss_family = {architectures, classes};
