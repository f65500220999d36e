/* The vision tower of a checkpoint, as a projector. model/projectors.h says what it must have. */
#include "formats/checkpoint/config/settings.h"

#include "core/bytes.h"
#include "formats/checkpoint/weights/matrix.h"
#include "gguf/names.h"
#include "gguf/provider.h"
#include "model/projectors.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

#define IMAGE_FILE "preprocessor_config.json"
#define PROCESSOR_FILE "processor_config.json"

enum { MOST_PATCH = 256, FRAMES = 2 };

typedef struct reading {
    tk_checkpoint *c;
    const tk_tower *tower;
    const json_t *vision;
    json_t *images; /* how pictures are prepared */
    uint64_t sizes[TK_VISION_SIZES];
} reading;

/* Newer folders have it within the processor's file. */
static bool read_images(reading *r)
{
    tk_checkpoint *c = r->c;
    json_t *newer = tk_checkpoint_json(c, PROCESSOR_FILE, false);
    r->images = tk_json_get(newer, "image_processor");
    return newer && (r->images || (r->images = tk_checkpoint_json(c, IMAGE_FILE, true)));
}

/* Of a setting that counts the cells of a square. */
static bool read_side(const reading *r, const json_t *object, const char *name, uint64_t count,
                      uint64_t *side)
{
    if (!tk_size_setting(r->c, object, name, &count))
        return false;
    *side = (uint64_t)sqrt((double)count);
    return *side * *side == count ||
           tk_bad_setting(r->c, name, tk_json_get(object, name), "a square number");
}

/* What each kind of tower says in a way of its own. */
static bool read_grid(reading *r)
{
    const json_t *config = r->c->config;
    uint64_t *sizes = r->sizes, side;
    switch (r->tower->connector) {
    case TK_CONNECT_POOLED:
        if (!(tk_json_get(config, "mm_tokens_per_image")
                  ? read_side(r, config, "mm_tokens_per_image", 0, &side)
                  : read_side(r, r->images, "image_seq_length", 256, &side)))
            return false;
        sizes[TK_VISION_MERGE] = sizes[TK_VISION_IMAGE] / sizes[TK_VISION_PATCH] / side;
        return sizes[TK_VISION_MERGE] > 0 ||
               tk_bad_setting(r->c, "mm_tokens_per_image",
                              tk_json_get(config, "mm_tokens_per_image"),
                              "at most the number of patches");
    case TK_CONNECT_STACKED:
        sizes[TK_VISION_MERGE] = 2;
        return tk_size_setting(r->c, config, "scale_factor", &sizes[TK_VISION_MERGE]);
    default:
        if (!read_side(r, r->vision, "num_position_embeddings", 2304, &side))
            return false;
        sizes[TK_VISION_IMAGE] = side * sizes[TK_VISION_PATCH];
        return true;
    }
}

static bool set_sizes(reading *r)
{
    tk_checkpoint *c = r->c;
    for (tk_vision_size s = 0; s < TK_VISION_SIZES; s++) {
        r->sizes[s] = r->tower->settings[s].fallback;
        if (r->tower->settings[s].name &&
            !tk_size_setting(c, r->vision, r->tower->settings[s].name, &r->sizes[s]))
            return false;
    }
    if (!tk_size_setting(c, c->config, "hidden_size", &r->sizes[TK_VISION_OUTPUT]) || !read_grid(r))
        return false;
    for (tk_vision_size s = 0; s < TK_VISION_SIZES; s++) {
        const char *key = tk_vision_key(r->tower, s);
        uint64_t most = s == TK_VISION_PATCH || s == TK_VISION_MERGE ? MOST_PATCH
                        : s == TK_VISION_LAYERS                      ? TK_MAX_LAYERS
                                                                     : TK_MAX_VISION_SIZE;
        bool is_usual = s == TK_VISION_MERGE && r->tower->connector == TK_CONNECT_POOLED &&
                        r->sizes[s] == r->tower->usual_merge;
        if (r->sizes[s] > most)
            return TK_FAIL(
                c->report, "limit.checkpoint", tk_at_key(key),
                "The config of %s makes %s over %zu, which no model has. Download it again.",
                c->path, key, (size_t)most);
        if (!is_usual &&
            !tk_header_set_number(c->header, key, TK_VALUE_U32, r->sizes[s], c->report))
            return false;
    }
    return true;
}

static bool set_colours(const reading *r, const char *key, const char *name)
{
    const json_t *list = tk_json_get(r->images, name);
    float values[TK_COLOURS];
    for (size_t i = 0; i < TK_COLOURS; i++) {
        const json_t *item = json_is_array(list) ? json_array_get(list, i) : list;
        if (!json_is_number(item) || json_array_size(list) > TK_COLOURS)
            return tk_bad_setting(r->c, name, list,
                                  "a number for each of three colours, in " IMAGE_FILE);
        values[i] = (float)json_number_value(item);
    }
    return tk_header_set(
        r->c->header, key,
        &(tk_value){TK_VALUE_ARRAY, TK_VALUE_F32, TK_COLOURS, (char *)values, sizeof values},
        r->c->report);
}

static bool set_deepstack(const reading *r)
{
    const char *name = "deepstack_visual_indexes";
    const json_t *list = tk_json_get(r->vision, name);
    uint64_t layers = r->sizes[TK_VISION_LAYERS], next = 0;
    char flags[TK_MAX_LAYERS] = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        uint64_t layer;
        if (!tk_json_count(json_array_get(list, i), &layer) || layer < next || layer >= layers)
            return tk_bad_setting(r->c, name, list, "some of the tower's layers, in order");
        flags[layer] = true;
        next = layer + 1;
    }
    return tk_header_set(r->c->header, TK_KEY_DEEPSTACK,
                         &(tk_value){TK_VALUE_ARRAY, TK_VALUE_BOOL, layers, flags, layers},
                         r->c->report);
}

static bool set_longest_edge(const reading *r)
{
    uint64_t edge = r->sizes[TK_VISION_IMAGE];
    return tk_size_setting(r->c, tk_json_get(r->images, "size"), "longest_edge", &edge) &&
           tk_header_set_number(r->c->header, "clip.vision.preproc_image_size", TK_VALUE_U32, edge,
                                r->c->report);
}

static bool set_keys(reading *r)
{
    static const tk_setting of_tower[] = {{"hidden_act", .only = "\"gelu_pytorch_tanh\""},
                                          {"num_channels", .only = "3"},
                                          {"in_channels", .only = "3"},
                                          {"temporal_patch_size", .only = "2"},
                                          {0}};
    static const tk_setting of_images[] = {
        {"do_normalize", .only = "true"}, {"do_rescale", .only = "true"}, {0}};
    tk_checkpoint *c = r->c;
    tk_connector connector = r->tower->connector;
    bool is_merged = connector == TK_CONNECT_MERGED;
    double epsilon = 1e-6;
    return tk_check_only_values(c, r->vision, of_tower) &&
           tk_check_only_values(c, r->images, of_images) &&
           tk_header_set_text(c->header, TK_KEY_ARCHITECTURE, TK_PROJECTOR_ARCHITECTURE,
                              c->report) &&
           tk_header_set_text(c->header, TK_KEY_KIND, "mmproj", c->report) &&
           tk_header_set_number(c->header, TK_KEY_HAS_VISION, TK_VALUE_BOOL, true, c->report) &&
           set_sizes(r) && set_colours(r, TK_KEY_IMAGE_MEAN, "image_mean") &&
           set_colours(r, TK_KEY_IMAGE_DEVIATION, "image_std") &&
           tk_header_set_text(c->header, TK_KEY_PROJECTOR_TYPE, r->tower->type, c->report) &&
           tk_header_set_number(c->header, "clip.use_gelu", TK_VALUE_BOOL, true, c->report) &&
           tk_real_setting(c, is_merged ? c->config : r->vision,
                           is_merged ? "rms_norm_eps" : "layer_norm_eps", &epsilon) &&
           tk_header_set_real(c->header, TK_KEY_VISION_EPSILON, epsilon, c->report) &&
           (!is_merged || set_deepstack(r)) &&
           (connector != TK_CONNECT_STACKED || set_longest_edge(r));
}

/* One frame of the convolution over the patches. transformers has [width, colour, frame, y, x], and
 * MLX has the colours last. */
typedef struct filters {
    tk_provider provider;
    tk_region stored;
    size_t pixels, frames, frame;
    bool has_colours_last;
} filters;

static bool make_filters(const tk_provider *provider, uint64_t first, size_t count, void *rows,
                         tk_report *report)
{
    const filters *f = (const filters *)provider;
    size_t size = TK_COLOURS * f->frames * f->pixels;
    float *stored = tk_alloc(size, sizeof *stored, report), *out = rows;
    bool ok = stored != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        ok = tk_region_read(&f->stored, (first + i) * size, size, stored, report);
        for (size_t colour = 0; colour < TK_COLOURS; colour++)
            for (size_t at = f->frame * f->pixels; at < (f->frame + 1) * f->pixels; at++)
                *out++ = stored[f->has_colours_last ? at * TK_COLOURS + colour
                                                    : colour * f->frames * f->pixels + at];
    }
    free(stored);
    return ok;
}

static bool read_filters(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                         tk_report *report)
{
    return tk_read_by_rows(tensor->provider, make_filters, tensor->size / tensor->dims[3], start,
                           bytes, size, report);
}

static bool add_filters(const reading *r, const tk_vision_slot *slot)
{
    tk_checkpoint *c = r->c;
    tk_tensor tensor = slot->shape;
    uint64_t patch = tensor.dims[0], frames = r->tower->connector == TK_CONNECT_MERGED ? FRAMES : 1;
    tk_stored *array = tk_checkpoint_find(c, slot->array.text, "");
    filters *f = tk_arena_alloc(c->lasting, 1, sizeof *f, c->report);
    if (!f || !(tensor.name = tk_arena_format(c->lasting, c->report, "%s", slot->name.text)))
        return false;
    bool is_last = array && array->rank > 3 && array->shape[1] != TK_COLOURS &&
                   array->shape[array->rank - 1] == TK_COLOURS;
    tk_stored flat = array ? *array : (tk_stored){0};
    for (; flat.rank > 2; flat.rank--)
        flat.shape[1] *= flat.shape[flat.rank - 1];
    if (!array || !array->region.type)
        return tk_require_floats(c, slot->array.text, "", (tk_extent){0}) != NULL;
    if (!tk_require_shape(c, &flat,
                          (tk_extent){1, tensor.dims[3], TK_COLOURS * frames * patch * patch}))
        return false;
    array->is_taken = true;
    *f = (filters){
        {read_filters}, array->region, patch * patch, frames, slot->form == TK_VISION_FRAME_1,
        is_last};
    tensor.count = f->pixels * TK_COLOURS * tensor.dims[3];
    tensor.file = c->folder;
    tensor.provider = &f->provider;
    tk_tensor_set_type(&tensor, TK_F32, NULL);
    return tk_header_add_tensor(c->header, &tensor, c->report);
}

static bool add_tensor(const reading *r, const tk_vision_slot *slot)
{
    tk_checkpoint *c = r->c;
    if (slot->form == TK_VISION_FRAME_0 || slot->form == TK_VISION_FRAME_1)
        return add_filters(r, slot);
    tk_tensor shape = slot->shape;
    shape.name = slot->name.text;
    const char *leaf = strrchr(slot->array.text, '.');
    tk_label module = tk_label_format("%.*s", (int)(leaf - slot->array.text), slot->array.text);
    tk_assembly a = {tk_matrices_new(c, 1), 1,
                     .change = slot->form == TK_VISION_PLUS_ONE ? TK_PLUS_ONE : TK_SAME_VALUE,
                     .needs_f32 = shape.rank == 1 || slot->form == TK_VISION_TABLE};
    return a.matrices && tk_require_short_rows(&shape, c->report) &&
           tk_matrix_open(c, module.text, leaf, (tk_extent){1, shape.dims[1], shape.dims[0]}, false,
                          a.matrices) &&
           tk_checkpoint_assemble(c, &shape, &a);
}

bool tk_checkpoint_read_tower(tk_checkpoint *c)
{
    reading r = {c, c->tower, tk_json_get(c->config, "vision_config")};
    if (!r.tower || !json_is_object(r.vision))
        return TK_FAIL(c->report, "checkpoint.no_tower", tk_at_key("vision_config"),
                       "%s has no vision tower of a kind that ternkit converts: %s." TK_CURE
                       "Name the folder of the whole model, or leave out --projector.",
                       c->path, tk_tower_list().text);
    if (!read_images(&r) || !set_keys(&r))
        return false;
    tk_projector projector = tk_projector_read(c->header, r.tower);
    tk_vision_slot slot;
    for (size_t cursor = 0; tk_next_vision_tensor(&projector, &cursor, &slot);)
        if (!add_tensor(&r, &slot))
            return false;
    return true;
}
