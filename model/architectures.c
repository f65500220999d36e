#include "model/architectures.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <strings.h>

enum {
    QWEN2 =
        TK_OWN_HEAD | TK_ROPE_HALVES | TK_UNIFORM | TK_DENSE | TK_HEAD_BIAS | TK_HEADS_FILL_WIDTH,
    QWEN3 = TK_OWN_HEAD | TK_HEAD_NORMS | TK_ROPE_HALVES,
    QWEN3_EXPERTS = TK_SPARSE | TK_EXPERT_LENGTH,
    QWEN35 = QWEN3 | TK_HYBRID | TK_ROPE_SECTIONS | TK_SPLIT_RATES | TK_COUNTS_MTP,
    LLAMA = TK_OWN_HEAD | TK_UNIFORM | TK_DENSE | TK_SPARSE | TK_ROPE_FACTORS | TK_OUTPUT_BIASES |
            TK_SIZED_BY_VOCABULARY,
    BITNET = TK_UNIFORM | TK_DENSE | TK_ROPE_HALVES | TK_SUB_NORMS | TK_HEADS_FILL_WIDTH,
    BITNET_2B = BITNET | TK_OWN_HEAD | TK_OUTPUT_BIASES | TK_ROPE_FACTORS,
};

enum { RUNS = TK_HAS_SCHEMA | TK_IMPORTS | TK_RUNS, QWEN = RUNS | TK_FOLDS | TK_OLLAMA_OWN };

/* clang-format off */
#define SIZES(vocabulary, width, feed, layers, heads, context)                                     \
    "\"vocab_size\":" #vocabulary ",\"hidden_size\":" #width ",\"intermediate_size\":" #feed       \
    ",\"num_hidden_layers\":" #layers ",\"num_attention_heads\":" #heads                           \
    ",\"max_position_embeddings\":" #context
#define EXPERTS(count, used, feed)                                                                 \
    ",\"num_experts\":" #count ",\"num_experts_per_tok\":" #used ",\"moe_intermediate_size\":" #feed
#define AND(name, value) ",\"" #name "\":" #value
#define DELTA_NET                                                                                  \
    AND(head_dim, 256) AND(partial_rotary_factor, 0.25) AND(full_attention_interval, 4)            \
    AND(linear_conv_kernel_dim, 4) AND(linear_key_head_dim, 128) AND(linear_value_head_dim, 128)   \
    AND(linear_num_key_heads, 16) AND(linear_num_value_heads, 32)
#define KV_HEADS(count) AND(num_key_value_heads, count)
#define SHARED_EXPERT AND(shared_expert_intermediate_size, 512)

static const tk_family_names
    llama     = {"Llama",      "llama",            SIZES(32000,  4096, 11008, 32, 32, 2048)},
    qwen2     = {"Qwen2",      "qwen2",            SIZES(151936, 4096, 22016, 32, 32, 32768) KV_HEADS(32)},
    qwen3     = {"Qwen3",      "qwen3",            SIZES(151936, 4096, 22016, 32, 32, 32768) KV_HEADS(32) AND(head_dim, 128)},
    qwen3moe  = {"Qwen3Moe",   "qwen3_moe",        SIZES(151936, 2048, 6144,  24, 32, 32768) KV_HEADS(4) EXPERTS(128, 8, 768) AND(norm_topk_prob, false)},
    qwen3next = {"Qwen3Next",  "qwen3_next",       SIZES(151936, 2048, 5632,  48, 16, 32768) KV_HEADS(2) EXPERTS(512, 10, 512) SHARED_EXPERT DELTA_NET},
    qwen35    = {"Qwen3_5",    "qwen3_5_text",     SIZES(248320, 4096, 12288, 32, 16, 32768) KV_HEADS(4) DELTA_NET, "qwen3_5"},
    qwen35moe = {"Qwen3_5Moe", "qwen3_5_moe_text", SIZES(248320, 2048, null,  40, 16, 32768) KV_HEADS(2) EXPERTS(256, 8, 512) SHARED_EXPERT DELTA_NET, "qwen3_5_moe"},
    bitnet    = {"BitNet",     "bitnet",           SIZES(128256, 2560, 6912,  30, 20, 2048)  KV_HEADS(5) AND(rms_norm_eps, 1e-5) AND(rope_theta, 500000)};

static const tk_architecture architectures[] = {
    {"llama",        RUNS | TK_FOLDS,                  LLAMA,                                                                 "llama-bpe", &llama},
    {"qwen2",        RUNS,                             QWEN2,                                                                 "qwen2",     &qwen2},
    {"qwen3",        QWEN,                             QWEN3 | TK_UNIFORM | TK_DENSE | TK_CLASSIFIER,                         "qwen2",     &qwen3},
    {"qwen3moe",     QWEN | TK_PLAIN_ROPE_IN_MLX,      QWEN3 | TK_UNIFORM | QWEN3_EXPERTS,                                    "qwen2",     &qwen3moe},
    {"qwen35",       QWEN | TK_FOLDS_IN_MLX,           QWEN35 | TK_DENSE | TK_CLASSIFIER,                                     "qwen35",    &qwen35},
    {"qwen35moe",    QWEN,                             QWEN35 | QWEN3_EXPERTS | TK_SHARED_EXPERT,                             "qwen35",    &qwen35moe},
    {"qwen3next",    QWEN,                             QWEN3 | TK_HYBRID | TK_JOINT_RATES | QWEN3_EXPERTS | TK_SHARED_EXPERT, "qwen2",     &qwen3next},
    {"bitnet-b1.58", RUNS,                             BITNET_2B,                                                             "llama-bpe", &bitnet, TK_SQUARED_RELU},
    {"bitnet-25",    RUNS,                             BITNET_2B,                                                             "llama-bpe", &bitnet, TK_SQUARED_RELU},
    {"bitnet",       RUNS,                             BITNET,                                                                "llama-bpe", &bitnet},
    {"dspark",       TK_BORROWS | TK_FOLDS_HEAD},
    {"dflash",       TK_BORROWS},
    {"eagle3",       TK_BORROWS},
    {"gemma",        TK_LAYERS_ALIKE},
    {"gemma2",       TK_LAYERS_ALIKE},
    {"gemma3",       TK_LAYERS_ALIKE},
    {"gpt-oss",      TK_LAYERS_ALIKE},
    {"granite",      TK_LAYERS_ALIKE},
    {"olmo2",        TK_LAYERS_ALIKE},
    {"phi3",         TK_LAYERS_ALIKE},
    {"smollm3",      TK_LAYERS_ALIKE},
};
/* clang-format on */

static bool is_called(const tk_family_names *family, const char *class_name, const char *model_type)
{
    if (!class_name)
        return strcmp(model_type, family->model_type) == 0 ||
               (family->whole_type && strcmp(model_type, family->whole_type) == 0);
    size_t length = strlen(family->stem);
    return strncasecmp(class_name, family->stem, length) == 0 &&
           (strcmp(class_name + length, "ForCausalLM") == 0 ||
            strcmp(class_name + length, "Model") == 0 ||
            (family->whole_type && strcmp(class_name + length, "ForConditionalGeneration") == 0));
}

const tk_architecture *tk_architecture_for(const char *class_name, const char *model_type,
                                           tk_activation activation)
{
    const tk_architecture *found = NULL;
    for (const tk_architecture *a = architectures; a < architectures + TK_COUNT(architectures); a++)
        if (a->family && is_called(a->family, class_name, model_type) &&
            (!found || (found->activation != activation && a->activation == activation)))
            found = a;
    return found;
}

const tk_architecture *tk_architecture_of(const tk_header *header)
{
    const tk_value *name = tk_header_get(header, TK_KEY_ARCHITECTURE);
    for (size_t i = 0; i < TK_COUNT(architectures); i++)
        if (tk_value_is_text(name, architectures[i].name))
            return &architectures[i];
    return NULL;
}

bool tk_architecture_can(const tk_architecture *architecture, tk_ability ability)
{
    return architecture && (architecture->abilities & ability);
}

tk_label tk_architecture_list(tk_ability ability)
{
    tk_label list = {""};
    size_t count = 0;
    for (size_t i = TK_COUNT(architectures); i-- > 0;) {
        if (!tk_architecture_can(&architectures[i], ability))
            continue;
        const char *between = count == 0 ? "" : count == 1 ? " and " : ", ";
        list = tk_label_format("%s%s%s", architectures[i].name, between, list.text);
        count++;
    }
    return list;
}
