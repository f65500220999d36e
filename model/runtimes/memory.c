#include "model/runtimes/memory.h"

#include "core/bytes.h"

enum { CONTEXT_STEP = 256 };

uint64_t tk_cache_size(const tk_hyperparameters *m, uint64_t context)
{
    uint64_t size = 0;
    for (uint64_t index = 0; m->is_known && index < tk_min(tk_trunk_layers(m), TK_MAX_LAYERS);
         index++) {
        tk_layer layer = tk_layer_of(m, index);
        const tk_attention *a = &layer.attention;
        if (layer.mixer == TK_MIXER_DELTA_NET)
            size += sizeof(float) * tk_delta_net_state_size(&layer.delta_net);
        else
            size += sizeof(uint16_t) * tk_round_up(context, CONTEXT_STEP) * a->kv_heads *
                    (a->key_size + a->value_size);
    }
    return size;
}
