/* A model's tensors against its hyperparameters. A size whose key is missing or faulty is 0 here,
 * and matches anything: that fault has a finding of its own. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>

enum { MAX_BLOCKS = 512 };

typedef struct anatomy {
    const tk_header *header;
    unsigned traits;
    tk_sizes sizes;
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

static void read_sizes(anatomy *a)
{
    const tk_tensor *embedding = tk_header_tensor(a->header, TK_EMBEDDING);
    tk_sizes *s = &a->sizes;
    s->vocabulary = embedding ? embedding->dims[1] : 0;
    s->width = size_of(a, "embedding_length", 0);
    s->feed = size_of(a, "feed_forward_length", 0);

    uint64_t used = size_of(a, "expert_used_count", 0);
    s->experts = size_of(a, "expert_count", 0);
    s->expert_feed = a->traits & TK_LLAMA
                         ? s->feed
                         : size_of(a, "expert_feed_forward_length", used ? s->feed / used : 0);
    s->shared_feed = size_of(a, "expert_shared_feed_forward_length", s->feed);

    s->heads = size_of(a, "attention.head_count", 0);
    uint64_t share = s->heads ? s->width / s->heads : 0;
    s->kv_heads = size_of(a, "attention.head_count_kv", s->heads);
    s->key_size = size_of(a, "attention.key_length", share);
    s->value_size = size_of(a, "attention.value_length", share);

    s->delta_key_heads = size_of(a, "ssm.group_count", 0);
    s->delta_value_heads = size_of(a, "ssm.time_step_rank", 0);
    s->delta_size = size_of(a, "ssm.state_size", 0);
    s->delta_taps = size_of(a, "ssm.conv_kernel", 0);
}

static bool has(const anatomy *a, uint64_t block, const char *name)
{
    return tk_header_tensor(a->header, tk_name_for_block(block, name).text) != NULL;
}

static unsigned traits_of(const anatomy *a, uint64_t block)
{
    bool delta = (a->traits & TK_HYBRID) && block < a->trunk && tk_block_is_delta(a->header, block);
    bool joint = delta ? (a->traits & TK_QWEN_NEXT) && has(a, block, "ssm_in.weight")
                       : has(a, block, "attn_qkv.weight");
    unsigned traits = a->traits | TK_BLOCK | (block >= a->trunk ? TK_MTP : 0) |
                      (delta ? TK_DELTA : TK_ATTENTION) | (joint ? TK_JOINT_MIXER : TK_SPLIT_MIXER);
    if (traits & TK_SPARSE)
        traits |= (traits & TK_HYBRID) && has(a, block, "ffn_gate_up_exps.weight")
                      ? TK_JOINT_EXPERTS
                      : TK_SPLIT_EXPERTS;
    return traits;
}

static void check_tensor(const anatomy *a, const tk_tensor *tensor)
{
    uint64_t block;
    const char *rest = tk_name_in_block(tensor->name, &block);
    /* Matrices in FP4 and FP8 come with factors. A block too many has been reported. */
    if (tk_ends_with(tensor->name, ".scale") || tk_ends_with(tensor->name, ".input_scale") ||
        (rest && block >= a->blocks))
        return;
    unsigned traits = rest ? traits_of(a, block) : a->traits | TK_ENDS;
    tk_tensor wanted;
    if (!tk_slot_shape(rest ? rest : tensor->name, traits, &a->sizes, tensor, &wanted))
        tk_error(a->report, "model.tensor_unused", tk_at_tensor(tensor->name),
                 "%s has no place in this %s model, and llama.cpp refuses a file with such a "
                 "tensor. Drop it with gguf-edit --drop, or use the fork that wrote the file.",
                 tensor->name, tk_text_label(tk_header_get(a->header, TK_KEY_ARCHITECTURE)).text);
    else if (memcmp(wanted.dims, tensor->dims, sizeof wanted.dims) != 0)
        tk_error(a->report, "model.shape", tk_at_tensor(tensor->name),
                 "%s is %s where the hyperparameters call for %s, so runtimes refuse the model. "
                 "If a key was changed, correct it with gguf-edit; else get another edition.",
                 tensor->name, tk_shape_label(tensor).text, tk_shape_label(&wanted).text);
}

static void check_complete(const anatomy *a, unsigned traits, const char *prefix)
{
    size_t cursor = 0;
    for (const char *required; (required = tk_next_required(traits, &cursor));) {
        tk_label name = tk_label_format("%s%s", prefix, required);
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
            check_complete(a, traits_of(a, block), tk_name_for_block(block, "").text);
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

    check_complete(&a, traits | TK_ENDS, "");
    check_blocks(&a);
    for (size_t i = 0; i < header->tensor_count; i++)
        check_tensor(&a, &header->tensors[i]);
}
