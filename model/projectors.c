#include "model/projectors.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>

#define SCALE_KEY "clip.vision.projector.scale_factor"

/* clang-format off */
static const tk_tower towers[] = {
    {"gemma3", TK_CONNECT_POOLED, SCALE_KEY, 4, {"gemma3"}, .settings = {
        [TK_VISION_IMAGE] = {"image_size", 224},        [TK_VISION_PATCH] = {"patch_size", 16},
        [TK_VISION_WIDTH] = {"hidden_size", 768},       [TK_VISION_FFN] = {"intermediate_size", 3072},
        [TK_VISION_LAYERS] = {"num_hidden_layers", 12}, [TK_VISION_HEADS] = {"num_attention_heads", 12}}},
    {"idefics3", TK_CONNECT_STACKED, SCALE_KEY, 0, {"idefics3", "smolvlm"}, "llama", {
        [TK_VISION_IMAGE] = {"image_size", 224},        [TK_VISION_PATCH] = {"patch_size", 32},
        [TK_VISION_WIDTH] = {"hidden_size", 1152},      [TK_VISION_FFN] = {"intermediate_size", 3072},
        [TK_VISION_LAYERS] = {"num_hidden_layers", 12}, [TK_VISION_HEADS] = {"num_attention_heads", 16}}},
    {"qwen3vl_merger", TK_CONNECT_MERGED, "clip.vision.spatial_merge_size", 2, {"qwen3_5", "qwen3_5_moe"}, .settings = {
        [TK_VISION_MERGE] = {"spatial_merge_size", 2},  [TK_VISION_PATCH] = {"patch_size", 16},
        [TK_VISION_WIDTH] = {"hidden_size", 1152},      [TK_VISION_FFN] = {"intermediate_size", 4304},
        [TK_VISION_LAYERS] = {"depth", 27},             [TK_VISION_HEADS] = {"num_heads", 16}}},
};

/* Who has a tensor: the towers with one of the connectors, or a layer that feeds the language model. */
enum {
    POOLED = 1 << TK_CONNECT_POOLED, STACKED = 1 << TK_CONNECT_STACKED, MERGED = 1 << TK_CONNECT_MERGED,
    SIGLIP = POOLED | STACKED, DEEPSTACK = 1 << 8,
};

typedef enum axis { ONE, COLOURS, PATCH, PATCHES, WIDTH, QKV, FFN, STACK, OUTPUT } axis;

/* A name that ends with a dot stands for a weight and its bias. */
typedef struct row {
    const char *name, *array;
    unsigned owners;
    axis dims[4];
    tk_vision_form form;
} row;

static const row end_rows[] = {
    {"v.patch_embd.weight",          "visual.embeddings.patch_embedding.weight",           SIGLIP,    {PATCH, PATCH, COLOURS, WIDTH}, TK_VISION_FRAME_0},
    {"v.patch_embd.bias",            "visual.embeddings.patch_embedding.bias",             SIGLIP,    {WIDTH}},
    {"v.position_embd.weight",       "visual.embeddings.position_embedding.weight",        SIGLIP,    {WIDTH, PATCHES}, TK_VISION_TABLE},
    {"v.post_ln.",                   "visual.post_layernorm.",                             SIGLIP,    {WIDTH}},
    {"mm.soft_emb_norm.weight",      "multi_modal_projector.mm_soft_emb_norm.weight",      POOLED,    {WIDTH}, TK_VISION_PLUS_ONE},
    {"mm.input_projection.weight",   "multi_modal_projector.mm_input_projection_weight",   POOLED,    {OUTPUT, WIDTH}},
    {"mm.model.fc.weight",           "connector.modality_projection.proj.weight",          STACKED,   {STACK, OUTPUT}},
    {"v.patch_embd.weight",          "visual.patch_embed.proj.weight",                     MERGED,    {PATCH, PATCH, COLOURS, WIDTH}, TK_VISION_FRAME_0},
    {"v.patch_embd.weight.1",        "visual.patch_embed.proj.weight",                     MERGED,    {PATCH, PATCH, COLOURS, WIDTH}, TK_VISION_FRAME_1},
    {"v.patch_embd.bias",            "visual.patch_embed.proj.bias",                       MERGED,    {WIDTH}},
    {"v.position_embd.weight",       "visual.pos_embed.weight",                            MERGED,    {WIDTH, PATCHES}, TK_VISION_TABLE},
    {"v.post_ln.",                   "visual.merger.norm.",                                MERGED,    {WIDTH}},
    {"mm.0.",                        "visual.merger.linear_fc1.",                          MERGED,    {STACK, STACK}},
    {"mm.2.",                        "visual.merger.linear_fc2.",                          MERGED,    {STACK, OUTPUT}},
};

static const row layer_rows[] = {
    {"ln1.",                         "layer_norm1.",                                       SIGLIP,    {WIDTH}},
    {"ln2.",                         "layer_norm2.",                                       SIGLIP,    {WIDTH}},
    {"attn_q.",                      "self_attn.q_proj.",                                  SIGLIP,    {WIDTH, WIDTH}},
    {"attn_k.",                      "self_attn.k_proj.",                                  SIGLIP,    {WIDTH, WIDTH}},
    {"attn_v.",                      "self_attn.v_proj.",                                  SIGLIP,    {WIDTH, WIDTH}},
    {"attn_out.",                    "self_attn.out_proj.",                                SIGLIP,    {WIDTH, WIDTH}},
    {"ffn_up.",                      "mlp.fc1.",                                           SIGLIP,    {WIDTH, FFN}},
    {"ffn_down.",                    "mlp.fc2.",                                           SIGLIP,    {FFN, WIDTH}},
    {"ln1.",                         "norm1.",                                             MERGED,    {WIDTH}},
    {"ln2.",                         "norm2.",                                             MERGED,    {WIDTH}},
    {"attn_qkv.",                    "attn.qkv.",                                          MERGED,    {WIDTH, QKV}},
    {"attn_out.",                    "attn.proj.",                                         MERGED,    {WIDTH, WIDTH}},
    {"ffn_up.",                      "mlp.linear_fc1.",                                    MERGED,    {WIDTH, FFN}},
    {"ffn_down.",                    "mlp.linear_fc2.",                                    MERGED,    {FFN, WIDTH}},
    {"norm.",                        "norm.",                                              DEEPSTACK, {STACK}},
    {"fc1.",                         "linear_fc1.",                                        DEEPSTACK, {STACK, STACK}},
    {"fc2.",                         "linear_fc2.",                                        DEEPSTACK, {STACK, OUTPUT}},
};
/* clang-format on */

const tk_tower *tk_tower_of(const tk_header *projector)
{
    for (const tk_tower *t = towers; t < towers + TK_COUNT(towers); t++)
        if (tk_value_is_text(tk_header_get(projector, TK_KEY_PROJECTOR_TYPE), t->type))
            return t;
    return NULL;
}

const tk_tower *tk_tower_in(const char *model_type)
{
    for (const tk_tower *t = towers; model_type && t < towers + TK_COUNT(towers); t++)
        for (const char *const *type = t->model_types; *type; type++)
            if (strcmp(*type, model_type) == 0)
                return t;
    return NULL;
}

tk_name_list tk_tower_list(void)
{
    tk_name_list list = {0};
    for (const tk_tower *t = towers; t < towers + TK_COUNT(towers); t++)
        for (const char *const *type = t->model_types; *type; type++)
            tk_name_list_add(&list, *type);
    return list;
}

const char *tk_vision_key(const tk_tower *tower, tk_vision_size size)
{
    static const char *const keys[] = {
        [TK_VISION_OUTPUT] = "clip.vision.projection_dim",
        [TK_VISION_IMAGE] = "clip.vision.image_size",
        [TK_VISION_PATCH] = "clip.vision.patch_size",
        [TK_VISION_WIDTH] = "clip.vision.embedding_length",
        [TK_VISION_FFN] = "clip.vision.feed_forward_length",
        [TK_VISION_LAYERS] = "clip.vision.block_count",
        [TK_VISION_HEADS] = "clip.vision.attention.head_count",
    };
    return size == TK_VISION_MERGE ? tower->merge_key : keys[size];
}

tk_projector tk_projector_read(const tk_header *header, const tk_tower *tower)
{
    tk_projector p = {header, tower, {[TK_VISION_MERGE] = tower->usual_merge}};
    for (tk_vision_size s = 0; s < TK_VISION_SIZES; s++) {
        const tk_value *value = tk_header_get(header, tk_vision_key(tower, s));
        if (value && (!tk_value_uint(value, &p.sizes[s]) ||
                      p.sizes[s] > (s == TK_VISION_LAYERS ? TK_MAX_LAYERS : TK_MAX_VISION_SIZE)))
            p.sizes[s] = 0;
    }
    return p;
}

static tk_tensor shape_of(const tk_projector *p, const row *r, bool is_bias)
{
    const uint64_t *s = p->sizes;
    uint64_t side = s[TK_VISION_IMAGE] / tk_max(s[TK_VISION_PATCH], 1);
    const uint64_t sizes[] = {
        [ONE] = 1,
        [COLOURS] = TK_COLOURS,
        [PATCH] = s[TK_VISION_PATCH],
        [PATCHES] = side * side,
        [WIDTH] = s[TK_VISION_WIDTH],
        [QKV] = 3 * s[TK_VISION_WIDTH],
        [FFN] = s[TK_VISION_FFN],
        [STACK] = s[TK_VISION_WIDTH] * s[TK_VISION_MERGE] * s[TK_VISION_MERGE],
        [OUTPUT] = s[TK_VISION_OUTPUT],
    };
    tk_tensor shape = {0};
    for (uint32_t i = 0; i < TK_MAX_RANK; i++) {
        axis which = is_bias                 ? (i > 0 ? ONE : r->dims[r->dims[1] != ONE])
                     : i < TK_COUNT(r->dims) ? r->dims[i]
                                             : ONE;
        shape.dims[i] = sizes[which];
        shape.rank += which != ONE;
    }
    return shape;
}

static bool is_deepstack(const tk_projector *p, uint64_t layer)
{
    const tk_value *list = tk_header_get(p->header, TK_KEY_DEEPSTACK);
    return p->tower->connector == TK_CONNECT_MERGED && tk_value_is_array_of(list, TK_VALUE_BOOL) &&
           layer < list->count && list->data[layer];
}

/* A checkpoint numbers the deepstack's mergers one after another, and GGUF by their layers. */
static void name_in_layer(const tk_projector *p, const row *r, uint64_t layer, tk_vision_slot *slot)
{
    bool is_merger = r->owners == DEEPSTACK;
    uint64_t number = is_merger ? 0 : layer;
    for (uint64_t i = 0; is_merger && i < layer; i++)
        number += is_deepstack(p, i);
    slot->name = tk_label_format("v.%s.%" PRIu64 ".%s", is_merger ? "deepstack" : "blk", layer,
                                 slot->name.text);
    slot->array = tk_label_format("visual.%s.%" PRIu64 ".%s",
                                  is_merger             ? "deepstack_merger_list"
                                  : r->owners == MERGED ? "blocks"
                                                        : "encoder.layers",
                                  number, slot->array.text);
}

/* The cursor counts a weight and a bias for each row. */
bool tk_next_vision_tensor(const tk_projector *p, size_t *cursor, tk_vision_slot *slot)
{
    const size_t ends = TK_COUNT(end_rows), each = TK_COUNT(layer_rows);
    while (*cursor / 2 < ends + each * p->sizes[TK_VISION_LAYERS]) {
        size_t index = *cursor / 2, layer = index < ends ? 0 : (index - ends) / each;
        const row *r = index < ends ? &end_rows[index] : &layer_rows[(index - ends) % each];
        bool is_bias = (*cursor)++ % 2, is_pair = tk_ends_with(r->name, ".");
        if ((is_bias && !is_pair) ||
            !(r->owners == DEEPSTACK ? is_deepstack(p, layer)
                                     : r->owners >> p->tower->connector & 1))
            continue;
        const char *leaf = !is_pair ? "" : is_bias ? "bias" : "weight";
        *slot = (tk_vision_slot){tk_label_format("%s%s", r->name, leaf),
                                 tk_label_format("%s%s", r->array, leaf), shape_of(p, r, is_bias),
                                 r->form};
        if (index >= ends)
            name_in_layer(p, r, layer, slot);
        return true;
    }
    return false;
}

/* llama.cpp transposes the first as it runs, which it cannot do with blocks. */
tk_type tk_vision_type_for(const tk_header *header, const char *name, tk_type type)
{
    const tk_tower *tower = tk_tower_of(header);
    if (tower && strcmp(name, "mm.input_projection.weight") == 0)
        return type == TK_UNKNOWN || type == TK_F32 ? type : TK_F16;
    return tower && tower->connector == TK_CONNECT_MERGED && type == TK_F16 &&
                   tk_starts_with(name, "v.patch_embd.weight")
               ? TK_F16
               : TK_UNKNOWN;
}
