#include "model/counterparts.h"

#include "core/bytes.h"
#include "model/names.h"

#include <inttypes.h>
#include <math.h>

typedef enum rule {
    PLAIN,
    NORM, /* which a hybrid stores less 1 */
    EXPERTS,
    ROTATED,   /* by RoPE */
    MIXED_QKV, /* q, k and then value heads */
    MIXED_Z,
    TAPS,        /* likewise, but never part of a larger matrix */
    HEAD_ROWS,   /* a row for each value head */
    HEAD_ITEMS,  /* an item for each */
    DECAY,       /* the same, as a logarithm */
    HEAD_INPUTS, /* value heads in its columns */
} rule;

typedef struct entry {
    const char *stem, *module;
    rule rule;
    tk_traits traits;
} entry;

/* clang-format off */
static const entry entries[] = {
    {"token_embd",             "model.embed_tokens",        PLAIN,       TK_ENDS},
    {"output_norm",            "model.norm",                NORM,        TK_ENDS},
    {"output",                 "lm_head",                   PLAIN,       TK_ENDS},
    {"nextn.eh_proj",          "mtp.fc",                    PLAIN,       TK_MTP},
    {"nextn.enorm",            "mtp.pre_fc_norm_embedding", NORM,        TK_MTP},
    {"nextn.hnorm",            "mtp.pre_fc_norm_hidden",    NORM,        TK_MTP},
    {"nextn.shared_head_norm", "mtp.norm",                  NORM,        TK_MTP},

    {"attn_norm",              "input_layernorm",           NORM,        TK_LAYER},
    {"ffn_norm",               "post_attention_layernorm",  NORM,        TK_LAYER},
    {"post_attention_norm",    "post_attention_layernorm",  NORM,        TK_LAYER},
    {"attn_q",                 "self_attn.q_proj",          ROTATED,     TK_ATTENTION},
    {"attn_k",                 "self_attn.k_proj",          ROTATED,     TK_ATTENTION},
    {"attn_v",                 "self_attn.v_proj",          PLAIN,       TK_ATTENTION},
    {"attn_output",            "self_attn.o_proj",          PLAIN,       TK_ATTENTION},
    {"attn_q_norm",            "self_attn.q_norm",          NORM,        TK_ATTENTION},
    {"attn_k_norm",            "self_attn.k_norm",          NORM,        TK_ATTENTION},
    {"attn_sub_norm",          "self_attn.attn_sub_norm",   NORM,        TK_ATTENTION},

    {"attn_qkv",               "linear_attn.in_proj_qkv",   MIXED_QKV,   TK_DELTA | TK_SPLIT_RATES},
    {"attn_gate",              "linear_attn.in_proj_z",     MIXED_Z,     TK_DELTA | TK_SPLIT_RATES},
    {"attn_qkv",               "linear_attn.in_proj_qkvz",  MIXED_QKV,   TK_DELTA | TK_JOINT_RATES},
    {"attn_gate",              "linear_attn.in_proj_qkvz",  MIXED_Z,     TK_DELTA | TK_JOINT_RATES},
    {"ssm_alpha",              "linear_attn.in_proj_a",     HEAD_ROWS,   TK_DELTA},
    {"ssm_beta",               "linear_attn.in_proj_b",     HEAD_ROWS,   TK_DELTA},
    {"ssm_ba",                 "linear_attn.in_proj_ba",    PLAIN,       TK_DELTA},
    {"ssm_conv1d",             "linear_attn.conv1d",        TAPS,        TK_DELTA},
    {"ssm_dt.bias",            "linear_attn.dt_bias",       HEAD_ITEMS,  TK_DELTA},
    {"ssm_a",                  "linear_attn.A_log",         DECAY,       TK_DELTA},
    {"ssm_norm",               "linear_attn.norm",          PLAIN,       TK_DELTA},
    {"ssm_out",                "linear_attn.out_proj",      HEAD_INPUTS, TK_DELTA},

    {"ffn_gate",               "mlp.gate_proj",             PLAIN,       TK_LAYER},
    {"ffn_up",                 "mlp.up_proj",               PLAIN,       TK_LAYER},
    {"ffn_down",               "mlp.down_proj",             PLAIN,       TK_LAYER},
    {"ffn_sub_norm",           "mlp.ffn_sub_norm",          NORM,        TK_LAYER},
    {"ffn_gate_inp",           "mlp.gate",                  PLAIN,       TK_LAYER | TK_EXPERT_LENGTH},
    {"ffn_gate_exps",          "gate_proj",                 EXPERTS,     TK_LAYER | TK_EXPERT_LENGTH},
    {"ffn_up_exps",            "up_proj",                   EXPERTS,     TK_LAYER | TK_EXPERT_LENGTH},
    {"ffn_down_exps",          "down_proj",                 EXPERTS,     TK_LAYER | TK_EXPERT_LENGTH},
    {"ffn_gate_inp_shexp",     "mlp.shared_expert_gate",    PLAIN,       TK_LAYER},
    {"ffn_gate_shexp",         "mlp.shared_expert.gate_proj", PLAIN,     TK_LAYER},
    {"ffn_up_shexp",           "mlp.shared_expert.up_proj",   PLAIN,     TK_LAYER},
    {"ffn_down_shexp",         "mlp.shared_expert.down_proj", PLAIN,     TK_LAYER},
};
/* clang-format on */

/* A key head's share of the joint matrix is q, k, `repeats` heads of v, and as many of z. */
static tk_stretch place_in_qkvz(const tk_order *o, uint64_t index)
{
    uint64_t keys = o->key_heads * o->head, values = o->repeats * o->head;
    uint64_t size = values, start = 2 * o->head + (o->shuffle == TK_Z_OF_QKVZ ? values : 0);
    if (o->shuffle == TK_QKV_OF_QKVZ && index < 2 * keys) {
        size = o->head;
        start = index / keys * o->head;
        index %= keys;
    } else if (o->shuffle == TK_QKV_OF_QKVZ) {
        index -= 2 * keys;
    }
    return (tk_stretch){index / size * 2 * (o->head + values) + start + index % size,
                        size - index % size};
}

tk_stretch tk_order_at(const tk_order *o, uint64_t index)
{
    if (o->shuffle == TK_IN_ORDER || index < o->kept)
        return (tk_stretch){o->offset + index, o->kept > index ? o->kept - index : UINT64_MAX};
    uint64_t head = (index - o->kept) / o->head, within = (index - o->kept) % o->head;
    if (o->shuffle == TK_ROPE_PAIRS)
        return (tk_stretch){head * o->head + within / 2 + within % 2 * (o->head / 2), 1};
    if (o->shuffle != TK_VALUE_HEADS)
        return place_in_qkvz(o, index);
    head = head % o->key_heads * o->repeats + head / o->key_heads;
    return (tk_stretch){o->kept + head * o->head + within, o->head - within};
}

float tk_change_apply(tk_change change, float value)
{
    return change == TK_PLUS_ONE ? value + 1 : change ? (float)-exp((double)value) : value;
}

float tk_change_undo(tk_change change, float value)
{
    return change == TK_PLUS_ONE ? value - 1 : change ? (float)log((double)-value) : value;
}

static tk_order value_heads(const tk_hyperparameters *m, uint64_t kept, uint64_t size)
{
    uint64_t repeats = m->delta_value_heads / m->delta_key_heads;
    bool moves = (m->traits & TK_SPLIT_RATES) && repeats > 1 && m->delta_key_heads > 1;
    return moves ? (tk_order){TK_VALUE_HEADS, kept, size, m->delta_key_heads, repeats}
                 : (tk_order){TK_IN_ORDER};
}

static void order_delta_net(const tk_hyperparameters *m, rule kind, tk_counterpart *c)
{
    uint64_t size = m->delta_size, keys = 2 * m->delta_key_heads * size;
    if ((kind == MIXED_QKV || kind == MIXED_Z) && (m->traits & TK_JOINT_RATES)) {
        c->rows = (tk_order){kind == MIXED_Z ? TK_Z_OF_QKVZ : TK_QKV_OF_QKVZ, 0, size,
                             m->delta_key_heads, m->delta_value_heads / m->delta_key_heads};
        c->joint_rows = keys + 2 * m->delta_value_heads * size;
    } else if (kind < HEAD_ITEMS) {
        c->rows = value_heads(m, kind == MIXED_QKV || kind == TAPS ? keys : 0,
                              kind == HEAD_ROWS ? 1 : size);
    } else {
        c->columns = value_heads(m, 0, kind == HEAD_INPUTS ? size : 1);
    }
}

static void follow_rule(const tk_hyperparameters *m, rule kind, tk_counterpart *c)
{
    c->change = kind == DECAY                             ? TK_MINUS_EXP
                : kind == NORM && (m->traits & TK_HYBRID) ? TK_PLUS_ONE
                                                          : TK_SAME_VALUE;
    if (kind == ROTATED && !(m->traits & TK_ROPE_HALVES))
        *(strcmp(c->leaf, ".bias") == 0 ? &c->columns : &c->rows) =
            (tk_order){TK_ROPE_PAIRS, .head = m->key_size};
    if (kind >= MIXED_QKV)
        order_delta_net(m, kind, c);
}

bool tk_has_counterparts(const tk_hyperparameters *m)
{
    return tk_architecture_can(m->architecture, TK_IMPORTS) && m->heads && m->kv_heads &&
           m->key_size && ((m->traits & TK_ROPE_HALVES) || m->key_size % 2 == 0) &&
           (!(m->traits & TK_HYBRID) ||
            (m->delta_size && m->delta_key_heads && m->delta_value_heads &&
             m->delta_value_heads % m->delta_key_heads == 0));
}

bool tk_counterpart_of(const tk_hyperparameters *model, const char *name, tk_counterpart *found)
{
    uint64_t layer = 0, trunk = tk_trunk_layers(model);
    const char *rest = tk_name_in_layer(name, &layer);
    tk_traits traits = rest ? tk_layer_traits(model, layer) : model->traits | TK_ENDS;
    name = rest ? rest : name;
    for (const entry *e = entries; e < entries + TK_COUNT(entries); e++) {
        if (!tk_has_traits(traits, e->traits) || !tk_starts_with(name, e->stem))
            continue;
        const char *leaf = name + strlen(e->stem), *own = e->rule == EXPERTS ? "mlp" : e->module;
        if (*leaf && strcmp(leaf, ".weight") != 0 && (!rest || strcmp(leaf, ".bias") != 0))
            continue;
        *found = (tk_counterpart){
            e->traits & (TK_ENDS | TK_MTP) ? tk_label_format("%s", own)
            : layer < trunk ? tk_label_format("model.layers.%" PRIu64 ".%s", layer, own)
                            : tk_label_format("mtp.layers.%" PRIu64 ".%s", layer - trunk, own),
            e->rule == EXPERTS ? e->module : NULL, leaf};
        follow_rule(model, e->rule, found);
        return true;
    }
    return false;
}

tk_label tk_expert_module(const tk_counterpart *c, uint64_t expert)
{
    return tk_label_format("%s.experts.%" PRIu64 ".%s", c->module.text, expert, c->expert);
}

tk_label tk_stacked_module(const tk_counterpart *c)
{
    return c->expert ? tk_label_format("%s.switch_mlp.%s", c->module.text, c->expert) : c->module;
}

tk_label tk_fused_array(const tk_counterpart *c)
{
    bool is_down = strcmp(c->expert, "down_proj") == 0;
    return tk_label_format("%s.experts.%s", c->module.text, is_down ? "down_proj" : "gate_up_proj");
}
