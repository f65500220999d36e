/* The rules are facts about llama-quantize, and a peer test compares them tensor by tensor. */
#include "model/mixes.h"

#include "core/bytes.h"
#include "model/names.h"
#include "model/tensors.h"

#include <strings.h>

typedef enum part { NO_PART, VALUE, KEY, ATTENTION_OUT, DOWN } part;

/* A value matrix has a place among the model's value matrices, and any other its layer's. */
typedef enum condition {
    ALWAYS,
    FIRST_TWO,
    FIRST_FOUR,
    FIRST_SIXTEENTH,
    FIRST_EIGHTH,
    FIRST_EIGHTH_UNWEIGHTED, /* without an importance matrix */
    FIRST_EIGHTH_WEIGHTED,
    SPREAD,  /* the first and last eighths, and every third between */
    GROUPED, /* four or more heads share each key and value */
} condition;

/* The first that applies wins. */
typedef struct tk_mix_rule {
    part part;
    condition condition;
    tk_type type;
} rule;

#define RULES(...) ((const rule[]){__VA_ARGS__, {NO_PART}})

/* clang-format off */
const tk_mix tk_mixes[] = {
    {"Q2_K",   10, TK_Q2_K,   RULES({VALUE, GROUPED, TK_Q4_K}, {VALUE, ALWAYS, TK_Q3_K},
                                    {DOWN, ALWAYS, TK_Q3_K}, {ATTENTION_OUT, ALWAYS, TK_Q3_K})},
    {"Q2_K_S", 21, TK_Q2_K,   RULES({VALUE, GROUPED, TK_Q4_K}, {DOWN, FIRST_EIGHTH, TK_Q4_K})},
    {"Q3_K_S", 11, TK_Q3_K},
    {"Q3_K_M", 12, TK_Q3_K,   RULES({VALUE, FIRST_TWO, TK_Q5_K}, {VALUE, ALWAYS, TK_Q4_K},
                                    {DOWN, FIRST_SIXTEENTH, TK_Q5_K}, {DOWN, ALWAYS, TK_Q4_K},
                                    {ATTENTION_OUT, ALWAYS, TK_Q4_K})},
    {"Q3_K_L", 13, TK_Q3_K,   RULES({VALUE, ALWAYS, TK_Q5_K}, {DOWN, ALWAYS, TK_Q5_K},
                                    {ATTENTION_OUT, ALWAYS, TK_Q5_K})},
    {"IQ4_XS", 30, TK_IQ4_XS, RULES({VALUE, GROUPED, TK_Q5_K},
                                    {DOWN, FIRST_EIGHTH_UNWEIGHTED, TK_Q5_K})},
    {"IQ4_NL", 25, TK_IQ4_NL, RULES({VALUE, GROUPED, TK_Q5_K},
                                    {DOWN, FIRST_EIGHTH_UNWEIGHTED, TK_Q5_K})},
    {"Q4_K_S", 14, TK_Q4_K,   RULES({VALUE, FIRST_FOUR, TK_Q5_K}, {DOWN, FIRST_EIGHTH, TK_Q5_K})},
    {"Q4_K_M", 15, TK_Q4_K,   RULES({VALUE, SPREAD, TK_Q6_K}, {DOWN, SPREAD, TK_Q6_K})},
    {"Q5_0",    8, TK_Q5_0,   RULES({DOWN, FIRST_EIGHTH_WEIGHTED, TK_Q5_1})},
    {"Q5_K_S", 16, TK_Q5_K},
    {"Q5_K_M", 17, TK_Q5_K,   RULES({VALUE, SPREAD, TK_Q6_K}, {DOWN, SPREAD, TK_Q6_K})},
    {"Q5_1",    9, TK_Q5_1},
    {"Q6_K",   18, TK_Q6_K},
};
/* clang-format on */
const size_t tk_mix_count = TK_COUNT(tk_mixes);

/* Publishers' names for those mixes with the embedding and the head in Q8_0. */
static const char *const large_names[][2] = {{"Q2_K_L", "Q2_K"},
                                             {"Q3_K_XL", "Q3_K_L"},
                                             {"Q4_K_L", "Q4_K_M"},
                                             {"Q5_K_L", "Q5_K_M"},
                                             {"Q6_K_L", "Q6_K"}};

const char *tk_large_mix_name(const char *name)
{
    for (size_t i = 0; name && i < TK_COUNT(large_names); i++)
        if (strcasecmp(name, large_names[i][0]) == 0)
            return large_names[i][0];
    return NULL;
}

const tk_mix *tk_mix_named(const char *name)
{
    for (size_t i = 0; i < TK_COUNT(large_names); i++)
        name = strcasecmp(name, large_names[i][0]) == 0 ? large_names[i][1] : name;
    for (const tk_mix *mix = tk_mixes; mix < tk_mixes + tk_mix_count; mix++)
        if (strcasecmp(mix->name, name) == 0 ||
            strcasecmp(mix->name, tk_label_format("%s_M", name).text) == 0)
            return mix;
    return NULL;
}

const tk_mix *tk_mix_labelled(uint64_t file_type)
{
    for (const tk_mix *mix = tk_mixes; mix < tk_mixes + tk_mix_count; mix++)
        if ((uint64_t)mix->file_type == file_type)
            return mix;
    return NULL;
}

/* By name alone, so that it holds for any architecture. */
static part part_of(const char *name)
{
    static const struct {
        const char *text;
        part part;
    } parts[] = {
        {"attn_v.weight", VALUE},
        {"attn_qkv.weight", VALUE},
        {"attn_kv_b.weight", VALUE},
        {"attn_k.weight", KEY},
        {"attn_output.weight", ATTENTION_OUT},
        {"ffn_down", DOWN},
    };
    for (size_t i = 0; i < TK_COUNT(parts); i++)
        if (strstr(name, parts[i].text))
            return parts[i].part;
    return NO_PART;
}

static uint64_t layer_of(const char *name)
{
    uint64_t layer = 0;
    tk_name_in_layer(name, &layer);
    return tk_min(layer, TK_MAX_LAYERS - 1);
}

void tk_mix_start(tk_mix_state *state, const tk_mix *mix, const tk_header *header,
                  bool has_importance)
{
    *state = (tk_mix_state){mix, tk_hyperparameters_read(header), has_importance,
                            tk_header_tensor(header, TK_OUTPUT_HEAD) != NULL};
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        state->values_before[layer_of(t->name) + 1] += part_of(t->name) == VALUE;
    for (size_t layer = 0; layer < TK_MAX_LAYERS; layer++)
        state->values_before[layer + 1] += state->values_before[layer];
}

bool tk_mix_takes(const tk_tensor *tensor)
{
    bool is_rate =
        strstr(tensor->name, ".ssm_") && tk_name_about(tensor->name).use == TK_USE_DELICATE;
    return tk_tensor_rows(tensor) > 1 && (tk_tensor_is_quantizable(tensor) || is_rate);
}

static bool holds(const tk_mix_state *state, condition c, uint64_t i, uint64_t n)
{
    const tk_hyperparameters *model = &state->model;
    const bool truths[] = {
        [ALWAYS] = true,
        [FIRST_TWO] = i < 2,
        [FIRST_FOUR] = i < 4,
        [FIRST_SIXTEENTH] = i < n / 16,
        [FIRST_EIGHTH] = i < n / 8,
        [FIRST_EIGHTH_UNWEIGHTED] = i < n / 8 && !state->has_importance,
        [FIRST_EIGHTH_WEIGHTED] = i < n / 8 && state->has_importance,
        [SPREAD] = i < n / 8 || i >= 7 * n / 8 || (i - n / 8) % 3 == 2,
        [GROUPED] = model->kv_heads > 0 && model->heads / model->kv_heads >= 4,
    };
    return truths[c];
}

static tk_type ruled_type(const tk_mix_state *state, part p, uint64_t layer)
{
    uint64_t place = p == VALUE ? state->values_before[layer] : layer;
    uint64_t count = p == VALUE ? state->values_before[TK_MAX_LAYERS] : state->model.layers;
    for (const rule *r = state->mix->rules; r && r->part; r++)
        if (r->part == p && holds(state, r->condition, place, count))
            return r->type;
    return state->mix->type;
}

/* Attention is a small share of a model with eight experts, and of a 70B one: bits are cheap. */
static tk_type raise_attention(const tk_mix_state *state, part p, tk_type type)
{
    const tk_hyperparameters *model = &state->model;
    const tk_mix *mix = state->mix;
    if (model->experts == 8 && (p == VALUE || p == KEY))
        return TK_Q8_0;
    bool is_under_q5 = tk_type_size(mix->type, TK_MAX_GROUP) < tk_type_size(TK_Q5_K, TK_MAX_GROUP);
    bool is_left_out = mix == tk_mix_named("Q2_K_S") || mix == tk_mix_named("Q3_K_L");
    if (model->experts == 8 && p == ATTENTION_OUT)
        return is_under_q5 && !is_left_out ? TK_Q5_K : mix->type;
    bool is_70b = model->layers == 80 && model->heads != model->kv_heads;
    return is_70b && p == VALUE && (type == TK_Q3_K || type == TK_Q4_K) ? TK_Q5_K : type;
}

tk_type tk_mix_type_of(const tk_mix_state *state, const tk_tensor *tensor)
{
    if (strcmp(tensor->name, state->has_head ? TK_OUTPUT_HEAD : TK_EMBEDDING) == 0)
        return TK_Q6_K;
    part p = part_of(tensor->name);
    return raise_attention(state, p, ruled_type(state, p, layer_of(tensor->name)));
}

tk_type tk_stand_in_for(tk_type type)
{
    static const tk_type stand_ins[TK_TYPE_COUNT] = {
        [TK_Q2_K] = TK_Q4_0,      [TK_Q3_K] = TK_Q4_0,     [TK_Q4_K] = TK_Q5_0,
        [TK_Q5_K] = TK_Q5_1,      [TK_Q6_K] = TK_Q8_0,     [TK_IQ4_XS] = TK_IQ4_NL,
        [TK_IQ2_XXS] = TK_IQ4_NL, [TK_IQ2_XS] = TK_IQ4_NL, [TK_IQ2_S] = TK_IQ4_NL,
        [TK_IQ3_XXS] = TK_IQ4_NL, [TK_IQ3_S] = TK_IQ4_NL,
    };
    return stand_ins[type];
}
