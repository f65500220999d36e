#include "convert/distill/scales.h"

#include "core/bytes.h"
#include "quant/codec/half.h"
#include "quant/factors.h"

#include <math.h>

#define LARGEST_HALF 65504.0F

static bool is_norm(tk_role role)
{
    static const tk_role norms[] = {
        TK_ROLE_OUTPUT_NORM,     TK_ROLE_MIXER_NORM,         TK_ROLE_FFN_NORM,
        TK_ROLE_MIXER_POST_NORM, TK_ROLE_FFN_POST_NORM,      TK_ROLE_QUERY_NORM,
        TK_ROLE_KEY_NORM,        TK_ROLE_ATTENTION_SUB_NORM, TK_ROLE_FFN_SUB_NORM};
    for (size_t i = 0; i < TK_COUNT(norms); i++)
        if (role == norms[i])
            return true;
    return false;
}

size_t tk_factor_count(const tk_header *header, tk_role role, const tk_tensor *tensor)
{
    const tk_type_info *type = tk_type_about(tensor->type);
    bool is_trained = is_norm(role) ? tensor->type == TK_F32
                                    : type->scales > 0 && !tk_factor_of(header, tensor->name);
    return is_trained ? tensor->count / type->group : 0;
}

static void scale_block(const tk_type_info *type, float factor, uint8_t *block)
{
    for (size_t i = 0; i < type->scales; i++) {
        uint8_t *at = block + type->scale_at + 2 * i;
        float scale = tk_half_at(at) * factor;
        uint16_t half = tk_half_from_float(
            fabsf(scale) > LARGEST_HALF ? copysignf(LARGEST_HALF, scale) : scale);
        memcpy(at, &half, sizeof half);
    }
    if (type->scales == 0) { /* a norm's gain */
        float gain;
        memcpy(&gain, block, sizeof gain);
        gain *= factor;
        memcpy(block, &gain, sizeof gain);
    }
}

static bool make_blocks(const tk_provider *provider, uint64_t first, size_t count, void *blocks,
                        tk_report *report)
{
    const tk_scaled *s = (const tk_scaled *)provider;
    const tk_type_info *type = tk_type_about(s->base->type);
    if (!tk_tensor_read(s->base, first * type->bytes, blocks, count * type->bytes, report))
        return false;
    for (size_t i = 0; i < count; i++)
        scale_block(type, s->factors[first + i], (uint8_t *)blocks + i * type->bytes);
    return true;
}

static bool read_scaled(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    return tk_read_by_rows(tensor->provider, make_blocks, tk_type_about(tensor->type)->bytes, start,
                           bytes, size, report);
}

const tk_scaled *tk_scaled_of(const tk_tensor *tensor)
{
    return tensor->provider && tensor->provider->read == read_scaled
               ? (const tk_scaled *)tensor->provider
               : NULL;
}

const tk_tensor *tk_scaled_tensor(const tk_scales *scales, const tk_tensor *base)
{
    for (const tk_scaled *s = scales->tensors; s < scales->tensors + scales->tensor_count; s++)
        if (s->base == base)
            return &s->tensor;
    return base;
}

/* A tensor in two roles, such as a tied embedding, has one set of factors. */
static void attach_tensor(tk_scales *scales, tk_role role, tk_role_tensors *w)
{
    size_t count = w->weight ? tk_factor_count(scales->network->model.header, role, w->weight) : 0;
    if (count > 0 && tk_scaled_tensor(scales, w->weight) == w->weight) {
        tk_scaled *s = &scales->tensors[scales->tensor_count++];
        *s = (tk_scaled){{read_scaled}, *w->weight, w->weight, count};
        s->tensor.provider = &s->provider;
        s->tensor.big_endian = false;
        scales->count += count;
    }
    w->weight = tk_scaled_tensor(scales, w->weight);
}

bool tk_scales_attach(tk_scales *scales, tk_network *network, tk_work *work, tk_report *report)
{
    tk_scales *s = scales;
    s->network = network;
    s->work = work;
    if (!(s->tensors = tk_arena_alloc(&s->arena, network->model.header->tensor_count,
                                      sizeof *s->tensors, report)))
        return false;
    for (size_t layer = 0; layer <= network->layer_count; layer++) {
        s->in_layers = s->count;
        for (tk_role role = 0; role < TK_ROLE_COUNT; role++)
            attach_tensor(s, role, &tk_layer_at(network, layer)->roles[role]);
    }
    if (!(s->factors = tk_arena_alloc(&s->arena, s->count, TK_BYTES_A_FACTOR, report)))
        return false;
    s->squares = s->factors + s->count;
    s->gradients = s->squares + s->count;
    for (size_t i = 0, at = 0; i < s->tensor_count; at += s->tensors[i++].count) {
        s->tensors[i].factors = s->factors + at;
        s->tensors[i].gradients = s->gradients + at;
    }
    tk_scales_reset(s);
    return true;
}

void tk_scales_free(tk_scales *scales)
{
    tk_buffer_free(&scales->gathered);
    tk_buffer_free(&scales->coarse);
    for (size_t i = 0; i < TK_MAX_THREADS; i++)
        tk_buffer_free(&scales->scratch[i]);
    tk_arena_free(&scales->arena);
}

void tk_scales_reset(tk_scales *scales)
{
    for (size_t i = 0; i < scales->count; i++) {
        scales->factors[i] = 1;
        scales->squares[i] = 0;
    }
}
