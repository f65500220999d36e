#include "model/schema.h"

#include "core/bytes.h"
#include "model/names.h"

typedef enum extent {
    ONE,
    FREE,
    VOCABULARY,
    WIDTH,
    TWO_WIDTHS,
    FEED,
    EXPERTS,
    EXPERT_FEED,
    TWO_EXPERT_FEEDS,
    SHARED_FEED,
    ROPE_PAIRS,
    HEAD,
    QUERIES, /* with their gates */
    KEYS,
    VALUES,
    QKV,
    HEADS,
    TAPS,
    DELTA_HEAD,
    DELTA_HEADS,
    TWO_DELTA_HEADS,
    DELTA_VALUES,
    DELTA_QKV,
    DELTA_QKVZ,
} extent;

typedef struct entry {
    const char *name;
    tk_use use;
    tk_role role;
    tk_traits traits;
    extent dims[3];
    enum { REQUIRED, MAY_LACK } presence;
} entry;

/* clang-format off */
static const entry schema[] = {
    {TK_EMBEDDING,                    TK_USE_LOOKUP,      TK_ROLE_EMBEDDING,     TK_ENDS,                                 {WIDTH, VOCABULARY}},
    {"output_norm.weight",            TK_USE_VECTOR,      TK_ROLE_OUTPUT_NORM,   TK_ENDS,                                 {WIDTH}},
    {TK_OUTPUT_HEAD,                  TK_USE_FOLDABLE,    TK_ROLE_OUTPUT,        TK_ENDS | TK_OWN_HEAD,                   {WIDTH, VOCABULARY}, MAY_LACK},
    {"output.bias",                   TK_USE_BIAS,        TK_ROLE_NONE,          TK_ENDS | TK_HEAD_BIAS,                  {VOCABULARY}, MAY_LACK},
    {TK_ROPE_DIVISORS,                TK_USE_VECTOR,      TK_ROLE_ROPE_FACTORS,  TK_ENDS | TK_ROPE_FACTORS,               {ROPE_PAIRS}, MAY_LACK},
    {"rope_factors_long.weight",      TK_USE_VECTOR,      TK_ROLE_NONE,          TK_ENDS | TK_LONG_ROPE,                  {ROPE_PAIRS}, MAY_LACK},
    {"rope_factors_short.weight",     TK_USE_VECTOR,      TK_ROLE_NONE,          TK_ENDS | TK_LONG_ROPE,                  {ROPE_PAIRS}, MAY_LACK},
    {"cls.output.weight",             TK_USE_MATRIX,      TK_ROLE_NONE,          TK_ENDS | TK_CLASSIFIER,                 {WIDTH, FREE}, MAY_LACK},
    {"cls.output.bias",               TK_USE_BIAS,        TK_ROLE_NONE,          TK_ENDS | TK_CLASSIFIER | TK_HYBRID,     {FREE}, MAY_LACK},
    {"dense_2.weight",                TK_USE_MATRIX,      TK_ROLE_NONE,          TK_ENDS | TK_CLASSIFIER,                 {WIDTH, FREE}, MAY_LACK},
    {"dense_2.bias",                  TK_USE_BIAS,        TK_ROLE_NONE,          TK_ENDS | TK_CLASSIFIER,                 {FREE}, MAY_LACK},

    {"attn_norm.weight",              TK_USE_VECTOR,      TK_ROLE_MIXER_NORM,    TK_LAYER,                                {WIDTH}},
    {"ffn_norm.weight",               TK_USE_VECTOR,      TK_ROLE_FEED_NORM,     TK_LAYER | TK_UNIFORM,                   {WIDTH}},
    {"post_attention_norm.weight",    TK_USE_VECTOR,      TK_ROLE_FEED_NORM,     TK_LAYER | TK_HYBRID,                    {WIDTH}},
    {"attn_sub_norm.weight",          TK_USE_VECTOR,      TK_ROLE_ATTENTION_SUB_NORM, TK_LAYER | TK_SUB_NORMS,            {HEADS}},
    {"ffn_sub_norm.weight",           TK_USE_VECTOR,      TK_ROLE_FEED_SUB_NORM, TK_LAYER | TK_SUB_NORMS,                 {FEED}},

    {"attn_q.weight",                 TK_USE_FOLDABLE,    TK_ROLE_QUERY,         TK_ATTENTION | TK_SPLIT_MIXER,           {WIDTH, QUERIES}},
    {"attn_k.weight",                 TK_USE_FOLDABLE,    TK_ROLE_KEY,           TK_ATTENTION | TK_SPLIT_MIXER,           {WIDTH, KEYS}},
    {"attn_v.weight",                 TK_USE_FOLDABLE,    TK_ROLE_VALUE,         TK_ATTENTION | TK_SPLIT_MIXER,           {WIDTH, VALUES}},
    {"attn_qkv.weight",               TK_USE_FOLDABLE,    TK_ROLE_NONE,          TK_ATTENTION | TK_JOINT_MIXER,           {WIDTH, QKV}},
    {"attn_qkv.bias",                 TK_USE_BIAS,        TK_ROLE_NONE,          TK_ATTENTION | TK_JOINT_MIXER,           {QKV}, MAY_LACK},
    {"attn_q.bias",                   TK_USE_BIAS,        TK_ROLE_QUERY,         TK_ATTENTION,                            {QUERIES}, MAY_LACK},
    {"attn_k.bias",                   TK_USE_BIAS,        TK_ROLE_KEY,           TK_ATTENTION,                            {KEYS}, MAY_LACK},
    {"attn_v.bias",                   TK_USE_BIAS,        TK_ROLE_VALUE,         TK_ATTENTION,                            {VALUES}, MAY_LACK},
    {"attn_q_norm.weight",            TK_USE_VECTOR,      TK_ROLE_QUERY_NORM,    TK_ATTENTION | TK_HEAD_NORMS,            {HEAD}},
    {"attn_k_norm.weight",            TK_USE_VECTOR,      TK_ROLE_KEY_NORM,      TK_ATTENTION | TK_HEAD_NORMS,            {HEAD}},
    {"attn_output.weight",            TK_USE_FOLDABLE,    TK_ROLE_ATTENTION_OUT, TK_ATTENTION,                            {HEADS, WIDTH}},
    {"attn_output.bias",              TK_USE_BIAS,        TK_ROLE_ATTENTION_OUT, TK_ATTENTION | TK_OUTPUT_BIASES,         {WIDTH}, MAY_LACK},

    {"attn_qkv.weight",               TK_USE_FOLDABLE,    TK_ROLE_DELTA_QKV,     TK_DELTA | TK_SPLIT_MIXER,               {WIDTH, DELTA_QKV}},
    {"attn_gate.weight",              TK_USE_FOLDABLE,    TK_ROLE_DELTA_GATE,    TK_DELTA | TK_SPLIT_MIXER,               {WIDTH, DELTA_VALUES}},
    {"ssm_in.weight",                 TK_USE_MATRIX,      TK_ROLE_DELTA_QKVZ,    TK_DELTA | TK_JOINT_MIXER,               {WIDTH, DELTA_QKVZ}},
    {"ssm_conv1d.weight",             TK_USE_CONVOLUTION, TK_ROLE_DELTA_TAPS,    TK_DELTA,                                {TAPS, DELTA_QKV}},
    {"ssm_dt.bias",                   TK_USE_BIAS,        TK_ROLE_DELTA_ALPHA,   TK_DELTA,                                {DELTA_HEADS}},
    {"ssm_a",                         TK_USE_VECTOR,      TK_ROLE_DELTA_RATE,    TK_DELTA,                                {DELTA_HEADS}},
    {"ssm_alpha.weight",              TK_USE_DELICATE,    TK_ROLE_DELTA_ALPHA,   TK_DELTA | TK_SPLIT_RATES,               {WIDTH, DELTA_HEADS}},
    {"ssm_beta.weight",               TK_USE_DELICATE,    TK_ROLE_DELTA_BETA,    TK_DELTA | TK_SPLIT_RATES,               {WIDTH, DELTA_HEADS}},
    {"ssm_ba.weight",                 TK_USE_DELICATE,    TK_ROLE_DELTA_BETA_ALPHA, TK_DELTA | TK_JOINT_RATES,               {WIDTH, TWO_DELTA_HEADS}},
    {"ssm_norm.weight",               TK_USE_VECTOR,      TK_ROLE_DELTA_NORM,    TK_DELTA,                                {DELTA_HEAD}},
    {"ssm_out.weight",                TK_USE_FOLDABLE,    TK_ROLE_DELTA_OUT,     TK_DELTA,                                {DELTA_VALUES, WIDTH}},

    {"ffn_gate.weight",               TK_USE_FOLDABLE,    TK_ROLE_GATE,          TK_LAYER | TK_DENSE,                     {WIDTH, FEED}},
    {"ffn_up.weight",                 TK_USE_FOLDABLE,    TK_ROLE_UP,            TK_LAYER | TK_DENSE,                     {WIDTH, FEED}},
    {"ffn_down.weight",               TK_USE_FOLDABLE,    TK_ROLE_DOWN,          TK_LAYER | TK_DENSE,                     {FEED, WIDTH}},
    {"ffn_gate.bias",                 TK_USE_BIAS,        TK_ROLE_GATE,          TK_LAYER | TK_DENSE | TK_OUTPUT_BIASES,  {FEED}, MAY_LACK},
    {"ffn_up.bias",                   TK_USE_BIAS,        TK_ROLE_UP,            TK_LAYER | TK_DENSE | TK_OUTPUT_BIASES,  {FEED}, MAY_LACK},
    {"ffn_down.bias",                 TK_USE_BIAS,        TK_ROLE_DOWN,          TK_LAYER | TK_DENSE | TK_OUTPUT_BIASES,  {WIDTH}, MAY_LACK},

    {"ffn_gate_inp.weight",           TK_USE_DELICATE,    TK_ROLE_ROUTER,        TK_LAYER | TK_SPARSE,                    {WIDTH, EXPERTS}},
    {"ffn_gate_exps.weight",          TK_USE_FOLDABLE,    TK_ROLE_GATE,          TK_SPLIT_EXPERTS,                        {WIDTH, EXPERT_FEED, EXPERTS}},
    {"ffn_up_exps.weight",            TK_USE_FOLDABLE,    TK_ROLE_UP,            TK_SPLIT_EXPERTS,                        {WIDTH, EXPERT_FEED, EXPERTS}},
    {"ffn_gate_up_exps.weight",       TK_USE_FOLDABLE,    TK_ROLE_GATE_UP,       TK_JOINT_EXPERTS,                        {WIDTH, TWO_EXPERT_FEEDS, EXPERTS}},
    {"ffn_down_exps.weight",          TK_USE_FOLDABLE,    TK_ROLE_DOWN,          TK_LAYER | TK_SPARSE,                    {EXPERT_FEED, WIDTH, EXPERTS}},
    {"ffn_gate_inp_shexp.weight",     TK_USE_DELICATE,    TK_ROLE_SHARED_ROUTER, TK_LAYER | TK_SHARED_EXPERT,             {WIDTH}},
    {"ffn_gate_shexp.weight",         TK_USE_FOLDABLE,    TK_ROLE_SHARED_GATE,   TK_LAYER | TK_SHARED_EXPERT,             {WIDTH, SHARED_FEED}},
    {"ffn_up_shexp.weight",           TK_USE_FOLDABLE,    TK_ROLE_SHARED_UP,     TK_LAYER | TK_SHARED_EXPERT,             {WIDTH, SHARED_FEED}},
    {"ffn_down_shexp.weight",         TK_USE_FOLDABLE,    TK_ROLE_SHARED_DOWN,   TK_LAYER | TK_SHARED_EXPERT,             {SHARED_FEED, WIDTH}},

    {"nextn.eh_proj.weight",          TK_USE_MATRIX,      TK_ROLE_NONE,          TK_MTP,                                  {TWO_WIDTHS, WIDTH}},
    {"nextn.enorm.weight",            TK_USE_VECTOR,      TK_ROLE_NONE,          TK_MTP,                                  {WIDTH}},
    {"nextn.hnorm.weight",            TK_USE_VECTOR,      TK_ROLE_NONE,          TK_MTP,                                  {WIDTH}},
    {"nextn.embed_tokens.weight",     TK_USE_LOOKUP,      TK_ROLE_NONE,          TK_MTP,                                  {WIDTH, VOCABULARY}, MAY_LACK},
    {"nextn.shared_head_head.weight", TK_USE_MATRIX,      TK_ROLE_NONE,          TK_MTP,                                  {WIDTH, VOCABULARY}, MAY_LACK},
    {"nextn.shared_head_norm.weight", TK_USE_VECTOR,      TK_ROLE_NONE,          TK_MTP,                                  {WIDTH}, MAY_LACK},
};
/* clang-format on */

static uint64_t sum(uint64_t a, uint64_t b)
{
    return a && b ? a + b : 0;
}

static uint64_t size_of(extent which, const tk_hyperparameters *s)
{
    uint64_t queries = s->heads * s->key_size * (s->traits & TK_HYBRID ? 2 : 1);
    uint64_t keys = s->kv_heads * s->key_size, values = s->kv_heads * s->value_size;
    uint64_t delta_values = s->delta_value_heads * s->delta_size;
    uint64_t delta_qkv = sum(2 * s->delta_key_heads * s->delta_size, delta_values);
    const uint64_t sizes[] = {
        [ONE] = 1,
        [FREE] = 0,
        [VOCABULARY] = s->vocabulary,
        [WIDTH] = s->width,
        [TWO_WIDTHS] = 2 * s->width,
        [FEED] = s->feed,
        [EXPERTS] = s->experts,
        [EXPERT_FEED] = s->expert_feed,
        [TWO_EXPERT_FEEDS] = 2 * s->expert_feed,
        [SHARED_FEED] = s->shared_feed,
        [ROPE_PAIRS] = s->rope.size / 2,
        [HEAD] = s->key_size,
        [QUERIES] = queries,
        [KEYS] = keys,
        [VALUES] = values,
        [QKV] = sum(queries, sum(keys, values)),
        [HEADS] = s->heads * s->key_size,
        [TAPS] = s->delta_taps,
        [DELTA_HEAD] = s->delta_size,
        [DELTA_HEADS] = s->delta_value_heads,
        [TWO_DELTA_HEADS] = 2 * s->delta_value_heads,
        [DELTA_VALUES] = delta_values,
        [DELTA_QKV] = delta_qkv,
        [DELTA_QKVZ] = sum(delta_qkv, delta_values),
    };
    return sizes[which];
}

static tk_tensor shape_of(const entry *e, const tk_hyperparameters *model, const tk_tensor *tensor)
{
    tk_tensor shape = {.rank = 1};
    for (uint32_t i = 0; i < TK_MAX_RANK; i++) {
        extent which = i < TK_COUNT(e->dims) ? e->dims[i] : ONE;
        uint64_t size = size_of(which, model);
        shape.dims[i] = size ? size : tensor->dims[i];
        shape.rank = which == ONE ? shape.rank : i + 1;
    }
    return shape;
}

bool tk_schema_place(const tk_hyperparameters *model, const tk_tensor *tensor, tk_placement *place)
{
    uint64_t layer = 0;
    const char *rest = tk_name_in_layer(tensor->name, &layer), *name = rest ? rest : tensor->name;
    tk_traits traits = rest ? tk_layer_traits(model, layer) : model->traits | TK_ENDS;
    for (const entry *e = schema; e < schema + TK_COUNT(schema); e++) {
        if (tk_has_traits(traits, e->traits) && strcmp(e->name, name) == 0) {
            *place = (tk_placement){e->role, e->use, shape_of(e, model, tensor)};
            return true;
        }
    }
    return false;
}

bool tk_schema_next(const tk_hyperparameters *model, uint64_t layer, size_t *cursor, tk_slot *slot)
{
    tk_traits traits =
        layer == TK_NO_LAYER ? model->traits | TK_ENDS : tk_layer_traits(model, layer);
    while (*cursor < TK_COUNT(schema)) {
        const entry *e = &schema[(*cursor)++];
        if (!tk_has_traits(traits, e->traits))
            continue;
        *slot = (tk_slot){layer == TK_NO_LAYER ? tk_label_format("%s", e->name)
                                               : tk_name_for_layer(layer, e->name),
                          {e->role, e->use, shape_of(e, model, &(tk_tensor){0})},
                          e->presence == REQUIRED};
        return true;
    }
    return false;
}

bool tk_schema_next_missing(const tk_hyperparameters *model, uint64_t layer, size_t *cursor,
                            tk_label *name)
{
    for (tk_slot slot; tk_schema_next(model, layer, cursor, &slot);) {
        *name = slot.name;
        if (slot.is_required && !tk_header_tensor(model->header, name->text))
            return true;
    }
    return false;
}

tk_name_info tk_name_about(const char *name)
{
    const char *rest = tk_name_in_layer(name, &(uint64_t){0});
    for (const entry *e = schema; e < schema + TK_COUNT(schema); e++)
        if (!rest != !(e->traits & TK_ENDS) && strcmp(e->name, rest ? rest : name) == 0)
            return (tk_name_info){e->use, e->role, (e->traits & TK_MTP) != 0};
    return (tk_name_info){TK_USE_UNKNOWN};
}
