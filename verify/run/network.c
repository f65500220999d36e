/* The sizes of a network, from its keys, with llama.cpp's defaults. */
#include "verify/run/network.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <math.h>
#include <stdlib.h>

#define ELSEWHERE "Test the file in a runtime, such as llama-perplexity."

/* Far above real sizes. They bound memory, and no product of three overflows. */
enum { MAX_WIDTH = 1 << 17, MAX_COUNT = 1 << 10, REQUIRED = 0 };

/* Reads keys until the first fault. After that every size reads as 1. */
typedef struct reading {
    const tk_header *header;
    tk_report *report;
    bool ok;
} reading;

static void refuse(reading *r, const char *code, const char *suffix, const char *reason)
{
    tk_label key = tk_arch_key(r->header, suffix);
    if (r->ok)
        tk_error(r->report, code, tk_at_key(key.text), "%s %s", key.text, reason);
    r->ok = false;
}

static void require(reading *r, bool holds, const char *suffix, const char *what)
{
    if (!holds)
        refuse(r, "run.key", suffix,
               tk_label_format("must be %s for the model to run. Correct it with gguf-edit.", what)
                   .text);
}

static void lack(reading *r, bool is_used, const char *suffix, const char *what)
{
    if (is_used)
        refuse(r, "run.unsupported", suffix,
               tk_label_format("%s, which ternkit's forward pass lacks. " ELSEWHERE, what).text);
}

static size_t size_of(reading *r, const char *suffix, size_t fallback, size_t limit)
{
    const tk_value *value = tk_header_get_arch(r->header, suffix);
    uint64_t size = fallback;
    lack(r, value && value->type == TK_VALUE_ARRAY, suffix, "is given block by block");
    require(r, (!value || tk_value_uint(value, &size)) && size > 0, suffix, "a positive integer");
    lack(r, size > limit, suffix, tk_label_format("is over %zu, a size", limit).text);
    return r->ok && size > 0 ? size : 1;
}

static double real_of(reading *r, const char *suffix, double fallback)
{
    const tk_value *value = tk_header_get_arch(r->header, suffix);
    double number = fallback;
    require(r, (!value || tk_value_real(value, &number)) && isfinite(number) && number >= 0, suffix,
            "a number from 0 up");
    return number;
}

static void read_rope(reading *r, tk_network *n)
{
    tk_rope *rope = &n->rope;
    rope->size = size_of(r, "rope.dimension_count", n->head_size, MAX_WIDTH);
    require(r, rope->size % 2 == 0 && rope->size <= n->head_size, "rope.dimension_count",
            "even, and no more than a head");
    rope->base = real_of(r, "rope.freq_base", 10000);
    rope->gain = real_of(r, "rope.scaling.attn_factor", 1);
    rope->stretch = real_of(r, "rope.scaling.factor", real_of(r, "rope.scale_linear", 0));

    const tk_value *type = tk_header_get_arch(r->header, "rope.scaling.type");
    if (rope->stretch == 0 || tk_value_is_text(type, "none"))
        rope->stretch = 1;
    if (tk_value_is_text(type, "yarn"))
        rope->yarn_context =
            size_of(r, "rope.scaling.original_context_length", n->context, UINT32_MAX);
    else
        lack(r, type && !tk_value_is_text(type, "none") && !tk_value_is_text(type, "linear"),
             "rope.scaling.type", tk_label_format("is '%.40s'", tk_text_label(type).text).text);
}

static void read_attention(reading *r, tk_network *n)
{
    n->heads = size_of(r, "attention.head_count", REQUIRED, MAX_COUNT);
    n->kv_heads = size_of(r, "attention.head_count_kv", n->heads, MAX_COUNT);
    require(r, n->heads % n->kv_heads == 0, "attention.head_count_kv", "a divisor of the heads");
    n->head_size = size_of(r, "attention.key_length", n->width / n->heads, MAX_WIDTH / n->heads);
    lack(r, size_of(r, "attention.value_length", n->width / n->heads, MAX_WIDTH) != n->head_size,
         "attention.value_length", "gives values another size than keys");
    const tk_value *causal = tk_header_get_arch(r->header, "attention.causal");
    lack(r, causal && !tk_value_is_true(causal), "attention.causal", "asks to look ahead");
    read_rope(r, n);
}

static void read_delta(reading *r, tk_network *n)
{
    n->delta_taps = size_of(r, "ssm.conv_kernel", REQUIRED, 16);
    n->delta_size = size_of(r, "ssm.state_size", REQUIRED, MAX_COUNT);
    n->delta_key_heads = size_of(r, "ssm.group_count", REQUIRED, MAX_COUNT);
    n->delta_value_heads = size_of(r, "ssm.time_step_rank", REQUIRED, MAX_WIDTH / n->delta_size);
    require(r, n->delta_value_heads % n->delta_key_heads == 0, "ssm.group_count",
            "a divisor of ssm.time_step_rank");
}

static void read_feed_forward(reading *r, tk_network *n)
{
    if (tk_header_arch_uint(r->header, "expert_count", 0) == 0) {
        n->feed_width = size_of(r, "feed_forward_length", REQUIRED, MAX_WIDTH);
        return;
    }
    n->experts = size_of(r, "expert_count", REQUIRED, MAX_COUNT);
    n->experts_used = size_of(r, "expert_used_count", REQUIRED, MAX_COUNT);
    require(r, n->experts_used <= n->experts, "expert_used_count", "at most expert_count");
    size_t whole = tk_header_arch_uint(r->header, "feed_forward_length", 0);
    n->feed_width = size_of(r, "expert_feed_forward_length",
                            n->is_qwen ? whole / n->experts_used : whole, MAX_WIDTH);
}

static void read_sizes(reading *r, tk_network *n)
{
    n->context = size_of(r, "context_length", REQUIRED, UINT32_MAX);
    n->width = size_of(r, "embedding_length", REQUIRED, MAX_WIDTH);
    n->epsilon = (float)real_of(r, "attention.layer_norm_rms_epsilon", NAN);
    read_attention(r, n);
    if (n->is_hybrid)
        read_delta(r, n);
    read_feed_forward(r, n);
}

tk_network *tk_network_read(const tk_header *header, tk_report *report)
{
    const tk_value *name = tk_header_get(header, TK_KEY_ARCHITECTURE);
    bool is_hybrid = tk_value_is_text(name, "qwen35");
    bool is_qwen =
        is_hybrid || tk_value_is_text(name, "qwen3") || tk_value_is_text(name, "qwen3moe");
    if (!is_qwen && !tk_value_is_text(name, "llama")) {
        tk_error(report, "run.unsupported", tk_at_key(TK_KEY_ARCHITECTURE),
                 "The architecture is '%s', and ternkit runs only llama, qwen3, qwen3moe and "
                 "qwen35. " ELSEWHERE,
                 tk_text_label(name).text);
        return NULL;
    }
    reading r = {header, report, true};
    size_t blocks = size_of(&r, "block_count", REQUIRED, MAX_COUNT);
    uint64_t extra = tk_header_arch_uint(header, "nextn_predict_layers", 0);
    require(&r, extra < blocks, "nextn_predict_layers", "below block_count");
    tk_network *n = r.ok ? tk_alloc(1, sizeof *n + blocks * sizeof(tk_block), report) : NULL;
    if (!n)
        return NULL;
    *n = (tk_network){header, is_qwen, is_hybrid, .block_count = blocks - extra};
    read_sizes(&r, n);
    if (r.ok && tk_network_bind(n, report))
        return n;
    free(n);
    return NULL;
}
