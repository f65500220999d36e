/* The sizes that a model's tensors call for. */
#include "model/tensors.h"

#include "core/bytes.h"
#include "model/names.h"

/* Of the first tensor with this name in any layer, or 0. */
static uint64_t dim(const tk_header *header, const char *rest, size_t axis)
{
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        const char *its = tk_name_in_layer(t->name, &(uint64_t){0});
        if (strcmp(its ? its : t->name, rest) == 0)
            return t->dims[axis];
    }
    return 0;
}

static uint64_t quotient(uint64_t a, uint64_t b)
{
    return b > 0 && a % b == 0 ? a / b : 0;
}

/* Without norms, tensors do not show where one head ends. Then two keys must agree on it. */
static uint64_t head_size(const tk_hyperparameters *m)
{
    uint64_t normed = dim(m->header, "attn_q_norm.weight", 0);
    uint64_t rotated = tk_parameter_at(m->header, TK_PARAMETER_ROPE_SIZE, 0);
    uint64_t key = tk_parameter_at(m->header, TK_PARAMETER_KEY_SIZE, 0);
    uint64_t value = tk_parameter_at(m->header, TK_PARAMETER_VALUE_SIZE, 0);
    return normed                                                    ? normed
           : rotated && (rotated == m->key_size || rotated == value) ? rotated
           : key == value                                            ? key
                                                                     : 0;
}

static uint64_t key_rows(const tk_header *header)
{
    uint64_t own = dim(header, "attn_k.weight", 1), fused = dim(header, "attn_qkv.weight", 1),
             queries = dim(header, "attn_output.weight", 0);
    return own || fused <= queries ? own : quotient(fused - queries, 2);
}

static void read_sizes(const tk_hyperparameters *m, uint64_t *sizes)
{
    const tk_header *h = m->header;
    tk_layer layer = tk_layer_of(m, 0);
    uint64_t head = head_size(m), state = dim(h, "ssm_norm.weight", 0);
    uint64_t values = dim(h, "ssm_out.weight", 0), channels = dim(h, "ssm_conv1d.weight", 1);
    sizes[TK_PARAMETER_WIDTH] = dim(h, TK_EMBEDDING, 0);
    sizes[layer.ffn.size_key] =
        dim(h, layer.ffn.kind == TK_FFN_EXPERTS ? "ffn_down_exps.weight" : "ffn_down.weight", 0);
    sizes[TK_PARAMETER_EXPERTS] = dim(h, "ffn_gate_inp.weight", 1);
    sizes[TK_PARAMETER_SHARED_FFN_SIZE] = dim(h, "ffn_down_shexp.weight", 0);
    sizes[TK_PARAMETER_KEY_SIZE] = sizes[TK_PARAMETER_VALUE_SIZE] = head;
    sizes[TK_PARAMETER_ROPE_SIZE] = layer.attention.may_rotate_part ? 0 : head;
    sizes[TK_PARAMETER_HEADS] = quotient(dim(h, "attn_output.weight", 0), head);
    sizes[TK_PARAMETER_KV_HEADS] =
        layer.attention.has_own_kv_heads ? 0 : quotient(key_rows(h), head);
    sizes[TK_PARAMETER_CONV_KERNEL] = dim(h, "shortconv.conv.weight", 0);
    sizes[TK_PARAMETER_DELTA_CONV_KERNEL] = dim(h, "ssm_conv1d.weight", 0);
    sizes[TK_PARAMETER_DELTA_HEAD_SIZE] = state;
    sizes[TK_PARAMETER_DELTA_WIDTH] = values;
    sizes[TK_PARAMETER_DELTA_VALUE_HEADS] = quotient(values, state);
    sizes[TK_PARAMETER_DELTA_KEY_HEADS] =
        channels > values ? quotient(channels - values, 2 * state) : 0;
}

bool tk_fit_sizes(const tk_hyperparameters *model, uint64_t sizes[TK_PARAMETER_COUNT])
{
    tk_hyperparameters m = *model;
    memset(sizes, 0, TK_PARAMETER_COUNT * sizeof *sizes);
    read_sizes(model, sizes);
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++)
        if (sizes[p] > 0)
            tk_parameter_set(&m, p, (double)sizes[p]);
    tk_placement place;
    for (const tk_tensor *t = m.header->tensors; t < m.header->tensors + m.header->tensor_count;
         t++)
        if (tk_place_tensor(&m, t, &place) && !tk_tensor_same_shape(t, &place.shape))
            return false;
    return true;
}
