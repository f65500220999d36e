#include "verify/slots.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>

enum { DEFAULT_ATTENTION_INTERVAL = 4 };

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

typedef struct slot {
    const char *name;
    unsigned traits; /* it exists where all of these hold */
    extent dims[3];
    bool is_optional;
} slot;

/* clang-format off */
static const slot slots[] = {
    {TK_EMBEDDING,                    TK_ENDS,                          {WIDTH, VOCABULARY}},
    {"output_norm.weight",            TK_ENDS,                          {WIDTH}},
    {TK_OUTPUT_HEAD,                  TK_ENDS,                          {WIDTH, VOCABULARY}, true},
    {"rope_freqs.weight",             TK_ENDS | TK_LLAMA,               {ROPE_PAIRS}, true},
    {"rope_factors_long.weight",      TK_ENDS | TK_LLAMA,               {FREE}, true},
    {"rope_factors_short.weight",     TK_ENDS | TK_LLAMA,               {FREE}, true},
    {"cls.output.weight",             TK_ENDS | TK_QWEN | TK_DENSE,     {WIDTH, FREE}, true},
    {"cls.output.bias",               TK_ENDS | TK_QWEN35 | TK_DENSE,   {FREE}, true},
    {"dense_2.weight",                TK_ENDS | TK_QWEN | TK_DENSE,     {WIDTH, FREE}, true},
    {"dense_2.bias",                  TK_ENDS | TK_QWEN | TK_DENSE,     {FREE}, true},

    {"attn_norm.weight",              TK_BLOCK,                         {WIDTH}},
    {"ffn_norm.weight",               TK_BLOCK | TK_UNIFORM,            {WIDTH}},
    {"post_attention_norm.weight",    TK_BLOCK | TK_HYBRID,             {WIDTH}},

    {"attn_q.weight",                 TK_ATTENTION | TK_SPLIT_MIXER,    {WIDTH, QUERIES}},
    {"attn_k.weight",                 TK_ATTENTION | TK_SPLIT_MIXER,    {WIDTH, KEYS}},
    {"attn_v.weight",                 TK_ATTENTION | TK_SPLIT_MIXER,    {WIDTH, VALUES}},
    {"attn_qkv.weight",               TK_ATTENTION | TK_JOINT_MIXER,    {WIDTH, QKV}},
    {"attn_qkv.bias",                 TK_ATTENTION | TK_JOINT_MIXER,    {QKV}, true},
    {"attn_q.bias",                   TK_ATTENTION,                     {QUERIES}, true},
    {"attn_k.bias",                   TK_ATTENTION,                     {KEYS}, true},
    {"attn_v.bias",                   TK_ATTENTION,                     {VALUES}, true},
    {"attn_q_norm.weight",            TK_ATTENTION | TK_QWEN,           {HEAD}},
    {"attn_k_norm.weight",            TK_ATTENTION | TK_QWEN,           {HEAD}},
    {"attn_output.weight",            TK_ATTENTION,                     {HEADS, WIDTH}},
    {"attn_output.bias",              TK_ATTENTION | TK_LLAMA,          {WIDTH}, true},

    {"attn_qkv.weight",               TK_DELTA | TK_SPLIT_MIXER,        {WIDTH, DELTA_QKV}},
    {"attn_gate.weight",              TK_DELTA | TK_SPLIT_MIXER,        {WIDTH, DELTA_VALUES}},
    {"ssm_in.weight",                 TK_DELTA | TK_JOINT_MIXER,        {WIDTH, DELTA_QKVZ}},
    {"ssm_conv1d.weight",             TK_DELTA,                         {TAPS, DELTA_QKV}},
    {"ssm_dt.bias",                   TK_DELTA,                         {DELTA_HEADS}},
    {"ssm_a",                         TK_DELTA,                         {DELTA_HEADS}},
    {"ssm_alpha.weight",              TK_DELTA | TK_QWEN35,             {WIDTH, DELTA_HEADS}},
    {"ssm_beta.weight",               TK_DELTA | TK_QWEN35,             {WIDTH, DELTA_HEADS}},
    {"ssm_ba.weight",                 TK_DELTA | TK_QWEN_NEXT,          {WIDTH, TWO_DELTA_HEADS}},
    {"ssm_norm.weight",               TK_DELTA,                         {DELTA_HEAD}},
    {"ssm_out.weight",                TK_DELTA,                         {DELTA_VALUES, WIDTH}},

    {"ffn_gate.weight",               TK_BLOCK | TK_DENSE,              {WIDTH, FEED}},
    {"ffn_up.weight",                 TK_BLOCK | TK_DENSE,              {WIDTH, FEED}},
    {"ffn_down.weight",               TK_BLOCK | TK_DENSE,              {FEED, WIDTH}},
    {"ffn_gate.bias",                 TK_BLOCK | TK_DENSE | TK_LLAMA,   {FEED}, true},
    {"ffn_up.bias",                   TK_BLOCK | TK_DENSE | TK_LLAMA,   {FEED}, true},
    {"ffn_down.bias",                 TK_BLOCK | TK_DENSE | TK_LLAMA,   {WIDTH}, true},

    {"ffn_gate_inp.weight",           TK_BLOCK | TK_SPARSE,             {WIDTH, EXPERTS}},
    {"ffn_gate_exps.weight",          TK_SPLIT_EXPERTS,                 {WIDTH, EXPERT_FEED, EXPERTS}},
    {"ffn_up_exps.weight",            TK_SPLIT_EXPERTS,                 {WIDTH, EXPERT_FEED, EXPERTS}},
    {"ffn_gate_up_exps.weight",       TK_JOINT_EXPERTS,                 {WIDTH, TWO_EXPERT_FEEDS, EXPERTS}},
    {"ffn_down_exps.weight",          TK_BLOCK | TK_SPARSE,             {EXPERT_FEED, WIDTH, EXPERTS}},
    {"ffn_gate_inp_shexp.weight",     TK_BLOCK | TK_SPARSE | TK_HYBRID, {WIDTH}},
    {"ffn_gate_shexp.weight",         TK_BLOCK | TK_SPARSE | TK_HYBRID, {WIDTH, SHARED_FEED}},
    {"ffn_up_shexp.weight",           TK_BLOCK | TK_SPARSE | TK_HYBRID, {WIDTH, SHARED_FEED}},
    {"ffn_down_shexp.weight",         TK_BLOCK | TK_SPARSE | TK_HYBRID, {SHARED_FEED, WIDTH}},

    {"nextn.eh_proj.weight",          TK_MTP,                           {TWO_WIDTHS, WIDTH}},
    {"nextn.enorm.weight",            TK_MTP,                           {WIDTH}},
    {"nextn.hnorm.weight",            TK_MTP,                           {WIDTH}},
    {"nextn.embed_tokens.weight",     TK_MTP,                           {WIDTH, VOCABULARY}, true},
    {"nextn.shared_head_head.weight", TK_MTP,                           {WIDTH, VOCABULARY}, true},
    {"nextn.shared_head_norm.weight", TK_MTP,                           {WIDTH}, true},
};
/* clang-format on */

static uint64_t sum(uint64_t a, uint64_t b)
{
    return a && b ? a + b : 0;
}

static uint64_t size_of(extent which, const tk_sizes *s, unsigned traits)
{
    uint64_t queries = s->heads * s->key_size * (traits & TK_HYBRID ? 2 : 1);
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
        [ROPE_PAIRS] = s->rope_pairs,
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

static const slot *find(const char *name, unsigned traits)
{
    for (const slot *s = slots; s < slots + TK_COUNT(slots); s++)
        if (!(s->traits & ~traits) && strcmp(s->name, name) == 0)
            return s;
    return NULL;
}

bool tk_slot_shape(const char *name, unsigned traits, const tk_sizes *sizes,
                   const tk_tensor *tensor, tk_tensor *wanted)
{
    const slot *s = find(name, traits);
    *wanted = (tk_tensor){.rank = 1};
    for (uint32_t i = 0; s && i < TK_MAX_RANK; i++) {
        extent which = i < TK_COUNT(s->dims) ? s->dims[i] : ONE;
        uint64_t size = size_of(which, sizes, traits);
        wanted->dims[i] = size ? size : tensor->dims[i];
        wanted->rank = which == ONE ? wanted->rank : i + 1;
    }
    return s != NULL;
}

const char *tk_next_required(unsigned traits, size_t *cursor)
{
    while (*cursor < TK_COUNT(slots)) {
        const slot *s = &slots[(*cursor)++];
        if (!(s->traits & ~traits) && !s->is_optional)
            return s->name;
    }
    return NULL;
}

tk_label tk_name_for_block(uint64_t block, const char *name)
{
    return tk_label_format("blk.%" PRIu64 ".%s", block, name);
}

bool tk_block_is_delta(const tk_header *header, uint64_t block)
{
    const tk_value *listed = tk_header_get_arch(header, "attention.recurrent_layers");
    if (listed && listed->type == TK_VALUE_ARRAY && block < listed->count &&
        tk_value_type_width(listed->item_type) > 0)
        return listed->data[block * tk_value_type_width(listed->item_type)] != 0;
    const tk_value *given = tk_header_get_arch(header, "full_attention_interval");
    uint64_t interval = listed || given ? 0 : DEFAULT_ATTENTION_INTERVAL;
    if (!listed)
        tk_value_uint(given, &interval);
    return interval
               ? (block + 1) % interval != 0
               : tk_header_tensor(header, tk_name_for_block(block, "ssm_out.weight").text) != NULL;
}
