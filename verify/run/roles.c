/* Gives each tensor its role, and checks its shape. A tensor that has none stands for a feature
 * that the forward pass lacks, so it stops the run rather than being passed over. */
#include "verify/run/network.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "quant/source.h"
#include "verify/rules.h"

#define CURE "Get another copy of the file."

typedef enum extent {
    ONE,
    VOCABULARY,
    WIDTH,
    FEED_WIDTH,
    EXPERTS,
    ROPE_PAIRS,
    HEAD,
    QUERIES, /* with their gates */
    HEADS,
    KV_HEADS,
    TAPS,
    DELTA_HEAD,
    DELTA_HEAD_COUNT,
    DELTA_VALUES,
    DELTA_QKV,
} extent;

/* What a network, or one block of it, has. */
enum {
    ENDS = 1 << 0,
    BLOCK = 1 << 1,
    LLAMA = 1 << 2,
    QWEN = 1 << 3,
    HYBRID = 1 << 4,
    UNIFORM = 1 << 5,
    ATTENTION = 1 << 6,
    DELTA = 1 << 7,
    DENSE = 1 << 8,
    SPARSE = 1 << 9,
};

typedef struct slot {
    tk_role role;
    unsigned traits; /* it applies where all of these hold */
    const char *weight;
    extent dims[3];
    bool is_optional;
    const char *bias; /* which may be absent, but for ssm_dt.bias */
} slot;

/* clang-format off */
static const slot slots[] = {
    {TK_ROLE_EMBEDDING, ENDS, TK_EMBEDDING, {WIDTH, VOCABULARY}},
    {TK_ROLE_OUTPUT_NORM, ENDS, "output_norm.weight", {WIDTH}},
    {TK_ROLE_OUTPUT, ENDS, TK_OUTPUT_HEAD, {WIDTH, VOCABULARY}, .is_optional = true},
    {TK_ROLE_ROPE_FACTORS, ENDS | LLAMA, "rope_freqs.weight", {ROPE_PAIRS}, .is_optional = true},

    {TK_ROLE_MIXER_NORM, BLOCK, "attn_norm.weight", {WIDTH}},
    {TK_ROLE_FEED_NORM, BLOCK | UNIFORM, "ffn_norm.weight", {WIDTH}},
    {TK_ROLE_FEED_NORM, BLOCK | HYBRID, "post_attention_norm.weight", {WIDTH}},

    {TK_ROLE_QUERY, ATTENTION, "attn_q.weight", {WIDTH, QUERIES}, .bias = "attn_q.bias"},
    {TK_ROLE_KEY, ATTENTION, "attn_k.weight", {WIDTH, KV_HEADS}, .bias = "attn_k.bias"},
    {TK_ROLE_VALUE, ATTENTION, "attn_v.weight", {WIDTH, KV_HEADS}, .bias = "attn_v.bias"},
    {TK_ROLE_QUERY_NORM, ATTENTION | QWEN, "attn_q_norm.weight", {HEAD}},
    {TK_ROLE_KEY_NORM, ATTENTION | QWEN, "attn_k_norm.weight", {HEAD}},
    {TK_ROLE_ATTENTION_OUT, ATTENTION, "attn_output.weight", {HEADS, WIDTH},
     .bias = "attn_output.bias"},

    {TK_ROLE_DELTA_QKV, DELTA, "attn_qkv.weight", {WIDTH, DELTA_QKV}},
    {TK_ROLE_DELTA_GATE, DELTA, "attn_gate.weight", {WIDTH, DELTA_VALUES}},
    {TK_ROLE_DELTA_TAPS, DELTA, "ssm_conv1d.weight", {TAPS, DELTA_QKV}},
    {TK_ROLE_DELTA_RATE, DELTA, "ssm_a", {DELTA_HEAD_COUNT}},
    {TK_ROLE_DELTA_ALPHA, DELTA, "ssm_alpha.weight", {WIDTH, DELTA_HEAD_COUNT},
     .bias = "ssm_dt.bias"},
    {TK_ROLE_DELTA_BETA, DELTA, "ssm_beta.weight", {WIDTH, DELTA_HEAD_COUNT}},
    {TK_ROLE_DELTA_NORM, DELTA, "ssm_norm.weight", {DELTA_HEAD}},
    {TK_ROLE_DELTA_OUT, DELTA, "ssm_out.weight", {DELTA_VALUES, WIDTH}},

    {TK_ROLE_GATE, DENSE, "ffn_gate.weight", {WIDTH, FEED_WIDTH}, .bias = "ffn_gate.bias"},
    {TK_ROLE_UP, DENSE, "ffn_up.weight", {WIDTH, FEED_WIDTH}, .bias = "ffn_up.bias"},
    {TK_ROLE_DOWN, DENSE, "ffn_down.weight", {FEED_WIDTH, WIDTH}, .bias = "ffn_down.bias"},

    {TK_ROLE_ROUTER, SPARSE, "ffn_gate_inp.weight", {WIDTH, EXPERTS}},
    {TK_ROLE_GATE, SPARSE, "ffn_gate_exps.weight", {WIDTH, FEED_WIDTH, EXPERTS}},
    {TK_ROLE_UP, SPARSE, "ffn_up_exps.weight", {WIDTH, FEED_WIDTH, EXPERTS}},
    {TK_ROLE_DOWN, SPARSE, "ffn_down_exps.weight", {FEED_WIDTH, WIDTH, EXPERTS}},
};
/* clang-format on */

static uint64_t size_of(const tk_network *n, extent which)
{
    const uint64_t sizes[] = {
        [ONE] = 1,
        [VOCABULARY] = n->vocabulary,
        [WIDTH] = n->width,
        [FEED_WIDTH] = n->feed_width,
        [EXPERTS] = n->experts,
        [ROPE_PAIRS] = n->rope.size / 2,
        [HEAD] = n->head_size,
        [QUERIES] = n->heads * n->head_size * (n->is_hybrid ? 2 : 1),
        [HEADS] = n->heads * n->head_size,
        [KV_HEADS] = n->kv_heads * n->head_size,
        [TAPS] = n->delta_taps,
        [DELTA_HEAD] = n->delta_size,
        [DELTA_HEAD_COUNT] = n->delta_value_heads,
        [DELTA_VALUES] = n->delta_value_heads * n->delta_size,
        [DELTA_QKV] = (2 * n->delta_key_heads + n->delta_value_heads) * n->delta_size,
    };
    return sizes[which];
}

/* A block is numbered from 0, and the ends come after the last. */
static tk_label full_name(const tk_network *n, size_t block, const char *name)
{
    return block < n->block_count ? tk_label_format("blk.%zu.%s", block, name)
                                  : tk_label_format("%s", name);
}

static tk_layer *layers_of(tk_network *n, size_t block)
{
    return block < n->block_count ? n->blocks[block].layers : n->ends.layers;
}

static unsigned traits_of(const tk_network *n, size_t block)
{
    unsigned traits = (n->is_qwen ? QWEN : LLAMA) | (n->is_hybrid ? HYBRID : UNIFORM);
    if (block == n->block_count)
        return traits | ENDS;
    bool is_delta = n->is_hybrid && tk_block_is_delta(n->header, block);
    return traits | BLOCK | (is_delta ? DELTA : ATTENTION) | (n->experts ? SPARSE : DENSE);
}

static bool check_tensor(const tk_network *n, const tk_tensor *tensor, const extent dims[3],
                         tk_report *report)
{
    tk_tensor wanted = {.rank = dims[2] != ONE ? 3 : dims[1] != ONE ? 2 : 1};
    for (size_t i = 0; i < TK_MAX_RANK; i++)
        wanted.dims[i] = i < 3 ? size_of(n, dims[i]) : 1;
    if (memcmp(wanted.dims, tensor->dims, sizeof wanted.dims) != 0)
        return TK_FAIL(report, "run.tensor", tk_at_tensor(tensor->name),
                       "%s is %s where the keys call for %s, so the model cannot run. " CURE,
                       tensor->name, tk_shape_label(tensor).text, tk_shape_label(&wanted).text);
    return tk_require_decodable(tensor, report);
}

static bool place_tensor(tk_network *n, const tk_tensor *tensor, tk_report *report)
{
    uint64_t block;
    const char *name = tk_name_in_block(tensor->name, &block);
    if (!name || block >= n->block_count) {
        name = tensor->name;
        block = n->block_count;
    }
    unsigned traits = traits_of(n, block);
    for (const slot *s = slots; s < slots + TK_COUNT(slots); s++) {
        tk_layer *layer = &layers_of(n, block)[s->role];
        if (s->traits & ~traits)
            continue;
        if (strcmp(name, s->weight) == 0)
            return check_tensor(n, layer->weight = tensor, s->dims, report);
        if (s->bias && strcmp(name, s->bias) == 0)
            return check_tensor(n, layer->bias = tensor, (extent[3]){s->dims[1]}, report);
    }
    return TK_FAIL(report, "run.unsupported", tk_at_tensor(tensor->name),
                   "ternkit's forward pass has no use for %s, and would not compute what the file "
                   "means. Test the file in a runtime, such as llama-perplexity.",
                   tensor->name);
}

static bool check_complete(tk_network *n, size_t block, tk_report *report)
{
    unsigned traits = traits_of(n, block);
    for (const slot *s = slots; s < slots + TK_COUNT(slots); s++) {
        tk_layer layer = layers_of(n, block)[s->role];
        bool is_filled = layer.weight && (layer.bias || s->role != TK_ROLE_DELTA_ALPHA);
        if ((s->traits & ~traits) || s->is_optional || is_filled)
            continue;
        tk_label name = full_name(n, block, layer.weight ? s->bias : s->weight);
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
