/* What a pass reads, and the memory that it takes. */
#include "infer/steps.h"

/* Of the embedding only a few rows are read. */
static uint64_t bytes_of(const tk_network_layer *layer)
{
    uint64_t bytes = 0;
    for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
        tk_role_tensors w = layer->roles[role];
        if (role != TK_ROLE_EMBEDDING)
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

/* The most floats of one token that go into any of the layer's matrices. */
static uint64_t widest_input(const tk_network_layer *layer)
{
    const tk_ffn *ffn = &layer->description.ffn;
    uint64_t widest = ffn->kind == TK_FFN_EXPERTS ? ffn->experts_used * ffn->size : 0;
    for (const tk_role_tensors *w = layer->roles; w < layer->roles + TK_ROLE_COUNT; w++)
        widest = tk_max(widest, w->weight ? w->weight->dims[0] : 0);
    return widest;
}

uint64_t tk_pass_token_memory(const tk_network *network)
{
    uint64_t width = network->model.width, scratch = TK_LOGIT_SLICE, widest = width;
    for (size_t i = 0; i < network->layer_count; i++) {
        const tk_layer *layer = &network->layers[i].description;
        scratch = tk_max(scratch, tk_mixer_of(layer)->token_floats(layer, width));
        scratch = tk_max(scratch, tk_ffn_of(layer)->token_floats(layer, width));
        widest = tk_max(widest, widest_input(&network->layers[i]));
    }
    /* An input is folded, and then copied or rounded. */
    return sizeof(float) * (width + scratch + 5 * widest / 2);
}

uint64_t tk_pass_cache_memory(const tk_network *network, size_t positions)
{
    uint64_t floats = 0;
    for (size_t i = 0; i < network->layer_count; i++) {
        const tk_layer *layer = &network->layers[i].description;
        floats += tk_mixer_of(layer)->cache_floats(layer, network->model.width, positions);
    }
    return floats * sizeof(float);
}
