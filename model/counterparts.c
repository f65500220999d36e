#include "model/counterparts.h"

#include "core/bytes.h"
#include "model/family.h"
#include "model/names.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A key head's share of the joint matrix is q, k, `repeats` heads of v, and as many of z. */
static tk_segment place_in_qkvz(const tk_order *o, uint64_t index)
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
    return (tk_segment){index / size * 2 * (o->head + values) + start + index % size,
                        size - index % size};
}

tk_segment tk_order_at(const tk_order *o, uint64_t index)
{
    if (o->shuffle == TK_IN_ORDER || index < o->kept)
        return (tk_segment){o->offset + index, o->kept > index ? o->kept - index : UINT64_MAX};
    uint64_t head = (index - o->kept) / o->head, within = (index - o->kept) % o->head;
    if (o->shuffle == TK_ROPE_PAIRS)
        return (tk_segment){head * o->head + within / 2 + within % 2 * (o->head / 2), 1};
    if (o->shuffle != TK_VALUE_HEADS)
        return place_in_qkvz(o, index);
    head = head % o->key_heads * o->repeats + head / o->key_heads;
    return (tk_segment){o->kept + head * o->head + within, o->head - within};
}

void tk_move_columns(const tk_order *order, tk_direction direction, tk_type type, uint64_t width,
                     size_t rows, const uint8_t *from, uint8_t *to)
{
    for (uint64_t at = 0, length; at < rows * width; at += length) {
        tk_segment segment = tk_order_at(order, at % width);
        uint64_t stored = at - at % width + segment.place;
        length = tk_min(segment.length, width - at % width);
        memcpy(to + tk_type_size(type, direction == TK_TO_GGUF ? at : stored),
               from + tk_type_size(type, direction == TK_TO_GGUF ? stored : at),
               tk_type_size(type, length));
    }
}

float tk_transform_value(tk_value_transform change, float value)
{
    return change == TK_PLUS_ONE ? value + 1 : change ? (float)-exp((double)value) : value;
}

float tk_restore_value(tk_value_transform change, float value)
{
    return change == TK_PLUS_ONE ? value - 1 : change ? (float)log((double)-value) : value;
}

/* `kept` rows or columns come first, and then `size` for each value head. */
static tk_order value_heads(const tk_delta_net *net, uint64_t kept, uint64_t size)
{
    uint64_t repeats = net->value_heads / net->key_heads;
    bool moves = !net->groups_heads && repeats > 1 && net->key_heads > 1;
    return moves ? (tk_order){TK_VALUE_HEADS, kept, size, net->key_heads, repeats}
                 : (tk_order){TK_IN_ORDER};
}

/* Where GGUF keeps the heads grouped, the checkpoint has one matrix for q, k, v and z. */
static void take_from_qkvz(const tk_delta_net *net, tk_shuffle shuffle, tk_counterpart *c)
{
    c->rows =
        (tk_order){shuffle, 0, net->head_size, net->key_heads, net->value_heads / net->key_heads};
    c->joint_rows = tk_delta_net_channels(net) + net->value_heads * net->head_size;
}

static const char *module_of(const tk_model_class *class, const tk_placement *place)
{
    const char *own = class->modules[place->role];
    return !own ? place->module : *own ? own : NULL;
}

/* Sets the orders and the transform, and returns the name of the module within its layer. */
static const char *apply_storage(const tk_model_class *class, const tk_layer *layer,
                                 const tk_placement *place, tk_counterpart *c)
{
    const tk_delta_net *net = &layer->delta_net;
    uint64_t keys = 2 * net->key_heads * net->head_size;
    const char *module = module_of(class, place);
    bool is_z = place->storage == TK_STORED_DELTA_Z;
    if (net->groups_heads && (is_z || place->storage == TK_STORED_DELTA_QKV)) {
        take_from_qkvz(net, is_z ? TK_Z_OF_QKVZ : TK_QKV_OF_QKVZ, c);
        return "linear_attn.in_proj_qkvz";
    }
    switch (place->storage) {
    case TK_STORED_ALIKE:
    case TK_STORED_NORM:
        break;
    case TK_STORED_BARE:
        c->leaf = "";
        break;
    case TK_STORED_EXPERTS:
        c->expert = place->module;
        c->own_expert = module;
        c->alternates = class->alternates_experts;
        return class->experts_module ? class->experts_module : "mlp";
    case TK_STORED_ROPE_HEADS:
        if (layer->attention.pairing == TK_ROPE_ADJACENT)
            *(place->use == TK_USE_BIAS ? &c->columns : &c->rows) =
                (tk_order){TK_ROPE_PAIRS, .head = layer->attention.key_size};
        break;
    case TK_STORED_DELTA_QKV:
    case TK_STORED_DELTA_CONV:
    case TK_STORED_DELTA_Z:
        c->rows = value_heads(net, is_z ? 0 : keys, net->head_size);
        break;
    case TK_STORED_HEAD_ROWS:
        c->rows = value_heads(net, 0, 1);
        break;
    case TK_STORED_HEAD_COLUMNS:
        c->columns = value_heads(net, 0, net->head_size);
        break;
    case TK_STORED_HEAD_ITEMS:
    case TK_STORED_HEAD_LOGS:
        c->columns = value_heads(net, 0, 1);
        c->change = place->storage == TK_STORED_HEAD_LOGS ? TK_MINUS_EXP : TK_SAME_VALUE;
        c->leaf = "";
        break;
    }
    return module;
}

bool tk_has_counterparts(const tk_hyperparameters *m)
{
    tk_layer layer = tk_first_attention(m);
    bool can_pair = layer.attention.pairing == TK_ROPE_HALVES || m->key_size % 2 == 0;
    bool can_group = m->delta_head_size && m->delta_key_heads && m->delta_value_heads &&
                     m->delta_value_heads % m->delta_key_heads == 0;
    return tk_architecture_can(m->architecture, TK_IMPORTS) && m->heads &&
           layer.attention.kv_heads && m->key_size && can_pair && (!tk_is_hybrid(m) || can_group);
}

bool tk_counterpart_of(const tk_hyperparameters *model, const char *name, tk_counterpart *found)
{
    const tk_model_class *class = tk_class_of(model, NULL);
    uint64_t index = TK_NO_LAYER, trunk = tk_trunk_layers(model);
    tk_name_in_layer(name, &index);
    tk_layer layer = tk_layer_of(model, index);
    tk_placement place;
    if (!tk_place_tensor(model, &(tk_tensor){.name = name}, &place) || !module_of(class, &place))
        return false;
    /* The table has the names that experts have in the classes that we know. */
    bool is_of_experts = place.storage == TK_STORED_EXPERTS || place.role == TK_ROLE_ROUTER;
    if (is_of_experts &&
        !tk_class_setting(class, tk_parameter_about(TK_PARAMETER_EXPERTS)->setting))
        return false;
    *found = (tk_counterpart){.leaf = place.use == TK_USE_BIAS ? ".bias" : ".weight"};
    if (place.storage == TK_STORED_NORM && class->norms_are_offsets)
        found->change = TK_PLUS_ONE;
    tk_role last_of_queries = layer.attention.has_qk_norms ? TK_ROLE_QUERY_NORM : TK_ROLE_QUERY;
    if (place.role == last_of_queries && model->query_factor != 1)
        found->factor = (float)model->query_factor;
    const char *module = apply_storage(class, &layer, &place, found);
    if (index == TK_NO_LAYER || tk_name_about(name).is_mtp)
        found->module = tk_label_format("%s", module);
    else
        found->module = tk_label_format("%s.layers.%" PRIu64 ".%s", layer.is_mtp ? "mtp" : "model",
                                        layer.is_mtp ? index - trunk : index, module);
    return true;
}

const char *tk_bias_setting(tk_role role)
{
    static const char *const settings[TK_ROLE_COUNT] = {
        [TK_ROLE_QUERY] = "attention_bias", [TK_ROLE_KEY] = "attention_bias",
        [TK_ROLE_VALUE] = "attention_bias", [TK_ROLE_ATTENTION_OUT] = "attention_bias",
        [TK_ROLE_GATE] = "mlp_bias",        [TK_ROLE_UP] = "mlp_bias",
        [TK_ROLE_DOWN] = "mlp_bias",
    };
    return settings[role];
}

tk_label tk_expert_module(const tk_counterpart *c, uint64_t expert)
{
    return tk_label_format("%s.experts.%" PRIu64 ".%s", c->module.text, expert, c->own_expert);
}

tk_label tk_stacked_module(const tk_counterpart *c)
{
    return c->expert ? tk_label_format("%s.switch_mlp.%s", c->module.text, c->expert) : c->module;
}

tk_label tk_fused_array(const tk_counterpart *c)
{
    bool is_down = strcmp(c->expert, "down_proj") == 0;
    int layer = (int)(strrchr(c->module.text, '.') - c->module.text);
    return tk_label_format("%.*s.mlp.experts.%s", layer, c->module.text,
                           is_down ? "down_proj" : "gate_up_proj");
}
