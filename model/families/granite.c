/* Granite is Llama with multipliers: of the embedding, the scores, each half of a layer, and the
 * logits. */
#include "model/family.h"

/* llama.cpp uses rope.scaling.finetuned as a switch for RoPE. */
static void describe_layer(const tk_hyperparameters *model, tk_layer *layer)
{
    const tk_value *has_rope = tk_parameter_value(model->header, TK_PARAMETER_ROPE_TUNED);
    layer->attention.skips_rope = has_rope && !tk_value_is_true(has_rope);
    layer->attention.has_own_heads = true;
    layer->attention.may_have_output_bias = true;
    layer->ffn.kind = model->experts ? TK_FFN_EXPERTS : TK_FFN_DENSE;
    layer->ffn.may_have_biases = true;
}

static const tk_architecture architectures[] = {
    {"granite", describe_layer, .ends = {.head = true, .rope_factors = true},
     .keys = {[TK_PARAMETER_VOCABULARY] = TK_KEY_READ,
              [TK_PARAMETER_LOGIT_DIVISOR] = TK_KEY_NEEDED,
              [TK_PARAMETER_EMBEDDING_SCALE] = TK_KEY_READ,
              [TK_PARAMETER_RESIDUAL_SCALE] = TK_KEY_READ,
              [TK_PARAMETER_ATTENTION_SCALE] = TK_KEY_READ},
     .pretokenizer = "refact"},
    {0},
};

/* clang-format off */
static const tk_setting settings[] = {
    {"vocab_size", "32000"}, {"hidden_size", "4096"}, {"intermediate_size", "11008"},
    {"num_hidden_layers", "32"}, {"num_attention_heads", "32"}, {"num_key_value_heads", "null"},
    {"head_dim", "null"}, {"max_position_embeddings", "2048"}, {"rms_norm_eps", "1e-6"},
    {"attention_bias", "false"}, {"mlp_bias", "false"}, {"embedding_multiplier", "1"},
    {"logits_scaling", "1"}, {"residual_multiplier", "1"}, {"attention_multiplier", "1"}, {0},
};
/* clang-format on */

static const tk_model_class classes[] = {{"Granite", "granite", "granite", settings}, {0}};

const tk_family tk_granite_family = {architectures, classes};
