/* What llama.cpp asserts of the hyperparameters together, as it loads a model or builds its graph.
 */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"

#include <inttypes.h>

enum { MOST_EXPERTS = 1024 };

typedef struct checking {
    const tk_hyperparameters *model;
    tk_report *report;
} checking;

static bool is_reported(const tk_report *report, const char *key)
{
    for (size_t i = 0; i < tk_report_size(report); i++) {
        const tk_finding *finding = tk_report_at(report, i);
        if (finding->severity == TK_ERROR && finding->place.key &&
            strcmp(finding->place.key, key) == 0)
            return true;
    }
    return false;
}

/* A key that has an error already gets no second one. Returns whether it added one. */
static bool require(const checking *c, bool holds, tk_parameter parameter, uint64_t number,
                    const char *demand)
{
    const tk_header *header = c->model->header;
    tk_label key = tk_parameter_key(header, parameter);
    if (holds || is_reported(c->report, key.text))
        return false;
    tk_error(c->report, "model.key_value", tk_at_key(key.text),
             "%s is %s%" PRIu64
             ", and llama.cpp refuses the model or aborts unless it is %s." TK_CURE
             "Set it with gguf-edit to what the original model has, or get another edition.",
             key.text, tk_parameter_value(header, parameter) ? "" : "absent, so ", number, demand);
    tk_offer_fitting_sizes(c->model, parameter, c->report);
    return true;
}

static tk_label size_label(const char *what, uint64_t size)
{
    return tk_label_format("%s (%" PRIu64 ")", what, size);
}

static void offer_removal(const checking *c, tk_parameter parameter)
{
    const tk_header *header = c->model->header;
    if (tk_parameter_value(header, parameter))
        tk_offer(c->report, header->shell_path, TK_DO_REMOVE,
                 tk_parameter_key(header, parameter).text, NULL);
}

/* The first item shapes the tensors of every layer, while the graph goes by each layer's own. */
static void check_even(const checking *c, tk_parameter parameter, tk_traits where)
{
    const tk_hyperparameters *m = c->model;
    const tk_value *list = tk_parameter_value(m->header, parameter);
    uint64_t first = tk_parameter_at(m->header, parameter, 0);
    if (!list || list->type != TK_VALUE_ARRAY)
        return;
    require(c, first > 0, parameter, first, "above 0 in its first item, which shapes every block");
    for (uint64_t layer = 1; layer < tk_min(tk_trunk_layers(m), tk_min(list->count, TK_MAX_LAYERS));
         layer++) {
        uint64_t own = tk_parameter_at(m->header, parameter, layer);
        require(c, own == first || !tk_has_traits(tk_layer_traits(m, layer), where), parameter, own,
                tk_label_format("the same in block %" PRIu64 " as in block 0 (%" PRIu64 ")", layer,
                                first)
                    .text);
    }
}

static void check_attention(const checking *c)
{
    const tk_hyperparameters *m = c->model;
    uint64_t rope = m->rope.size;
    check_even(c, TK_PARAMETER_HEADS, TK_NEVER);
    check_even(c, TK_PARAMETER_KV_HEADS, TK_ATTENTION);
    require(c, m->kv_heads == 0 || m->heads % m->kv_heads == 0, TK_PARAMETER_KV_HEADS, m->kv_heads,
            size_label("a divisor of head_count", m->heads).text);
    if (m->key_size == 0)
        return;
    require(c, m->value_size == m->key_size, TK_PARAMETER_VALUE_SIZE, m->value_size,
            size_label("key_length", m->key_size).text);
    if (m->traits & TK_HEADS_FILL_WIDTH)
        require(c, m->heads * m->key_size == m->width, TK_PARAMETER_KEY_SIZE, m->key_size,
                "embedding_length over head_count");
    if (m->traits & TK_UNIFORM)
        require(c, rope == m->key_size, TK_PARAMETER_ROPE_SIZE, rope,
                size_label("a head's size", m->key_size).text);
    require(c, rope > 0 && rope % 2 == 0 && rope <= m->key_size, TK_PARAMETER_ROPE_SIZE, rope,
            size_label("even, and from 2 to a head's size", m->key_size).text);
}

static void check_sections(const checking *c)
{
    const tk_hyperparameters *m = c->model;
    uint64_t sum = 0;
    for (uint64_t axis = 0; axis < 3; axis++)
        sum |= tk_parameter_at(m->header, TK_PARAMETER_ROPE_SECTIONS, axis);
    require(c, sum > 0 || !(m->traits & TK_ROPE_SECTIONS), TK_PARAMETER_ROPE_SECTIONS, 0,
            "above 0 for one of the first three axes");
    const tk_value *order = tk_parameter_value(m->header, TK_PARAMETER_SECTION_ORDER);
    tk_label key = tk_parameter_key(m->header, TK_PARAMETER_SECTION_ORDER);
    if ((m->traits & (TK_NEW_BUILD | TK_ROPE_SECTIONS)) != TK_NEW_BUILD ||
        !tk_value_is_text(order, "zyxt"))
        return;
    tk_error(c->report, "model.key_value", tk_at_key(key.text),
             "%s reorders sections that this architecture lacks, so llama.cpp refuses the model. "
             "Remove it.",
             key.text);
    offer_removal(c, TK_PARAMETER_SECTION_ORDER);
}

static void check_experts(const checking *c)
{
    const tk_hyperparameters *m = c->model;
    bool is_sparse = m->traits & TK_SPARSE;
    uint64_t groups = tk_parameter_at(m->header, TK_PARAMETER_EXPERT_GROUPS, 0);
    uint64_t used = tk_parameter_at(m->header, TK_PARAMETER_EXPERT_GROUPS_USED, 0);
    check_even(c, TK_PARAMETER_EXPERTS_USED, TK_LAYER);
    require(c, !is_sparse || (m->experts > 0 && m->experts <= MOST_EXPERTS), TK_PARAMETER_EXPERTS,
            m->experts, "from 1 to 1024");
    if (!is_sparse && require(c, m->experts == 0 || m->experts_used > 0, TK_PARAMETER_EXPERTS,
                              m->experts, "given with expert_used_count, or left out"))
        offer_removal(c, TK_PARAMETER_EXPERTS);
    if (is_reported(c->report, tk_parameter_key(m->header, TK_PARAMETER_EXPERTS).text))
        return;
    if (require(c, m->experts_used <= m->experts && (m->experts_used > 0 || !is_sparse),
                TK_PARAMETER_EXPERTS_USED, m->experts_used,
                m->experts ? size_label("from 1 to expert_count", m->experts).text
                           : "given with expert_count, or left out") &&
        !tk_header_tensor(m->header, "blk.0.ffn_gate_inp.weight"))
        offer_removal(c, TK_PARAMETER_EXPERTS_USED);
    if (require(c,
                groups == 0 || (groups < m->experts && m->experts % groups == 0 &&
                                (groups == 1 || (used > 0 && used < groups))),
                TK_PARAMETER_EXPERT_GROUPS, groups,
                "a lesser divisor of expert_count, and above an expert_group_used_count that is "
                "above 0"))
        offer_removal(c, TK_PARAMETER_EXPERT_GROUPS);
}

static void check_feed_forward(const checking *c)
{
    const tk_hyperparameters *m = c->model;
    if (!(m->traits & TK_EXPERT_LENGTH))
        require(c, m->feed > 0, TK_PARAMETER_FEED, 0, "above 0");
    else if (m->experts_used > 0)
        require(c, m->expert_feed > 0, TK_PARAMETER_EXPERT_FEED, 0, "above 0");
    require(c, m->shared_feed > 0 || !(m->traits & TK_SHARED_EXPERT), TK_PARAMETER_SHARED_FEED, 0,
            "above 0");
}

static void check_delta_net(const checking *c)
{
    const tk_hyperparameters *m = c->model;
    uint64_t inner = tk_parameter_at(m->header, TK_PARAMETER_DELTA_WIDTH, 0),
             values = m->delta_value_heads * m->delta_size;
    require(c, values == 0 || inner == values, TK_PARAMETER_DELTA_WIDTH, inner,
            size_label("state_size times time_step_rank", values).text);
    require(c, m->delta_key_heads == 0 || m->delta_value_heads % m->delta_key_heads == 0,
            TK_PARAMETER_DELTA_KEY_HEADS, m->delta_key_heads,
            size_label("a divisor of time_step_rank", m->delta_value_heads).text);
}

void tk_check_relations(const tk_hyperparameters *model, tk_report *report)
{
    checking c = {model, report};
    /* A count that the tensors belie has a better finding. */
    require(&c, model->layers <= TK_MAX_LAYERS || model->layers > model->header->tensor_count,
            TK_PARAMETER_LAYERS, model->layers, "at most 512");
    require(&c, model->layers == 0 || model->mtp_layers <= model->layers, TK_PARAMETER_MTP_LAYERS,
            model->mtp_layers, size_label("at most block_count", model->layers).text);
    check_attention(&c);
    check_sections(&c);
    check_experts(&c);
    check_feed_forward(&c);
    if (model->traits & TK_HYBRID)
        check_delta_net(&c);
}
