#include "model/memory.h"

#include "core/bytes.h"

enum { CONTEXT_STEP = 256 };

uint64_t tk_cache_size(const tk_hyperparameters *m, uint64_t context)
{
    if (!tk_architecture_can(m->architecture, TK_HAS_SCHEMA))
        return 0;
    uint64_t values = m->delta_value_heads * m->delta_size,
             channels = 2 * m->delta_key_heads * m->delta_size + values;
    uint64_t state = sizeof(float) * ((m->delta_taps - 1) * channels + m->delta_size * values);
    uint64_t past = sizeof(uint16_t) * tk_round_up(context, CONTEXT_STEP) * m->kv_heads *
                    (m->key_size + m->value_size);
    uint64_t size = 0;
    for (uint64_t layer = 0; layer < tk_min(tk_trunk_layers(m), TK_MAX_LAYERS); layer++)
        size += tk_layer_traits(m, layer) & TK_DELTA ? state : past;
    return size;
}
