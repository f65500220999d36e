/* Fills the table of codec kernels for this CPU, and decodes, unpacks and packs through it. */
#include "quant/codec/kernels.h"

#include "core/bytes.h"
#include "core/system/system.h"

#include <assert.h>

void tk_codecs_fill(tk_codecs *codecs, tk_features features)
{
    *codecs = (tk_codecs){0};
    tk_codecs_add_low_bit(codecs);
    tk_codecs_add_floats(codecs);
    tk_codecs_add_block32(codecs);
    tk_codecs_add_block256(codecs);
    tk_codecs_add_iq(codecs);
    tk_codecs_add_iq_stores(codecs);
    tk_codecs_add_minifloats(codecs);
    tk_codecs_add_groups(codecs);
    tk_codecs_add_search(codecs);
#if defined(__x86_64__)
    if (features & TK_FEATURE_AVX2) {
        tk_codecs_add_low_bit_avx2(codecs);
        tk_codecs_add_base3_avx2(codecs);
        tk_codecs_add_floats_avx2(codecs);
        tk_codecs_add_groups_avx2(codecs);
        tk_codecs_add_search_avx2(codecs);
    }
    if (features & TK_FEATURE_AVX512)
        tk_codecs_add_search_avx512(codecs);
    if (features & TK_FEATURE_AVX512_VBMI)
        tk_codecs_add_base3_avx512_vbmi(codecs);
#elif defined(__aarch64__)
    if (features & TK_FEATURE_NEON) {
        tk_codecs_add_low_bit_neon(codecs);
        tk_codecs_add_floats_neon(codecs);
        tk_codecs_add_groups_neon(codecs);
    }
#endif
}

static tk_codecs active;

static void fill_active(void)
{
    tk_codecs_fill(&active, tk_features_in_use());
}

const tk_codecs *tk_codecs_get(void)
{
    static atomic_bool once;
    tk_run_once(&once, fill_active);
    return &active;
}

bool tk_can_decode(tk_type type)
{
    return tk_codecs_get()->decode[type] || tk_codecs_get()->unpack[type];
}

bool tk_can_encode(tk_type type)
{
    const tk_codecs *codecs = tk_codecs_get();
    return codecs->encode[type] || codecs->pack[type] || codecs->store[type];
}

int tk_top_level(tk_type type)
{
    return type == TK_PTQ1_0 || type == TK_TQ1_0 || type == TK_Q1_0 || type == TK_Q2_0_OXI ? 1 : 2;
}

void tk_unpack(tk_type type, const void *blocks, size_t count, int8_t *levels, uint16_t *scales)
{
    assert(tk_type_is_low_bit(type) && count % tk_type_about(type)->group == 0);
    tk_codecs_get()->unpack[type](blocks, count / tk_type_about(type)->group, levels, scales);
}

void tk_pack(tk_type type, const int8_t *levels, const uint16_t *scales, size_t count, void *blocks)
{
    assert(tk_codecs_get()->pack[type] && count % tk_type_about(type)->group == 0);
    tk_codecs_get()->pack[type](levels, scales, count / tk_type_about(type)->group, blocks);
}

void tk_decode(tk_type type, const void *blocks, size_t count, float *weights)
{
    const tk_codecs *codecs = tk_codecs_get();
    size_t group = tk_type_about(type)->group;
    assert(tk_can_decode(type) && count % group == 0);
    if (codecs->decode[type]) {
        codecs->decode[type](blocks, count / group, weights);
        return;
    }
    for (size_t at = 0; at < count; at += TK_TILE) {
        _Alignas(64) int8_t levels[TK_TILE];
        uint16_t scales[TK_TILE_GROUPS];
        size_t groups = tk_min(count - at, TK_TILE) / group;
        codecs->unpack[type]((const uint8_t *)blocks + tk_type_size(type, at), groups, levels,
                             scales);
        codecs->expand(levels, scales, group, groups, weights + at);
    }
}
