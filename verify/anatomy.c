/* The tensors that each architecture has, and their shapes, as llama.cpp's loader demands them.
 * A size whose key is missing or faulty is 0 here, and matches anything: that fault has a finding
 * of its own. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>

enum { MAX_BLOCKS = 512, DEFAULT_ATTENTION_INTERVAL = 4 };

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
    EXTENT_COUNT
} extent;

/* The traits that differ from block to block. */
enum {
    ENDS = TK_LAST_TRAIT << 1,
    BLOCK = ENDS << 1,
    MTP = ENDS << 2,
    ATTENTION = ENDS << 3,
    DELTA = ENDS << 4,
    JOINT_MIXER = ENDS << 5, /* one matrix feeds the whole attention, or delta net */
    SPLIT_MIXER = ENDS << 6,
    JOINT_EXPERTS = ENDS << 7,
    SPLIT_EXPERTS = ENDS << 8,
};

typedef struct slot {
    const char *name;
    unsigned traits; /* it exists where all of these hold */
    extent dims[3];
    bool is_optional;
} slot;

/* clang-format off */
static const slot slots[] = {
    {TK_EMBEDDING,                    ENDS,                          {WIDTH, VOCABULARY}},
    {"output_norm.weight",            ENDS,                          {WIDTH}},
    {TK_OUTPUT_HEAD,                  ENDS,                          {WIDTH, VOCABULARY}, true},
    {"rope_freqs.weight",             ENDS | TK_LLAMA,               {FREE}, true},
    {"rope_factors_long.weight",      ENDS | TK_LLAMA,               {FREE}, true},
    {"rope_factors_short.weight",     ENDS | TK_LLAMA,               {FREE}, true},
    {"cls.output.weight",             ENDS | TK_QWEN | TK_DENSE,     {WIDTH, FREE}, true},
    {"cls.output.bias",               ENDS | TK_QWEN35 | TK_DENSE,   {FREE}, true},
    {"dense_2.weight",                ENDS | TK_QWEN | TK_DENSE,     {WIDTH, FREE}, true},
    {"dense_2.bias",                  ENDS | TK_QWEN | TK_DENSE,     {FREE}, true},

    {"attn_norm.weight",              BLOCK,                         {WIDTH}},
    {"ffn_norm.weight",               BLOCK | TK_UNIFORM,            {WIDTH}},
    {"post_attention_norm.weight",    BLOCK | TK_HYBRID,             {WIDTH}},

    {"attn_q.weight",                 ATTENTION | SPLIT_MIXER,       {WIDTH, QUERIES}},
    {"attn_k.weight",                 ATTENTION | SPLIT_MIXER,       {WIDTH, KEYS}},
    {"attn_v.weight",                 ATTENTION | SPLIT_MIXER,       {WIDTH, VALUES}},
    {"attn_qkv.weight",               ATTENTION | JOINT_MIXER,       {WIDTH, QKV}},
    {"attn_qkv.bias",                 ATTENTION | JOINT_MIXER,       {QKV}, true},
    {"attn_q.bias",                   ATTENTION,                     {QUERIES}, true},
    {"attn_k.bias",                   ATTENTION,                     {KEYS}, true},
    {"attn_v.bias",                   ATTENTION,                     {VALUES}, true},
    {"attn_q_norm.weight",            ATTENTION | TK_QWEN,           {HEAD}},
    {"attn_k_norm.weight",            ATTENTION | TK_QWEN,           {HEAD}},
    {"attn_output.weight",            ATTENTION,                     {HEADS, WIDTH}},
    {"attn_output.bias",              ATTENTION | TK_LLAMA,          {WIDTH}, true},

    {"attn_qkv.weight",               DELTA | SPLIT_MIXER,           {WIDTH, DELTA_QKV}},
    {"attn_gate.weight",              DELTA | SPLIT_MIXER,           {WIDTH, DELTA_VALUES}},
    {"ssm_in.weight",                 DELTA | JOINT_MIXER,           {WIDTH, DELTA_QKVZ}},
    {"ssm_conv1d.weight",             DELTA,                         {TAPS, DELTA_QKV}},
    {"ssm_dt.bias",                   DELTA,                         {DELTA_HEADS}},
    {"ssm_a",                         DELTA,                         {DELTA_HEADS}},
    {"ssm_alpha.weight",              DELTA | TK_QWEN35,             {WIDTH, DELTA_HEADS}},
    {"ssm_beta.weight",               DELTA | TK_QWEN35,             {WIDTH, DELTA_HEADS}},
    {"ssm_ba.weight",                 DELTA | TK_QWEN_NEXT,          {WIDTH, TWO_DELTA_HEADS}},
    {"ssm_norm.weight",               DELTA,                         {DELTA_HEAD}},
    {"ssm_out.weight",                DELTA,                         {DELTA_VALUES, WIDTH}},

    {"ffn_gate.weight",               BLOCK | TK_DENSE,              {WIDTH, FEED}},
    {"ffn_up.weight",                 BLOCK | TK_DENSE,              {WIDTH, FEED}},
    {"ffn_down.weight",               BLOCK | TK_DENSE,              {FEED, WIDTH}},
    {"ffn_gate.bias",                 BLOCK | TK_DENSE | TK_LLAMA,   {FEED}, true},
    {"ffn_up.bias",                   BLOCK | TK_DENSE | TK_LLAMA,   {FEED}, true},
    {"ffn_down.bias",                 BLOCK | TK_DENSE | TK_LLAMA,   {WIDTH}, true},

    {"ffn_gate_inp.weight",           BLOCK | TK_SPARSE,             {WIDTH, EXPERTS}},
    {"ffn_gate_exps.weight",          SPLIT_EXPERTS,                 {WIDTH, EXPERT_FEED, EXPERTS}},
    {"ffn_up_exps.weight",            SPLIT_EXPERTS,                 {WIDTH, EXPERT_FEED, EXPERTS}},
    {"ffn_gate_up_exps.weight",       JOINT_EXPERTS,                 {WIDTH, TWO_EXPERT_FEEDS, EXPERTS}},
    {"ffn_down_exps.weight",          BLOCK | TK_SPARSE,             {EXPERT_FEED, WIDTH, EXPERTS}},
    {"ffn_gate_inp_shexp.weight",     BLOCK | TK_SPARSE | TK_HYBRID, {WIDTH}},
    {"ffn_gate_shexp.weight",         BLOCK | TK_SPARSE | TK_HYBRID, {WIDTH, SHARED_FEED}},
    {"ffn_up_shexp.weight",           BLOCK | TK_SPARSE | TK_HYBRID, {WIDTH, SHARED_FEED}},
    {"ffn_down_shexp.weight",         BLOCK | TK_SPARSE | TK_HYBRID, {SHARED_FEED, WIDTH}},

    {"nextn.eh_proj.weight",          MTP,                           {TWO_WIDTHS, WIDTH}},
    {"nextn.enorm.weight",            MTP,                           {WIDTH}},
    {"nextn.hnorm.weight",            MTP,                           {WIDTH}},
    {"nextn.embed_tokens.weight",     MTP,                           {WIDTH, VOCABULARY}, true},
    {"nextn.shared_head_head.weight", MTP,                           {WIDTH, VOCABULARY}, true},
    {"nextn.shared_head_norm.weight", MTP,                           {WIDTH}, true},
};
/* clang-format on */

typedef struct anatomy {
    const tk_header *header;
    unsigned traits;
    uint64_t sizes[EXTENT_COUNT];
    uint64_t blocks, trunk;   /* as declared: all, and those before the MTP blocks */
    uint64_t end;             /* past the last block that has a tensor */
    bool present[MAX_BLOCKS]; /* a block has a tensor */
    tk_report *report;
} anatomy;

/* Of a per-block array, the loader takes the first item for every shape. */
static uint64_t size_of(const anatomy *a, const char *suffix, uint64_t fallback)
{
    const tk_value *value = tk_header_get_arch(a->header, suffix);
    if (!value)
        return fallback;
    tk_value rest = *value, item = *value;
    uint64_t size = 0;
    if (value->type != TK_VALUE_ARRAY || tk_value_next(&rest, &item))
        tk_value_uint(&item, &size);
    return size;
}

static uint64_t sum(uint64_t a, uint64_t b)
{
    return a && b ? a + b : 0;
}

static void read_mixer_sizes(anatomy *a)
{
    uint64_t *s = a->sizes, heads = size_of(a, "attention.head_count", 0);
    uint64_t kv_heads = size_of(a, "attention.head_count_kv", heads);
    uint64_t share = heads ? s[WIDTH] / heads : 0;
    s[HEAD] = size_of(a, "attention.key_length", share);
    s[HEADS] = heads * s[HEAD];
    s[QUERIES] = s[HEADS] * (a->traits & TK_HYBRID ? 2 : 1);
    s[KEYS] = kv_heads * s[HEAD];
    s[VALUES] = kv_heads * size_of(a, "attention.value_length", share);
    s[QKV] = sum(s[QUERIES], sum(s[KEYS], s[VALUES]));

    s[TAPS] = size_of(a, "ssm.conv_kernel", 0);
    s[DELTA_HEAD] = size_of(a, "ssm.state_size", 0);
    s[DELTA_HEADS] = size_of(a, "ssm.time_step_rank", 0);
    s[TWO_DELTA_HEADS] = 2 * s[DELTA_HEADS];
    s[DELTA_VALUES] = s[DELTA_HEADS] * s[DELTA_HEAD];
    s[DELTA_QKV] = sum(2 * size_of(a, "ssm.group_count", 0) * s[DELTA_HEAD], s[DELTA_VALUES]);
    s[DELTA_QKVZ] = sum(s[DELTA_QKV], s[DELTA_VALUES]);
}

static void read_sizes(anatomy *a)
{
    const tk_tensor *embedding = tk_header_tensor(a->header, TK_EMBEDDING);
    uint64_t *s = a->sizes, used = size_of(a, "expert_used_count", 0);
    s[ONE] = 1;
    s[VOCABULARY] = embedding ? embedding->dims[1] : 0;
    s[WIDTH] = size_of(a, "embedding_length", 0);
    s[TWO_WIDTHS] = 2 * s[WIDTH];
    s[FEED] = size_of(a, "feed_forward_length", 0);
    s[EXPERTS] = size_of(a, "expert_count", 0);
    s[EXPERT_FEED] = a->traits & TK_LLAMA
                         ? s[FEED]
                         : size_of(a, "expert_feed_forward_length", used ? s[FEED] / used : 0);
    s[TWO_EXPERT_FEEDS] = 2 * s[EXPERT_FEED];
    s[SHARED_FEED] = size_of(a, "expert_shared_feed_forward_length", s[FEED]);
    read_mixer_sizes(a);
}

static tk_label name_in(uint64_t block, const char *name)
{
    return tk_label_format("blk.%" PRIu64 ".%s", block, name);
}

static bool has(const anatomy *a, uint64_t block, const char *name)
{
    return tk_header_tensor(a->header, name_in(block, name).text) != NULL;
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
    return interval ? (block + 1) % interval != 0
                    : tk_header_tensor(header, name_in(block, "ssm_out.weight").text) != NULL;
}

static unsigned traits_of(const anatomy *a, uint64_t block)
{
    bool delta = (a->traits & TK_HYBRID) && block < a->trunk && tk_block_is_delta(a->header, block);
    bool joint = delta ? (a->traits & TK_QWEN_NEXT) && has(a, block, "ssm_in.weight")
                       : has(a, block, "attn_qkv.weight");
    unsigned traits = a->traits | BLOCK | (block >= a->trunk ? MTP : 0) |
                      (delta ? DELTA : ATTENTION) | (joint ? JOINT_MIXER : SPLIT_MIXER);
    if (traits & TK_SPARSE)
        traits |= (traits & TK_HYBRID) && has(a, block, "ffn_gate_up_exps.weight") ? JOINT_EXPERTS
                                                                                   : SPLIT_EXPERTS;
    return traits;
}

static void check_shape(const anatomy *a, const tk_tensor *tensor, const slot *s)
{
    tk_tensor wanted = {.rank = 1};
    for (uint32_t i = 0; i < TK_MAX_RANK; i++) {
        extent which = i < TK_COUNT(s->dims) ? s->dims[i] : ONE;
        wanted.dims[i] = a->sizes[which] ? a->sizes[which] : tensor->dims[i];
        wanted.rank = which == ONE ? wanted.rank : i + 1;
    }
    if (memcmp(wanted.dims, tensor->dims, sizeof wanted.dims) != 0)
        tk_error(a->report, "model.shape", tk_at_tensor(tensor->name),
                 "%s is %s where the hyperparameters call for %s, so runtimes refuse the model. "
                 "If a key was changed, correct it with gguf-edit; else get another edition.",
                 tensor->name, tk_shape_label(tensor).text, tk_shape_label(&wanted).text);
}

static void check_tensor(const anatomy *a, const tk_tensor *tensor)
{
    uint64_t block;
    const char *rest = tk_name_in_block(tensor->name, &block);
    /* Matrices in FP4 and FP8 come with factors. A block too many has been reported. */
    if (tk_ends_with(tensor->name, ".scale") || tk_ends_with(tensor->name, ".input_scale") ||
        (rest && block >= a->blocks))
        return;
    unsigned traits = rest ? traits_of(a, block) : a->traits | ENDS;
    for (const slot *s = slots; s < slots + TK_COUNT(slots); s++) {
        if (!(s->traits & ~traits) && strcmp(s->name, rest ? rest : tensor->name) == 0) {
            check_shape(a, tensor, s);
            return;
        }
    }
    tk_error(a->report, "model.tensor_unused", tk_at_tensor(tensor->name),
             "%s has no place in this %s model, and llama.cpp refuses a file with such a tensor. "
             "Drop it with gguf-edit --drop, or use the fork that wrote the file.",
             tensor->name, tk_text_label(tk_header_get(a->header, TK_KEY_ARCHITECTURE)).text);
}

static void check_complete(const anatomy *a, unsigned traits, const char *prefix)
{
    for (const slot *s = slots; s < slots + TK_COUNT(slots); s++) {
        if ((s->traits & ~traits) || s->is_optional)
            continue;
        tk_label name = tk_label_format("%s%s", prefix, s->name);
        if (!tk_header_tensor(a->header, name.text))
            tk_error(a->report, "model.tensor_missing", tk_at_tensor(name.text),
                     "%s is missing, so runtimes refuse the model. Graft it from another edition "
                     "with gguf-edit, or download the model again.",
                     name.text);
    }
}

static void report_block_count(const anatomy *a)
{
    tk_label key = tk_arch_key(a->header, "block_count");
    tk_error(a->report, "model.block_count", tk_at_key(key.text),
             "%s is %" PRIu64 ", and the tensors make %" PRIu64 " block%s, so runtimes refuse the "
             "model. If blocks were added or dropped on purpose, correct the key; else download "
             "the model again.",
             key.text, a->blocks, a->end, tk_plural(a->end));
    if (a->end > 0 && a->trunk == a->blocks)
        tk_suggest(a->report, "%s --set %s=u32:%" PRIu64, tk_command(a->header, "gguf-edit").text,
                   key.text, a->end);
}

/* A file may hold the trunk without its MTP blocks, or those alone, as a draft model. */
static void check_blocks(const anatomy *a)
{
    if (a->end != a->blocks && a->end != a->trunk)
        report_block_count(a);
    uint64_t end = tk_min(tk_min(a->end, a->blocks), MAX_BLOCKS);
    bool is_draft = a->trunk < end && !memchr(a->present, true, a->trunk);
    for (uint64_t block = is_draft ? a->trunk : 0; block < end; block++) {
        if (a->present[block])
            check_complete(a, traits_of(a, block), name_in(block, "").text);
        else
            tk_error(a->report, "model.block_missing", tk_in_tensor(NULL, "block", block),
                     "Block %" PRIu64 " of %" PRIu64 " has no tensor, so runtimes refuse the "
                     "model. Download it again, or get another edition.",
                     block, a->blocks);
    }
}

void tk_check_anatomy(const tk_header *header, unsigned traits, tk_report *report)
{
    anatomy a = {header, traits, .report = report};
    read_sizes(&a);
    for (size_t i = 0; i < header->tensor_count; i++) {
        uint64_t block;
        if (!tk_name_in_block(header->tensors[i].name, &block))
            continue;
        a.end = tk_max(a.end, block + 1);
        if (block < MAX_BLOCKS)
            a.present[block] = true;
    }
    a.blocks = size_of(&a, "block_count", 0);
    a.blocks = a.blocks ? a.blocks : a.end;
    uint64_t extra = size_of(&a, "nextn_predict_layers", 0);
    a.trunk = extra <= a.blocks ? a.blocks - extra : a.blocks;

    check_complete(&a, traits | ENDS, "");
    check_blocks(&a);
    for (size_t i = 0; i < header->tensor_count; i++)
        check_tensor(&a, &header->tensors[i]);
}
