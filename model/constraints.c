#include "model/constraints.h"

#include "core/bytes.h"
#include "model/family.h"

#include <assert.h>
#include <inttypes.h>

enum { MOST_EXPERTS = 1024 };

/* Returns the violation if it added one. */
static tk_violation *require(tk_violations *found, bool holds, tk_parameter parameter,
                             uint64_t value, const char *demand)
{
    for (size_t i = 0; i < found->count; i++)
        holds |= found->items[i].parameter == parameter;
    if (holds)
        return NULL;
    found->items[found->count] = (tk_violation){parameter, value, tk_label_format("%s", demand)};
    return &found->items[found->count++];
}

static void allow_removal(tk_violation *violation)
{
    if (violation)
        violation->may_be_left_out = true;
}

static tk_label with_size(const char *what, uint64_t size)
{
    return tk_label_format("%s (%" PRIu64 ")", what, size);
}

/* The first item of a list shapes the tensors of every layer, while the graph goes by the layer's
 * own item, if it `uses_own`. */
static void check_item(const tk_hyperparameters *m, uint64_t index, tk_parameter parameter,
                       bool uses_own, tk_violations *found)
{
    const tk_value *list = tk_parameter_value(m->header, parameter);
    if (!list || list->type != TK_VALUE_ARRAY)
        return;
    uint64_t first = tk_parameter_at(m->header, parameter, 0),
             own = tk_parameter_at(m->header, parameter, index);
    require(found, first > 0, parameter, first,
            "above 0 in its first item, which shapes every block");
    require(
        found, own == first || !uses_own || index >= list->count, parameter, own,
        tk_label_format("the same in block %" PRIu64 " as in block 0 (%" PRIu64 ")", index, first)
            .text);
}

/* The layers with a window may have keys of their own for a head's size, but not other tensors. */
static void check_window_sizes(const tk_hyperparameters *m, const tk_attention *a,
                               tk_violations *found)
{
    static const tk_parameter sizes[] = {TK_PARAMETER_WINDOW_KEY_SIZE,
                                         TK_PARAMETER_WINDOW_VALUE_SIZE};
    for (size_t i = 0; i < TK_COUNT(sizes); i++) {
        uint64_t size = a->key_size;
        tk_value_uint(tk_parameter_value(m->header, sizes[i]), &size);
        allow_removal(require(found, size == a->key_size, sizes[i], size,
                              with_size("a head's size", a->key_size).text));
    }
}

static void check_attention(const tk_hyperparameters *m, const tk_layer *layer,
                            tk_violations *found)
{
    const tk_attention *a = &layer->attention;
    uint64_t rope = a->rope.size;
    check_item(m, layer->index, TK_PARAMETER_HEADS, a->has_own_heads, found);
    if (!a->has_own_kv_heads)
        check_item(m, layer->index, TK_PARAMETER_KV_HEADS, layer->mixer == TK_MIXER_ATTENTION,
                   found);
    require(found, a->kv_heads == 0 || a->heads % a->kv_heads == 0, TK_PARAMETER_KV_HEADS,
            a->kv_heads, with_size("a divisor of head_count", a->heads).text);
    if (a->key_size == 0)
        return;
    if (a->window > 0 && !tk_architecture_can(m->architecture, TK_WINDOW_IS_IGNORED))
        check_window_sizes(m, a, found);
    require(found, a->value_size == a->key_size, TK_PARAMETER_VALUE_SIZE, a->value_size,
            with_size("key_length", a->key_size).text);
    require(found, !a->heads_fill_width || a->heads * a->key_size == m->width,
            TK_PARAMETER_KEY_SIZE, a->key_size, "embedding_length over head_count");
    require(found, a->may_rotate_part || rope == a->key_size, TK_PARAMETER_ROPE_SIZE, rope,
            with_size("a head's size", a->key_size).text);
    require(found, rope > 0 && rope % 2 == 0 && rope <= a->key_size, TK_PARAMETER_ROPE_SIZE, rope,
            with_size("even, and from 2 to a head's size", a->key_size).text);
}

static void check_sections(const tk_hyperparameters *m, tk_violations *found)
{
    uint64_t any = 0;
    for (uint64_t axis = 0; axis < 3; axis++)
        any |= tk_parameter_at(m->header, TK_PARAMETER_ROPE_SECTIONS, axis);
    require(found, any > 0 || !tk_parameter_is_read(m, TK_PARAMETER_ROPE_SECTIONS),
            TK_PARAMETER_ROPE_SECTIONS, 0, "above 0 for one of the first three axes");
}

static void check_experts(const tk_hyperparameters *m, const tk_layer *layer, tk_violations *found)
{
    bool has_experts = layer->ffn.kind == TK_FFN_EXPERTS;
    uint64_t count = layer->ffn.experts, used = layer->ffn.experts_used;
    check_item(m, layer->index, TK_PARAMETER_EXPERTS_USED, true, found);
    if (has_experts)
        require(found, count > 0 && count <= MOST_EXPERTS, TK_PARAMETER_EXPERTS, count,
                "from 1 to 1024");
    else
        allow_removal(require(found, count == 0 || used > 0, TK_PARAMETER_EXPERTS, count,
                              "given with expert_used_count, or left out"));
    tk_violation *too_many =
        require(found, used <= count && (used > 0 || !has_experts), TK_PARAMETER_EXPERTS_USED, used,
                count ? with_size("from 1 to expert_count", count).text
                      : "given with expert_count, or left out");
    if (!tk_layer_has(m, layer->index, "ffn_gate_inp.weight"))
        allow_removal(too_many);
    uint64_t groups = m->expert_groups, groups_used = m->expert_groups_used;
    bool groups_fit = groups == 0 || (groups < count && count % groups == 0 &&
                                      (groups == 1 || (groups_used > 0 && groups_used < groups)));
    allow_removal(require(
        found, groups_fit, TK_PARAMETER_EXPERT_GROUPS, groups,
        "a lesser divisor of expert_count, and above an expert_group_used_count that is above 0"));
}

static void check_ffn(const tk_ffn *ffn, tk_violations *found)
{
    /* The default of the experts' own key divides by expert_used_count. */
    bool is_unknown = ffn->size_key == TK_PARAMETER_EXPERT_FFN_SIZE && ffn->experts_used == 0;
    require(found, ffn->size > 0 || is_unknown, ffn->size_key, 0, "above 0");
    require(found, ffn->shared_size > 0 || !ffn->has_shared_expert, TK_PARAMETER_SHARED_FFN_SIZE, 0,
            "above 0");
}

static void check_delta_net(const tk_hyperparameters *m, const tk_delta_net *net,
                            tk_violations *found)
{
    uint64_t values = net->value_heads * net->head_size;
    require(found, values == 0 || m->delta_width == values, TK_PARAMETER_DELTA_WIDTH,
            m->delta_width, with_size("state_size times time_step_rank", values).text);
    require(found, net->key_heads == 0 || net->value_heads % net->key_heads == 0,
            TK_PARAMETER_DELTA_KEY_HEADS, net->key_heads,
            with_size("a divisor of time_step_rank", net->value_heads).text);
}

/* Where a loader needs a key or has a default for it, the graph takes no 0 for none. */
static void check_not_zero(const tk_hyperparameters *m, tk_violations *found)
{
    static const tk_parameter divisors[] = {TK_PARAMETER_WINDOW, TK_PARAMETER_ATTENTION_CAP,
                                            TK_PARAMETER_LOGIT_CAP};
    for (const tk_parameter *p = divisors; p < divisors + TK_COUNT(divisors); p++)
        if (m->architecture->fallbacks[*p] != 0 ||
            (tk_parameter_is_needed(m, *p) && tk_parameter_value(m->header, *p)))
            require(found, tk_parameter_get(m, *p) != 0, *p, 0, "above 0");
    require(found, m->conv_kernel != 1 || !tk_parameter_is_read(m, TK_PARAMETER_CONV_KERNEL),
            TK_PARAMETER_CONV_KERNEL, 1, "above 1");
}

static void check_pattern(const tk_hyperparameters *m, tk_violations *found)
{
    bool is_used =
        m->window == 0 || m->layers == 0 || !tk_parameter_is_read(m, TK_PARAMETER_WINDOW_PATTERN);
    for (uint64_t index = 0; !is_used && index < tk_min(m->layers, TK_MAX_LAYERS); index++)
        is_used = tk_layer_of(m, index).attention.window > 0;
    allow_removal(require(found, is_used, TK_PARAMETER_WINDOW_PATTERN, m->window_pattern,
                          "such that some layer has the window"));
}

void tk_find_violations(const tk_hyperparameters *m, tk_violations *found)
{
    assert(m->is_known);
    found->count = 0;
    /* If block_count exceeds the number of tensors, the check of shapes has a better finding. */
    require(found, m->layers <= TK_MAX_LAYERS || m->layers > m->header->tensor_count,
            TK_PARAMETER_LAYERS, m->layers, "at most 512");
    require(found, m->layers == 0 || m->mtp_layers <= m->layers, TK_PARAMETER_MTP_LAYERS,
            m->mtp_layers, with_size("at most block_count", m->layers).text);
    check_sections(m, found);
    check_not_zero(m, found);
    check_pattern(m, found);
    for (uint64_t index = 0; index < tk_min(tk_max(tk_trunk_layers(m), 1), TK_MAX_LAYERS);
         index++) {
        tk_layer layer = tk_layer_of(m, index);
        check_attention(m, &layer, found);
        check_experts(m, &layer, found);
        check_ffn(&layer.ffn, found);
        if (tk_is_hybrid(m))
            check_delta_net(m, &layer.delta_net, found);
    }
}
