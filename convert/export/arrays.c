/* What one exported file holds, whatever its format. */
#include "convert/export/export.h"

#include "core/text/textfile.h"
#include "quant/source.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_NAME = 1024 };

typedef struct filling {
    const tk_export *job;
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
    const char *name = tk_arena_format(&f->job->plan->arena, f->report, "%s%s", like->name, suffix);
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

/* Adds the signs for one width, unless they are there. A rotation without signs gets ones, so that
 * the same recipe unfolds every export. */
static bool add_signs(filling *f, const tk_basis *basis)
{
    tk_label name = tk_label_format(TK_ROTATION_PREFIX "signs.%zu", basis->width);
    size_t at = tk_index_find(&f->names, name.text, strlen(name.text));
    if (at != TK_ABSENT && f->archive->arrays[at].bytes)
        return true;
    int8_t *signs = tk_arena_alloc(&f->job->plan->arena, basis->width, 1, f->report);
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
    tk_basis basis = tk_rotation_basis(f->job->rotation, tensor);
    array->step = step;
    array->is_folded = basis.block > 0 && !tk_step_rotates(step);
    return !array->is_folded || (tk_require_short_rows(tensor, f->report) && add_signs(f, &basis));
}

bool tk_archive_fill(const tk_export *job, tk_step *first, const tk_step *end, tk_archive *archive,
                     tk_report *report)
{
    filling f = {job, archive, .report = report};
    archive->arrays =
        tk_arena_alloc(&job->plan->arena, (size_t)(end - first), 3 * sizeof(tk_array), report);
    bool ok = archive->arrays != NULL;
    for (tk_step *step = first; ok && step < end; step++)
        ok = add_step(&f, step);
    tk_index_free(&f.names);
    return ok;
}

static void put_rotation(json_t **metadata, const tk_rotation *rotation, const char *folded)
{
    tk_json_put(metadata, "basis", json_string("folded"));
    tk_json_put(metadata, "folded", json_string(folded));
    tk_json_put(metadata, "block_size", json_sprintf("%" PRIu32, rotation->block));
    if (rotation->grouped_heads) {
        tk_json_put(metadata, "key_heads", json_sprintf("%" PRIu64, rotation->key_heads));
        tk_json_put(metadata, "value_heads", json_sprintf("%" PRIu64, rotation->value_heads));
    }
}

json_t *tk_archive_metadata(const tk_export *job, const tk_archive *archive, tk_report *report)
{
    json_t *names = json_array();
    for (const tk_array *a = archive->arrays; a < archive->arrays + archive->array_count; a++)
        if (a->is_folded)
            tk_json_push(&names, json_string(a->step->name));
    bool is_folded = json_array_size(names) > 0;
    const char *folded = tk_json_text(&job->plan->arena, names, report);
    /* Hugging Face's loaders insist on a format. */
    json_t *metadata = folded ? json_pack("{ssss}", "format", "pt", "basis", "plain") : NULL;
    if (is_folded)
        put_rotation(&metadata, job->rotation, folded);
    if (!metadata)
        tk_out_of_memory(report);
    return metadata;
}
