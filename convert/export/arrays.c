/* What one exported file holds, whatever its format. */
#include "convert/export/arrays.h"

#include "core/index.h"
#include "core/report/report.h"
#include "core/text/text.h"
#include "core/text/textfile.h"
#include "quant/source.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_NAME = 1024 };

typedef struct filling {
    tk_export_store *store;
    tk_archive *archive;
    tk_index names;
    tk_report *report;
} filling;

/* A name goes into JSON, and in an .npz it is a path that someone may unzip. */
static bool is_safe_name(const char *name)
{
    return tk_is_utf8(name) && strlen(name) <= MAX_NAME && name[0] != '/' && !strstr(name, "../") &&
           !strchr(name, '\\') && strcmp(name, TK_METADATA_NAME) != 0;
}

/* Adds an array in the shape of `like`, with one item for every `group` of its weights. */
static tk_array *add(filling *f, const tk_tensor *like, const char *suffix, tk_type type,
                     unsigned group)
{
    const char *name = tk_arena_format(&f->store->arena, f->report, "%s%s", like->name, suffix);
    if (!name)
        return NULL;
    if (!is_safe_name(name) || tk_index_find(&f->names, name, strlen(name)) != TK_ABSENT) {
        tk_error(f->report, "export.name", tk_at_tensor(like->name),
                 "The name %.200s is taken, too long, not UTF-8 or a path, so no array can have "
                 "it." TK_CURE "Leave the tensor out with --exclude.",
                 name);
        return NULL;
    }
    size_t at = f->archive->array_count++;
    tk_array *array = &f->archive->arrays[at];
    *array = (tk_array){name, type, like->rank, .size = tk_type_size(type, like->count / group)};
    for (uint32_t i = 0; i < like->rank; i++)
        array->shape[like->rank - 1 - i] = like->dims[i] / (i == 0 ? group : 1);
    return tk_index_add(&f->names, name, strlen(name), at, f->report) ? array : NULL;
}

/* Identity mode gets its ones too, so that one recipe unfolds every export. */
static bool add_signs(filling *f, const tk_basis *basis)
{
    tk_label name = tk_label_format(TK_ROTATION_PREFIX "signs.%zu", basis->width);
    size_t at = tk_index_find(&f->names, name.text, strlen(name.text));
    if (at != TK_ABSENT && f->archive->arrays[at].bytes)
        return true;
    int8_t *signs = tk_arena_alloc(&f->store->arena, basis->width, 1, f->report);
    tk_tensor row = {name.text, 1, {basis->width}, basis->width};
    tk_array *array = signs ? add(f, &row, "", TK_I8, 1) : NULL;
    for (size_t i = 0; array && i < basis->width; i++)
        signs[i] = basis->signs && basis->signs[i] < 0 ? -1 : 1;
    if (array)
        array->bytes = signs;
    return array != NULL;
}

static bool add_step(filling *f, tk_step *step)
{
    const tk_tensor *tensor = step->source;
    tk_type type = step->encoding.type;
    bool has_levels = tk_type_is_low_bit(type);
    tk_array *array = add(f, tensor, has_levels ? ".levels" : "", has_levels ? TK_I8 : type, 1);
    if (!array || (has_levels && !add(f, tensor, ".scales", TK_F16, tk_type_about(type)->group)))
        return false;
    tk_basis basis = tk_rotation_basis(f->store->rotation, tensor);
    array->step = step;
    array->is_folded = basis.block > 0 && !tk_step_rotates(step);
    return !array->is_folded || (tk_require_short_rows(tensor, f->report) && add_signs(f, &basis));
}

bool tk_archive_fill(tk_export_store *store, tk_step *first, const tk_step *end,
                     tk_archive *archive, tk_report *report)
{
    filling f = {store, archive, .report = report};
    archive->arrays =
        tk_arena_alloc(&store->arena, (size_t)(end - first), 3 * sizeof(tk_array), report);
    bool ok = archive->arrays != NULL;
    for (tk_step *step = first; ok && step < end; step++)
        ok = add_step(&f, step);
    tk_index_free(&f.names);
    return ok;
}

static bool put_number(json_t *metadata, const char *key, uint64_t number)
{
    return json_object_set_new(metadata, key,
                               json_string(tk_label_format("%" PRIu64, number).text)) == 0;
}

static bool describe_rotation(json_t *metadata, const tk_rotation *rotation, const char *names)
{
    return json_object_set_new(metadata, "basis", json_string("folded")) == 0 &&
           json_object_set_new(metadata, "folded", json_string(names)) == 0 &&
           put_number(metadata, "block_size", rotation->block) &&
           (!rotation->grouped_heads ||
            (put_number(metadata, "key_heads", rotation->key_heads) &&
             put_number(metadata, "value_heads", rotation->value_heads)));
}

json_t *tk_archive_metadata(const tk_export_store *store, const tk_archive *archive,
                            tk_report *report)
{
    /* Hugging Face's loaders insist on a format. */
    json_t *metadata = json_pack("{ssss}", "format", "pt", "basis", "plain"), *names = json_array();
    bool ok = metadata && names;
    for (const tk_array *a = archive->arrays; ok && a < archive->arrays + archive->array_count; a++)
        ok = !a->is_folded || json_array_append_new(names, json_string(a->step->name)) == 0;

    tk_arena arena = {0};
    size_t folded = json_array_size(names);
    const char *text = tk_json_text(&arena, names, report);
    ok = ok && text && (folded == 0 || describe_rotation(metadata, store->rotation, text));
    tk_arena_free(&arena);
    if (ok)
        return metadata;
    json_decref(metadata);
    tk_out_of_memory(report);
    return NULL;
}
