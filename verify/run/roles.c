/* Gives each tensor its role, and checks its shape. A tensor that has none stands for a feature
 * that the forward pass lacks, so it stops the run rather than being passed over. */
#include "verify/run/network.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "ternkit/quant/source.h"
#include "verify/slots.h"

#define CURE "Get another copy of the file."

/* clang-format off */
static const struct {
    tk_role role;
    const char *weight, *bias;
} roles[] = {
    {TK_ROLE_EMBEDDING,     TK_EMBEDDING},
    {TK_ROLE_OUTPUT_NORM,   "output_norm.weight"},
    {TK_ROLE_OUTPUT,        TK_OUTPUT_HEAD},
    {TK_ROLE_ROPE_FACTORS,  "rope_freqs.weight"},

    {TK_ROLE_MIXER_NORM,    "attn_norm.weight"},
    {TK_ROLE_FEED_NORM,     "ffn_norm.weight"},
    {TK_ROLE_FEED_NORM,     "post_attention_norm.weight"},

    {TK_ROLE_QUERY,         "attn_q.weight",      "attn_q.bias"},
    {TK_ROLE_KEY,           "attn_k.weight",      "attn_k.bias"},
    {TK_ROLE_VALUE,         "attn_v.weight",      "attn_v.bias"},
    {TK_ROLE_QUERY_NORM,    "attn_q_norm.weight"},
    {TK_ROLE_KEY_NORM,      "attn_k_norm.weight"},
    {TK_ROLE_ATTENTION_OUT, "attn_output.weight", "attn_output.bias"},

    {TK_ROLE_DELTA_QKV,     "attn_qkv.weight"},
    {TK_ROLE_DELTA_GATE,    "attn_gate.weight"},
    {TK_ROLE_DELTA_TAPS,    "ssm_conv1d.weight"},
    {TK_ROLE_DELTA_RATE,    "ssm_a"},
    {TK_ROLE_DELTA_ALPHA,   "ssm_alpha.weight",   "ssm_dt.bias"},
    {TK_ROLE_DELTA_BETA,    "ssm_beta.weight"},
    {TK_ROLE_DELTA_NORM,    "ssm_norm.weight"},
    {TK_ROLE_DELTA_OUT,     "ssm_out.weight"},

    {TK_ROLE_GATE,          "ffn_gate.weight",    "ffn_gate.bias"},
    {TK_ROLE_UP,            "ffn_up.weight",      "ffn_up.bias"},
    {TK_ROLE_DOWN,          "ffn_down.weight",    "ffn_down.bias"},

    {TK_ROLE_ROUTER,        "ffn_gate_inp.weight"},
    {TK_ROLE_GATE,          "ffn_gate_exps.weight"},
    {TK_ROLE_UP,            "ffn_up_exps.weight"},
    {TK_ROLE_DOWN,          "ffn_down_exps.weight"},
};
/* clang-format on */

/* None that a role needs is 0, so none matches just anything. */
static tk_sizes sizes_of(const tk_network *n)
{
    return (tk_sizes){
        .vocabulary = n->vocabulary,
        .width = n->width,
        .feed = n->feed_width,
        .experts = n->experts,
        .expert_feed = n->feed_width,
        .heads = n->heads,
        .kv_heads = n->kv_heads,
        .key_size = n->head_size,
        .value_size = n->head_size,
        .rope_pairs = n->rope.size / 2,
        .delta_key_heads = n->delta_key_heads,
        .delta_value_heads = n->delta_value_heads,
        .delta_size = n->delta_size,
        .delta_taps = n->delta_taps,
    };
}

/* Where a tensor of this name goes, or NULL. Here and below, the ends come after the last block. */
static const tk_tensor **place_of(tk_network *n, size_t block, const char *name)
{
    tk_layer *layers = block < n->block_count ? n->blocks[block].layers : n->ends.layers;
    for (size_t i = 0; i < TK_COUNT(roles); i++) {
        if (strcmp(name, roles[i].weight) == 0)
            return &layers[roles[i].role].weight;
        if (roles[i].bias && strcmp(name, roles[i].bias) == 0)
            return &layers[roles[i].role].bias;
    }
    return NULL;
}

static unsigned traits_of(const tk_network *n, size_t block)
{
    unsigned traits =
        (n->is_qwen ? TK_QWEN : TK_LLAMA) | (n->is_hybrid ? TK_HYBRID | TK_QWEN35 : TK_UNIFORM);
    if (block == n->block_count)
        return traits | TK_ENDS;
    bool is_delta = n->is_hybrid && tk_block_is_delta(n->header, block);
    return traits | TK_BLOCK | TK_SPLIT_MIXER | (is_delta ? TK_DELTA : TK_ATTENTION) |
           (n->experts ? TK_SPARSE | TK_SPLIT_EXPERTS : TK_DENSE);
}

static bool place_tensor(tk_network *n, const tk_tensor *tensor, tk_report *report)
{
    uint64_t block;
    const char *name = tk_name_in_block(tensor->name, &block);
    if (!name || block >= n->block_count) {
        name = tensor->name;
        block = n->block_count;
    }
    const tk_tensor **place = place_of(n, block, name);
    tk_sizes sizes = sizes_of(n);
    tk_tensor wanted;
    if (!place || !tk_slot_shape(name, traits_of(n, block), &sizes, tensor, &wanted))
        return TK_FAIL(report, "run.unsupported", tk_at_tensor(tensor->name),
                       "ternkit's forward pass has no use for %s, and would not compute what the "
                       "file means. Test the file in a runtime, such as llama-perplexity.",
                       tensor->name);
    if (memcmp(wanted.dims, tensor->dims, sizeof wanted.dims) != 0)
        return TK_FAIL(report, "run.tensor", tk_at_tensor(tensor->name),
                       "%s is %s where the keys call for %s, so the model cannot run. " CURE,
                       tensor->name, tk_shape_label(tensor).text, tk_shape_label(&wanted).text);
    *place = tensor;
    return tk_require_decodable(tensor, report);
}

static bool check_complete(tk_network *n, size_t block, tk_report *report)
{
    size_t cursor = 0;
    for (const char *required; (required = tk_next_required(traits_of(n, block), &cursor));) {
        const tk_tensor **place = place_of(n, block, required);
        if (place && *place)
            continue;
        tk_label name = block < n->block_count ? tk_name_for_block(block, required)
                                               : tk_label_format("%s", required);
        return TK_FAIL(report, "run.tensor", tk_at_tensor(name.text),
                       "%s is missing, so the model cannot run. " CURE, name.text);
    }
    return true;
}

bool tk_network_bind(tk_network *network, tk_report *report)
{
    const tk_header *header = network->header;
    const tk_tensor *embedding = tk_header_tensor(header, TK_EMBEDDING);
    if (!embedding)
        return check_complete(network, network->block_count, report);
    network->vocabulary = tk_min(tk_max(embedding->dims[1], 1), UINT32_MAX);
    for (size_t i = 0; i < header->tensor_count; i++)
        if (!tk_name_is_mtp(header, header->tensors[i].name) &&
            !place_tensor(network, &header->tensors[i], report))
            return false;
    for (size_t block = 0; block <= network->block_count; block++)
        if (!check_complete(network, block, report))
            return false;
    tk_layer *ends = network->ends.layers;
    if (!ends[TK_ROLE_OUTPUT].weight)
        ends[TK_ROLE_OUTPUT] = ends[TK_ROLE_EMBEDDING];
    return true;
}
