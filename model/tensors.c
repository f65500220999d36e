#include "model/tensors.h"

#include "core/bytes.h"
#include "model/names.h"

/* clang-format off */
/* Which part of a model a tensor belongs to. has_part says whether a layer has that part. */
typedef enum part {
    ENDS, OUTPUT_NORM, RENAMED_OUTPUT_NORM, OWN_HEAD, NEEDED_HEAD, HEAD_BIAS,
    ROPE_FREQS, LONG_ROPE, CLASSIFIER, CLASSIFIER_BIAS,
    ANY_LAYER, FFN_NORM, POST_ATTENTION_NORM, POST_NORMS, MTP,
    ATTENTION, SPLIT_QKV, FUSED_QKV, QK_NORMS, ATTENTION_SUB_NORM, OUTPUT_BIAS, NEEDED_OUTPUT_BIAS, SINKS,
    DELTA_NET, SPLIT_QKVZ, FUSED_QKVZ, SPLIT_RATES, FUSED_RATES, SHORT_CONV,
    DENSE, SPLIT_DENSE, FUSED_DENSE, DENSE_BIASES, FFN_SUB_NORM,
    EXPERTS, SPLIT_EXPERTS, FUSED_EXPERTS, EXPERT_BIASES, SHARED_EXPERT,
} part;

/* The length of one axis. size_of gives it for a layer. */
typedef enum axis {
    ONE, ANY_SIZE, VOCABULARY, WIDTH, TWO_WIDTHS, THREE_WIDTHS, ROPE_PAIRS,
    HEAD, HEADS, ALL_HEADS, QUERIES, KEYS, VALUES, QKV, SHORT_KERNEL,
    CONV_KERNEL, DELTA_HEAD, DELTA_HEADS, DELTA_RATES, DELTA_VALUES, DELTA_QKV, DELTA_QKVZ,
    FFN, TWO_FFNS, SHARED_FFN, EXPERT_COUNT,
} axis;
/* clang-format on */

typedef struct row {
    const char *name;   /* in GGUF, after any "blk.N." */
    const char *module; /* in a checkpoint, after any "model.layers.N."; NULL if they have none */
    tk_use use;
    tk_role role;
    part part;
    axis dims[3];
    enum { REQUIRED, MAY_LACK } presence;
    tk_storage storage;
} row;

/* clang-format off */
static const row end_rows[] = {
    {TK_EMBEDDING,                    "model.embed_tokens",          TK_USE_LOOKUP,      TK_ROLE_EMBEDDING,          ENDS,                {WIDTH, VOCABULARY}},
    {"output_norm.weight",            "model.norm",                  TK_USE_VECTOR,      TK_ROLE_OUTPUT_NORM,        OUTPUT_NORM,         {WIDTH},                    .storage = TK_STORED_NORM},
    {"token_embd_norm.weight",        "model.norm",                  TK_USE_VECTOR,      TK_ROLE_OUTPUT_NORM,        RENAMED_OUTPUT_NORM, {WIDTH},                    .storage = TK_STORED_NORM},
    {TK_OUTPUT_HEAD,                  "lm_head",                     TK_USE_FOLDABLE,    TK_ROLE_OUTPUT,             OWN_HEAD,            {WIDTH, VOCABULARY},        MAY_LACK},
    {TK_OUTPUT_HEAD,                  "lm_head",                     TK_USE_FOLDABLE,    TK_ROLE_OUTPUT,             NEEDED_HEAD,         {WIDTH, VOCABULARY}},
    {"output.bias",                   NULL,                          TK_USE_BIAS,        TK_ROLE_NONE,               HEAD_BIAS,           {VOCABULARY},               MAY_LACK},
    {TK_ROPE_FREQS,                   NULL,                          TK_USE_VECTOR,      TK_ROLE_ROPE_FACTORS,       ROPE_FREQS,          {ROPE_PAIRS},               MAY_LACK},
    {TK_LONG_ROPE_FACTORS,            NULL,                          TK_USE_VECTOR,      TK_ROLE_LONG_ROPE_FACTORS,  LONG_ROPE,           {ROPE_PAIRS},               MAY_LACK},
    {TK_SHORT_ROPE_FACTORS,           NULL,                          TK_USE_VECTOR,      TK_ROLE_SHORT_ROPE_FACTORS, LONG_ROPE,           {ROPE_PAIRS},               MAY_LACK},
    {"cls.output.weight",             NULL,                          TK_USE_MATRIX,      TK_ROLE_NONE,               CLASSIFIER,          {WIDTH, ANY_SIZE},          MAY_LACK},
    {"cls.output.bias",               NULL,                          TK_USE_BIAS,        TK_ROLE_NONE,               CLASSIFIER_BIAS,     {ANY_SIZE},                 MAY_LACK},
    {"dense_2.weight",                NULL,                          TK_USE_MATRIX,      TK_ROLE_NONE,               CLASSIFIER,          {WIDTH, ANY_SIZE},          MAY_LACK},
    {"dense_2.bias",                  NULL,                          TK_USE_BIAS,        TK_ROLE_NONE,               CLASSIFIER,          {ANY_SIZE},                 MAY_LACK},
    {0},
};

static const row layer_rows[] = {
    {"attn_norm.weight",              "input_layernorm",             TK_USE_VECTOR,      TK_ROLE_MIXER_NORM,         ANY_LAYER,           {WIDTH},                    .storage = TK_STORED_NORM},
    {"ffn_norm.weight",               "post_attention_layernorm",    TK_USE_VECTOR,      TK_ROLE_FFN_NORM,           FFN_NORM,            {WIDTH},                    .storage = TK_STORED_NORM},
    {"post_attention_norm.weight",    "post_attention_layernorm",    TK_USE_VECTOR,      TK_ROLE_FFN_NORM,           POST_ATTENTION_NORM, {WIDTH},                    .storage = TK_STORED_NORM},
    {"post_attention_norm.weight",    "post_attention_layernorm",    TK_USE_VECTOR,      TK_ROLE_MIXER_POST_NORM,    POST_NORMS,          {WIDTH},                    .storage = TK_STORED_NORM},
    {"post_ffw_norm.weight",          "post_feedforward_layernorm",  TK_USE_VECTOR,      TK_ROLE_FFN_POST_NORM,      POST_NORMS,          {WIDTH},                    .storage = TK_STORED_NORM},
    {"attn_sub_norm.weight",          "self_attn.attn_sub_norm",     TK_USE_VECTOR,      TK_ROLE_ATTENTION_SUB_NORM, ATTENTION_SUB_NORM,  {ALL_HEADS},                .storage = TK_STORED_NORM},
    {"ffn_sub_norm.weight",           "mlp.ffn_sub_norm",            TK_USE_VECTOR,      TK_ROLE_FFN_SUB_NORM,       FFN_SUB_NORM,        {FFN},                      .storage = TK_STORED_NORM},

    {"attn_q.weight",                 "self_attn.q_proj",            TK_USE_FOLDABLE,    TK_ROLE_QUERY,              SPLIT_QKV,           {WIDTH, QUERIES},           .storage = TK_STORED_ROPE_HEADS},
    {"attn_k.weight",                 "self_attn.k_proj",            TK_USE_FOLDABLE,    TK_ROLE_KEY,                SPLIT_QKV,           {WIDTH, KEYS},              .storage = TK_STORED_ROPE_HEADS},
    {"attn_v.weight",                 "self_attn.v_proj",            TK_USE_FOLDABLE,    TK_ROLE_VALUE,              SPLIT_QKV,           {WIDTH, VALUES}},
    {"attn_qkv.weight",               NULL,                          TK_USE_FOLDABLE,    TK_ROLE_QKV,                FUSED_QKV,           {WIDTH, QKV}},
    {"attn_qkv.bias",                 NULL,                          TK_USE_BIAS,        TK_ROLE_QKV,                FUSED_QKV,           {QKV},                      MAY_LACK},
    {"attn_q.bias",                   "self_attn.q_proj",            TK_USE_BIAS,        TK_ROLE_QUERY,              ATTENTION,           {QUERIES},                  MAY_LACK, TK_STORED_ROPE_HEADS},
    {"attn_k.bias",                   "self_attn.k_proj",            TK_USE_BIAS,        TK_ROLE_KEY,                ATTENTION,           {KEYS},                     MAY_LACK, TK_STORED_ROPE_HEADS},
    {"attn_v.bias",                   "self_attn.v_proj",            TK_USE_BIAS,        TK_ROLE_VALUE,              ATTENTION,           {VALUES},                   MAY_LACK},
    {"attn_q_norm.weight",            "self_attn.q_norm",            TK_USE_VECTOR,      TK_ROLE_QUERY_NORM,         QK_NORMS,            {HEAD},                     .storage = TK_STORED_NORM},
    {"attn_k_norm.weight",            "self_attn.k_norm",            TK_USE_VECTOR,      TK_ROLE_KEY_NORM,           QK_NORMS,            {HEAD},                     .storage = TK_STORED_NORM},
    {"attn_output.weight",            "self_attn.o_proj",            TK_USE_FOLDABLE,    TK_ROLE_ATTENTION_OUT,      ATTENTION,           {ALL_HEADS, WIDTH}},
    {"attn_output.bias",              "self_attn.o_proj",            TK_USE_BIAS,        TK_ROLE_ATTENTION_OUT,      OUTPUT_BIAS,         {WIDTH},                    MAY_LACK},
    {"attn_output.bias",              "self_attn.o_proj",            TK_USE_BIAS,        TK_ROLE_ATTENTION_OUT,      NEEDED_OUTPUT_BIAS,  {WIDTH}},
    {"attn_sinks.weight",             "self_attn.sinks",             TK_USE_VECTOR,      TK_ROLE_SINKS,              SINKS,               {HEADS},                    .storage = TK_STORED_BARE},

    {"attn_qkv.weight",               "linear_attn.in_proj_qkv",     TK_USE_FOLDABLE,    TK_ROLE_DELTA_QKV,          SPLIT_QKVZ,          {WIDTH, DELTA_QKV},         .storage = TK_STORED_DELTA_QKV},
    {"attn_gate.weight",              "linear_attn.in_proj_z",       TK_USE_FOLDABLE,    TK_ROLE_DELTA_GATE,         SPLIT_QKVZ,          {WIDTH, DELTA_VALUES},      .storage = TK_STORED_DELTA_Z},
    {"ssm_in.weight",                 NULL,                          TK_USE_MATRIX,      TK_ROLE_DELTA_QKVZ,         FUSED_QKVZ,          {WIDTH, DELTA_QKVZ}},
    {"ssm_conv1d.weight",             "linear_attn.conv1d",          TK_USE_CONVOLUTION, TK_ROLE_DELTA_CONV,         DELTA_NET,           {CONV_KERNEL, DELTA_QKV},   .storage = TK_STORED_DELTA_CONV},
    {"ssm_dt.bias",                   "linear_attn.dt_bias",         TK_USE_BIAS,        TK_ROLE_DELTA_ALPHA,        DELTA_NET,           {DELTA_HEADS},              .storage = TK_STORED_HEAD_ITEMS},
    {"ssm_a",                         "linear_attn.A_log",           TK_USE_VECTOR,      TK_ROLE_DELTA_DECAY,        DELTA_NET,           {DELTA_HEADS},              .storage = TK_STORED_HEAD_LOGS},
    {"ssm_alpha.weight",              "linear_attn.in_proj_a",       TK_USE_DELICATE,    TK_ROLE_DELTA_ALPHA,        SPLIT_RATES,         {WIDTH, DELTA_HEADS},       .storage = TK_STORED_HEAD_ROWS},
    {"ssm_beta.weight",               "linear_attn.in_proj_b",       TK_USE_DELICATE,    TK_ROLE_DELTA_BETA,         SPLIT_RATES,         {WIDTH, DELTA_HEADS},       .storage = TK_STORED_HEAD_ROWS},
    {"ssm_ba.weight",                 "linear_attn.in_proj_ba",      TK_USE_DELICATE,    TK_ROLE_DELTA_BETA_ALPHA,   FUSED_RATES,         {WIDTH, DELTA_RATES}},
    {"ssm_norm.weight",               "linear_attn.norm",            TK_USE_VECTOR,      TK_ROLE_DELTA_NORM,         DELTA_NET,           {DELTA_HEAD}},
    {"ssm_out.weight",                "linear_attn.out_proj",        TK_USE_FOLDABLE,    TK_ROLE_DELTA_OUT,          DELTA_NET,           {DELTA_VALUES, WIDTH},      .storage = TK_STORED_HEAD_COLUMNS},

    {"shortconv.in_proj.weight",      "conv.in_proj",                TK_USE_MATRIX,      TK_ROLE_CONV_IN,            SHORT_CONV,          {WIDTH, THREE_WIDTHS}},
    {"shortconv.conv.weight",         "conv.conv",                   TK_USE_CONVOLUTION, TK_ROLE_CONV,               SHORT_CONV,          {SHORT_KERNEL, WIDTH}},
    {"shortconv.out_proj.weight",     "conv.out_proj",               TK_USE_MATRIX,      TK_ROLE_CONV_OUT,           SHORT_CONV,          {WIDTH, WIDTH}},

    {"ffn_gate.weight",               "mlp.gate_proj",               TK_USE_FOLDABLE,    TK_ROLE_GATE,               SPLIT_DENSE,         {WIDTH, FFN}},
    {"ffn_up.weight",                 "mlp.up_proj",                 TK_USE_FOLDABLE,    TK_ROLE_UP,                 SPLIT_DENSE,         {WIDTH, FFN}},
    {"ffn_up.weight",                 "mlp.gate_up_proj",            TK_USE_FOLDABLE,    TK_ROLE_GATE_UP,            FUSED_DENSE,         {WIDTH, TWO_FFNS}},
    {"ffn_down.weight",               "mlp.down_proj",               TK_USE_FOLDABLE,    TK_ROLE_DOWN,               DENSE,               {FFN, WIDTH}},
    {"ffn_gate.bias",                 "mlp.gate_proj",               TK_USE_BIAS,        TK_ROLE_GATE,               DENSE_BIASES,        {FFN},                      MAY_LACK},
    {"ffn_up.bias",                   "mlp.up_proj",                 TK_USE_BIAS,        TK_ROLE_UP,                 DENSE_BIASES,        {FFN},                      MAY_LACK},
    {"ffn_down.bias",                 "mlp.down_proj",               TK_USE_BIAS,        TK_ROLE_DOWN,               DENSE_BIASES,        {WIDTH},                    MAY_LACK},

    {"ffn_gate_inp.weight",           "mlp.gate",                    TK_USE_DELICATE,    TK_ROLE_ROUTER,             EXPERTS,             {WIDTH, EXPERT_COUNT}},
    {"ffn_gate_exps.weight",          "gate_proj",                   TK_USE_FOLDABLE,    TK_ROLE_GATE,               SPLIT_EXPERTS,       {WIDTH, FFN, EXPERT_COUNT}, .storage = TK_STORED_EXPERTS},
    {"ffn_up_exps.weight",            "up_proj",                     TK_USE_FOLDABLE,    TK_ROLE_UP,                 SPLIT_EXPERTS,       {WIDTH, FFN, EXPERT_COUNT}, .storage = TK_STORED_EXPERTS},
    {"ffn_gate_up_exps.weight",       NULL,                          TK_USE_FOLDABLE,    TK_ROLE_GATE_UP,            FUSED_EXPERTS,       {WIDTH, TWO_FFNS, EXPERT_COUNT}},
    {"ffn_down_exps.weight",          "down_proj",                   TK_USE_FOLDABLE,    TK_ROLE_DOWN,               EXPERTS,             {FFN, WIDTH, EXPERT_COUNT}, .storage = TK_STORED_EXPERTS},
    {"ffn_gate_inp.bias",             "mlp.gate",                    TK_USE_BIAS,        TK_ROLE_ROUTER,             EXPERT_BIASES,       {EXPERT_COUNT}},
    {"ffn_gate_exps.bias",            "gate_proj",                   TK_USE_BIAS,        TK_ROLE_GATE,               EXPERT_BIASES,       {FFN, EXPERT_COUNT},        .storage = TK_STORED_EXPERTS},
    {"ffn_up_exps.bias",              "up_proj",                     TK_USE_BIAS,        TK_ROLE_UP,                 EXPERT_BIASES,       {FFN, EXPERT_COUNT},        .storage = TK_STORED_EXPERTS},
    {"ffn_down_exps.bias",            "down_proj",                   TK_USE_BIAS,        TK_ROLE_DOWN,               EXPERT_BIASES,       {WIDTH, EXPERT_COUNT},      .storage = TK_STORED_EXPERTS},
    {"ffn_gate_inp_shexp.weight",     "mlp.shared_expert_gate",      TK_USE_DELICATE,    TK_ROLE_SHARED_ROUTER,      SHARED_EXPERT,       {WIDTH}},
    {"ffn_gate_shexp.weight",         "mlp.shared_expert.gate_proj", TK_USE_FOLDABLE,    TK_ROLE_SHARED_GATE,        SHARED_EXPERT,       {WIDTH, SHARED_FFN}},
    {"ffn_up_shexp.weight",           "mlp.shared_expert.up_proj",   TK_USE_FOLDABLE,    TK_ROLE_SHARED_UP,          SHARED_EXPERT,       {WIDTH, SHARED_FFN}},
    {"ffn_down_shexp.weight",         "mlp.shared_expert.down_proj", TK_USE_FOLDABLE,    TK_ROLE_SHARED_DOWN,        SHARED_EXPERT,       {SHARED_FFN, WIDTH}},

    {"nextn.eh_proj.weight",          "mtp.fc",                      TK_USE_MATRIX,      TK_ROLE_NONE,               MTP,                 {TWO_WIDTHS, WIDTH}},
    {"nextn.enorm.weight",            "mtp.pre_fc_norm_embedding",   TK_USE_VECTOR,      TK_ROLE_NONE,               MTP,                 {WIDTH},                    .storage = TK_STORED_NORM},
    {"nextn.hnorm.weight",            "mtp.pre_fc_norm_hidden",      TK_USE_VECTOR,      TK_ROLE_NONE,               MTP,                 {WIDTH},                    .storage = TK_STORED_NORM},
    {"nextn.embed_tokens.weight",     NULL,                          TK_USE_LOOKUP,      TK_ROLE_NONE,               MTP,                 {WIDTH, VOCABULARY},        MAY_LACK},
    {"nextn.shared_head_head.weight", NULL,                          TK_USE_MATRIX,      TK_ROLE_NONE,               MTP,                 {WIDTH, VOCABULARY},        MAY_LACK},
    {"nextn.shared_head_norm.weight", "mtp.norm",                    TK_USE_VECTOR,      TK_ROLE_NONE,               MTP,                 {WIDTH},                    MAY_LACK, TK_STORED_NORM},
    {0},
};
/* clang-format on */

static bool has_part(const tk_hyperparameters *model, const tk_layer *layer, part which)
{
    const tk_attention *attention = &layer->attention;
    const tk_delta_net *delta = &layer->delta_net;
    const tk_ffn *ffn = &layer->ffn;
    bool attends = layer->mixer == TK_MIXER_ATTENTION,
         is_delta = layer->mixer == TK_MIXER_DELTA_NET;
    bool is_dense = ffn->kind == TK_FFN_DENSE, has_experts = ffn->kind == TK_FFN_EXPERTS;
    bool is_long_rope = model->rope.scaling == TK_SCALING_LONG_ROPE;
    const bool parts[] = {
        [ENDS] = true,
        [OUTPUT_NORM] = !layer->ends.norm_is_renamed,
        [RENAMED_OUTPUT_NORM] = layer->ends.norm_is_renamed,
        [OWN_HEAD] = layer->ends.head && !layer->ends.needs_head,
        [NEEDED_HEAD] = layer->ends.needs_head,
        [HEAD_BIAS] = layer->ends.head_bias,
        [ROPE_FREQS] = layer->ends.rope_factors && !is_long_rope,
        [LONG_ROPE] = layer->ends.long_rope || (layer->ends.rope_factors && is_long_rope),
        [CLASSIFIER] = layer->ends.classifier,
        [CLASSIFIER_BIAS] = layer->ends.classifier_bias,
        [ANY_LAYER] = true,
        [FFN_NORM] = !layer->ffn_norm_is_renamed,
        [POST_ATTENTION_NORM] = layer->ffn_norm_is_renamed,
        [POST_NORMS] = layer->has_post_norms,
        [MTP] = layer->is_mtp,
        [ATTENTION] = attends,
        [SPLIT_QKV] = attends && !attention->is_fused,
        [FUSED_QKV] = attends && attention->is_fused,
        [QK_NORMS] = attends && attention->has_qk_norms,
        [ATTENTION_SUB_NORM] = attends && attention->has_sub_norm,
        [OUTPUT_BIAS] = attends && attention->may_have_output_bias,
        [NEEDED_OUTPUT_BIAS] = attends && attention->needs_output_bias,
        [SINKS] = attends && attention->has_sinks,
        [SHORT_CONV] = layer->mixer == TK_MIXER_SHORT_CONV,
        [DELTA_NET] = is_delta,
        [SPLIT_QKVZ] = is_delta && !delta->is_fused,
        [FUSED_QKVZ] = is_delta && delta->is_fused,
        [SPLIT_RATES] = is_delta && !delta->has_fused_rates,
        [FUSED_RATES] = is_delta && delta->has_fused_rates,
        [DENSE] = is_dense,
        [SPLIT_DENSE] = is_dense && !ffn->is_fused,
        [FUSED_DENSE] = is_dense && ffn->is_fused,
        [DENSE_BIASES] = is_dense && ffn->may_have_biases,
        [FFN_SUB_NORM] = ffn->has_sub_norm,
        [EXPERTS] = has_experts,
        [SPLIT_EXPERTS] = has_experts && !ffn->is_fused,
        [FUSED_EXPERTS] = has_experts && ffn->is_fused,
        [EXPERT_BIASES] = ffn->has_expert_biases,
        [SHARED_EXPERT] = ffn->has_shared_expert,
    };
    return parts[which];
}

/* A size of 0 is unknown, and so is a sum with it. */
static uint64_t sum(uint64_t a, uint64_t b)
{
    return a && b ? a + b : 0;
}

static uint64_t size_of(const tk_hyperparameters *model, const tk_layer *layer, axis which)
{
    const tk_attention *a = &layer->attention;
    const tk_delta_net *d = &layer->delta_net;
    uint64_t queries = a->heads * a->key_size * (a->has_gate ? 2 : 1);
    uint64_t keys = a->kv_heads * a->key_size, values = a->kv_heads * a->value_size;
    uint64_t delta_values = d->value_heads * d->head_size;
    uint64_t delta_qkv = sum(2 * d->key_heads * d->head_size, delta_values);
    const uint64_t sizes[] = {
        [ONE] = 1,
        [ANY_SIZE] = 0,
        [VOCABULARY] = model->vocabulary,
        [WIDTH] = model->width,
        [TWO_WIDTHS] = 2 * model->width,
        [THREE_WIDTHS] = 3 * model->width,
        [ROPE_PAIRS] = model->rope.size / 2,
        [HEAD] = a->key_size,
        [HEADS] = a->heads,
        [ALL_HEADS] = a->heads * a->key_size,
        [QUERIES] = queries,
        [KEYS] = keys,
        [VALUES] = values,
        [QKV] = sum(queries, sum(keys, values)),
        [SHORT_KERNEL] = layer->conv_kernel,
        [CONV_KERNEL] = d->conv_kernel,
        [DELTA_HEAD] = d->head_size,
        [DELTA_HEADS] = d->value_heads,
        [DELTA_RATES] = 2 * d->value_heads,
        [DELTA_VALUES] = delta_values,
        [DELTA_QKV] = delta_qkv,
        [DELTA_QKVZ] = sum(delta_qkv, delta_values),
        [FFN] = layer->ffn.size,
        [TWO_FFNS] = 2 * layer->ffn.size,
        [SHARED_FFN] = layer->ffn.shared_size,
        [EXPERT_COUNT] = layer->ffn.experts,
    };
    return sizes[which];
}

/* A size that the keys do not give is taken from `tensor`. */
static tk_placement place_of(const tk_hyperparameters *model, const tk_layer *layer, const row *r,
                             const tk_tensor *tensor)
{
    tk_placement place = {r->role, r->use, {.rank = 1}, r->module, r->storage};
    for (uint32_t i = 0; i < TK_MAX_RANK; i++) {
        axis which = i < TK_COUNT(r->dims) ? r->dims[i] : ONE;
        uint64_t size = size_of(model, layer, which);
        place.shape.dims[i] = size ? size : tensor->dims[i];
        place.shape.rank = which == ONE ? place.shape.rank : i + 1;
    }
    return place;
}

static const row *rows_for(uint64_t index)
{
    return index == TK_NO_LAYER ? end_rows : layer_rows;
}

bool tk_place_tensor(const tk_hyperparameters *model, const tk_tensor *tensor, tk_placement *place)
{
    uint64_t index = TK_NO_LAYER;
    const char *rest = tk_name_in_layer(tensor->name, &index);
    tk_layer layer = tk_layer_of(model, index);
    for (const row *r = rows_for(index); r->name; r++) {
        if (strcmp(r->name, rest ? rest : tensor->name) == 0 && has_part(model, &layer, r->part)) {
            *place = place_of(model, &layer, r, tensor);
            return true;
        }
    }
    return false;
}

bool tk_next_tensor(const tk_hyperparameters *model, uint64_t index, size_t *cursor, tk_slot *slot)
{
    tk_layer layer = tk_layer_of(model, index);
    while (rows_for(index)[*cursor].name) {
        const row *r = &rows_for(index)[(*cursor)++];
        if (!has_part(model, &layer, r->part))
            continue;
        *slot = (tk_slot){index == TK_NO_LAYER ? tk_label_format("%s", r->name)
                                               : tk_name_for_layer(index, r->name),
                          place_of(model, &layer, r, &(tk_tensor){0}), r->presence == REQUIRED};
        return true;
    }
    return false;
}

bool tk_next_missing_tensor(const tk_hyperparameters *model, uint64_t index, size_t *cursor,
                            tk_label *name)
{
    for (tk_slot slot; tk_next_tensor(model, index, cursor, &slot);) {
        *name = slot.name;
        if (slot.is_required && !tk_header_tensor(model->header, name->text))
            return true;
    }
    return false;
}

tk_name_info tk_name_about(const char *name)
{
    uint64_t index = TK_NO_LAYER;
    const char *rest = tk_name_in_layer(name, &index);
    for (const row *r = rows_for(index); r->name; r++)
        if (strcmp(r->name, rest ? rest : name) == 0)
            return (tk_name_info){r->use, r->role, r->part == MTP};
    return (tk_name_info){TK_USE_UNKNOWN};
}
