/* Groups whose levels are all 0. */
#include "quant/codec/codec.h"

#include "core/bytes.h"
#include "quant/codec/half.h"

size_t tk_clear_idle_scales(tk_type type, const void *blocks, size_t count, void *copy)
{
    static const int8_t zeros[TK_MAX_GROUP];
    const tk_type_info *info = tk_type_about(type);
    size_t idle = 0;
    for (size_t at = 0; at < tk_type_size(type, count); at += info->bytes) {
        const uint8_t *block = (const uint8_t *)blocks + at;
        _Alignas(64) int8_t levels[TK_MAX_GROUP];
        uint16_t scale = tk_load16(block + info->scale_at);
        if (tk_half_is_finite(scale))
            continue;
        tk_unpack(type, block, info->group, levels, &scale);
        if (memcmp(levels, zeros, info->group) != 0)
            continue;
        if (copy)
            memset((uint8_t *)copy + at + info->scale_at, 0, sizeof scale);
        idle++;
    }
    return idle;
}
