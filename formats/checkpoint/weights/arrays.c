/* Reading the header of a safetensors file, and finding arrays by name. */
#include "formats/checkpoint/checkpoint.h"

#include "core/bytes.h"
#include "core/text/textfile.h"
#include "formats/archive.h"

#include <inttypes.h>
#include <stdlib.h>

/* A tensor's name without the prefixes that wrappers add, and with older names of modules
 * updated. */
static tk_label usual_name(const char *module, const char *leaf)
{
    static const char *const changes[][2] = {
        {"base_model.model.", ""},
        {"_orig_mod.", ""},
        {"language_model.", ""},
        {"text_model.", ""},
        {"vision_tower.vision_model.", "visual."},
        {"vision_tower.", "visual."},
        {"vision_model.", "visual."},
        {".block_sparse_moe.", ".mlp."},
        {".inner_attn_ln.", ".attn_sub_norm."},
        {".ffn_layernorm.", ".ffn_sub_norm."},
    };
    tk_label name = tk_label_format("%s%s", module, leaf);
    for (size_t i = 0; i < TK_COUNT(changes); i++) {
        const char *at = strstr(name.text, changes[i][0]);
        if (at)
            name = tk_label_format("%.*s%s%s", (int)(at - name.text), name.text, changes[i][1],
                                   at + strlen(changes[i][0]));
    }
    return tk_starts_with(name.text, "model.") ? tk_label_format("%s", name.text + strlen("model."))
                                               : name;
}

tk_stored *tk_checkpoint_array(const tk_checkpoint *c, size_t index)
{
    return index < c->arrays.size / sizeof(tk_stored) ? (tk_stored *)c->arrays.data + index : NULL;
}

tk_stored *tk_checkpoint_find(const tk_checkpoint *c, const char *module, const char *leaf)
{
    tk_label name = usual_name(module, leaf);
    return tk_checkpoint_array(c, tk_index_find(&c->names, name.text, strlen(name.text)));
}

tk_stored *tk_checkpoint_take(tk_checkpoint *c, const char *module, const char *leaf)
{
    tk_stored *array = tk_checkpoint_find(c, module, leaf);
    if (array)
        array->is_taken = true;
    return array;
}

static bool damaged(const tk_checkpoint *c, const tk_file *file, const char *array,
                    const char *fault)
{
    return TK_FAIL(c->report, "checkpoint.header", tk_at_tensor(array),
                   "%s is not a sound safetensors file: %.200s%s%s. Download it again.",
                   tk_file_path(file), array ? array : "", array ? " " : "", fault);
}

/* Fills in an array from its entry in the header. False if the entry is faulty. The number in a
 * dtype's name gives its bits, as in "BF16" and "F8_E4M3"; BOOL has no number, and takes 8. */
static bool describe(tk_stored *array, const json_t *entry)
{
    const json_t *shape = json_object_get(entry, "shape"),
                 *range = json_object_get(entry, "data_offsets");
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    uint64_t end;
    if (!dtype || strlen(dtype) >= sizeof array->dtype || !json_is_array(shape) ||
        json_array_size(shape) > TK_MAX_RANK ||
        !tk_json_count(json_array_get(range, 0), &array->region.position) ||
        !tk_json_count(json_array_get(range, 1), &end) || end < array->region.position)
        return false;
    memcpy(array->dtype, dtype, strlen(dtype));
    uint64_t bits = strtoul(dtype + strcspn(dtype, "0123456789"), NULL, 10);
    bits = bits ? bits : 8;
    for (; array->rank < json_array_size(shape); array->rank++)
        if (!tk_json_count(json_array_get(shape, array->rank), &array->shape[array->rank]) ||
            __builtin_mul_overflow(bits, array->shape[array->rank], &bits))
            return false;
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
        if (tk_type_is_float(type) && strcmp(dtype, tk_type_name(type)) == 0)
            array->region.type = type;
    array->size = end - array->region.position;
    return bits == 8 * array->size;
}

static bool add_array(tk_checkpoint *c, const tk_file *file, const char *prefix, const char *name,
                      const json_t *entry)
{
    tk_stored array = {tk_arena_format(&c->scratch, c->report, "%s%s", prefix, name),
                       .region.file = file};
    if (c->arrays.size / sizeof array == TK_MAX_ARRAYS)
        return TK_FAIL(c->report, "limit.checkpoint", tk_nowhere(),
                       "%s has over %d tensors, which no model has. Download it again.", c->path,
                       TK_MAX_ARRAYS);
    return array.name &&
           (describe(&array, entry) ||
            damaged(c, file, name, "has a dtype, a shape and offsets that do not agree")) &&
           tk_buffer_append(&c->arrays, &array, sizeof array, c->report);
}

static bool read_header(tk_checkpoint *c, const tk_file *file, const char *prefix, size_t size)
{
    char *text = tk_alloc(size + 1, 1, c->report);
    if (!text)
        return false;
    tk_json_walk walk = {tk_file_path(file), text, text + size, c->report};
    bool ok =
        tk_file_read(file, sizeof(uint64_t), text, size, c->report) && tk_json_enter(&walk, '{');
    for (const char *name; ok && (name = tk_json_next_member(&walk, NULL));) {
        json_t *entry = tk_json_take(&walk);
        ok = entry &&
             (strcmp(name, TK_METADATA_NAME) == 0 || add_array(c, file, prefix, name, entry));
        json_decref(entry);
    }
    ok = ok && tk_json_finish(&walk);
    free(text);
    return ok;
}

static int by_position(const void *a, const void *b)
{
    const tk_stored *x = a, *y = b;
    if (x->region.position != y->region.position)
        return x->region.position < y->region.position ? -1 : 1;
    return (x->size > y->size) - (x->size < y->size);
}

static bool index_array(tk_checkpoint *c, const tk_stored *array, size_t index)
{
    const tk_stored *twin = tk_checkpoint_find(c, array->name, "");
    if (twin)
        return TK_FAIL(c->report, "checkpoint.index", tk_at_tensor(array->name),
                       "%.200s is in %s and again in %s. Download the whole checkpoint again, into "
                       "an empty folder.",
                       array->name, tk_file_path(twin->region.file),
                       tk_file_path(array->region.file));
    tk_label usual = usual_name(array->name, "");
    size_t length = strlen(usual.text);
    const char *key = tk_arena_copy(&c->scratch, usual.text, length, c->report);
    return key && tk_index_add(&c->names, key, length, index, c->report);
}

/* The format demands that the arrays fill the rest of the file, with no gap and no overlap. */
static bool place_arrays(tk_checkpoint *c, const tk_file *file, size_t first, uint64_t start)
{
    size_t count = c->arrays.size / sizeof(tk_stored) - first;
    uint64_t end = start, size = tk_file_size(file);
    if (count > 0)
        qsort(tk_checkpoint_array(c, first), count, sizeof(tk_stored), by_position);
    for (size_t i = first; i < first + count; i++) {
        tk_stored *array = tk_checkpoint_array(c, i);
        if ((array->region.position += start) != end)
            return damaged(c, file, array->name, "does not start where the one before it ends");
        if (!index_array(c, array, i))
            return false;
        end += array->size;
    }
    if (end > size)
        return TK_FAIL(c->report, "file.truncated", tk_at_byte(size),
                       "%s is truncated: it has %" PRIu64 " of %" PRIu64
                       " bytes, so %s are missing. Resume or repeat the download.",
                       tk_file_path(file), size, end, tk_size_label(end - size).text);
    return end == size || damaged(c, file, NULL, "bytes follow its last tensor");
}

bool tk_checkpoint_list_arrays(tk_checkpoint *c, const tk_file *file, const char *prefix)
{
    uint8_t start[sizeof(uint64_t) + 1];
    if (!tk_file_read(file, 0, start, sizeof start, c->report))
        return false;
    uint64_t size = tk_load64(start);
    if (memcmp(start, "PK\x03\x04", 4) == 0 && start[sizeof size] != '{')
        return TK_FAIL(c->report, "checkpoint.pickle", tk_nowhere(),
                       "%s is a zip archive, as pickled weights are, under another name. Get the "
                       "real safetensors edition.",
                       tk_file_path(file));
    if (start[sizeof size] != '{')
        return damaged(c, file, NULL, "it does not start with a header");
    if (size > TK_MAX_TEXT_BYTES)
        return TK_FAIL(
            c->report, "limit.checkpoint", tk_nowhere(),
            "%s declares a header of %s, and ternkit reads at most %s. Download it again.",
            tk_file_path(file), tk_size_label(size).text, tk_size_label(TK_MAX_TEXT_BYTES).text);
    size_t first = c->arrays.size / sizeof(tk_stored);
    return read_header(c, file, prefix, size) && place_arrays(c, file, first, sizeof size + size);
}

static bool is_for_images(const char *name)
{
    return tk_starts_with(name, "visual.") || tk_starts_with(name, "multi_modal_projector.") ||
           tk_starts_with(name, "connector.");
}

/* Tensors that a runtime computes for itself, that only the training of an adapter or of a vision
 * tower reads, or by which a quantized checkpoint rounds its activations and its cache. */
static bool is_harmless(const char *name)
{
    static const char *const endings[] = {".rotary_emb.inv_freq",
                                          ".input_scale",
                                          ".activation_scale",
                                          ".input_zero_point",
                                          ".k_scale",
                                          ".v_scale",
                                          ".kv_scale"};
    for (size_t i = 0; i < TK_COUNT(endings); i++)
        if (tk_ends_with(name, endings[i]))
            return true;
    return tk_starts_with(usual_name(name, "").text, "visual.head.") ||
           strstr(name, ".lora_velora_embed") || strstr(name, ".lora_monteclora_sampler.");
}

static void note_tower(const tk_checkpoint *c, size_t count)
{
    tk_note(c->report, "checkpoint.text_only", tk_nowhere(),
            "The vision tower was left out, with %zu tensor%s for images: runtimes take it from a "
            "projector." TK_CURE "%s",
            count, tk_plural(count),
            c->tower ? "Write that too, with --projector."
                     : "ternkit does not convert this kind: in llama.cpp, use "
                       "convert_hf_to_gguf.py --mmproj.");
    if (c->tower)
        tk_suggest(c->report, "gguf-quantize %s mmproj.gguf F16 --projector",
                   c->header->shell_path);
}

bool tk_checkpoint_check_taken(const tk_checkpoint *c)
{
    tk_name_list left = {0};
    size_t of_other_part = 0;
    const tk_stored *array;
    for (size_t i = 0; (array = tk_checkpoint_array(c, i)); i++) {
        if (is_for_images(usual_name(array->name, "").text) != c->is_projector)
            of_other_part++;
        else if (!array->is_taken && !is_harmless(array->name))
            tk_name_list_add(&left, array->name);
    }
    if (of_other_part > 0 && !c->is_projector)
        note_tower(c, of_other_part);
    return left.count == 0 ||
           TK_FAIL(c->report, "checkpoint.tensor_unknown", tk_at_tensor(left.first),
                   "No rule takes %s of %s, and the model may compute otherwise without. Check "
                   "that the %s belongs to these weights; if so, ternkit cannot convert them.",
                   left.text, c->path, tk_checkpoint_guide(c));
}
