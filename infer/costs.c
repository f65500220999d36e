/* What a pass reads, and the memory that it takes. */
#include "infer/layer.h"

static uint64_t bytes_of(const tk_layer *layer)
{
    uint64_t bytes = 0;
    for (tk_role role = TK_ROLE_EMBEDDING + 1; role < TK_ROLE_COUNT; role++) {
        tk_weights w = layer->roles[role];
        bytes += (w.weight ? w.weight->size : 0) + (w.bias ? w.bias->size : 0);
    }
    return bytes;
}

uint64_t tk_pass_bytes(const tk_network *network)
{
    uint64_t bytes = bytes_of(&network->ends);
    for (size_t layer = 0; layer < network->layer_count; layer++)
        bytes += bytes_of(&network->layers[layer]);
    return bytes;
}

uint64_t tk_pass_token_memory(const tk_network *network)
{
    const tk_hyperparameters *m = &network->model;
    uint64_t heads = m->heads * m->key_size, delta = m->delta_value_heads * m->delta_size;
    uint64_t feed =
        m->traits & TK_SPARSE ? tk_max(m->experts_used * m->expert_feed, m->shared_feed) : m->feed;
    uint64_t mixer = tk_max(4 * heads + 4 * m->kv_heads * m->key_size,
                            4 * delta + 4 * m->delta_key_heads * m->delta_size);
    uint64_t parts = tk_max(mixer, 2 * feed + m->experts_used * m->width + m->experts);
    /* An input is folded, and then copied or rounded. */
    uint64_t widest = tk_max(tk_max(m->width, feed), tk_max(heads, delta));
    return sizeof(float) * (m->width + tk_max(parts, TK_LOGIT_SLICE) + 5 * widest / 2);
}

uint64_t tk_pass_cache_memory(const tk_network *network, size_t positions)
{
    uint64_t floats = 0;
    for (size_t layer = 0; layer < network->layer_count; layer++)
        floats += network->layers[layer].roles[TK_ROLE_DELTA_OUT].weight
                      ? tk_delta_net_cache_size(&network->model)
                      : tk_attention_cache_size(&network->model, positions);
    return floats * sizeof(float);
}
