/* Writing safetensors: a u64 length, that much JSON, and the arrays end to end with no gap. The
 * JSON is padded to 8 bytes and the widest types go first, so that every array is aligned when
 * the file is mapped. */
#include "formats/archive.h"

#include "core/bytes.h"

enum { WIDEST = 8 };

/* The format names its types as GGUF does. */
static json_t *describe(const tk_array *array)
{
    json_t *shape = json_array();
    for (uint32_t i = 0; i < array->rank; i++)
        tk_json_push(&shape, tk_json_uint(array->shape[i]));
    return json_pack("{sssos[oo]}", "dtype",
                     array->dtype ? array->dtype : tk_type_name(array->type), "shape", shape,
                     "data_offsets", tk_json_uint(array->position),
                     tk_json_uint(array->position + array->size));
}

static json_t *make_header(const tk_archive *archive, json_t *metadata)
{
    json_t *header = json_pack("{sO}", TK_METADATA_NAME, metadata);
    for (const tk_array *a = archive->arrays; a < archive->arrays + archive->array_count; a++)
        tk_json_put(&header, a->name, describe(a));
    return header;
}

bool tk_frame_safetensors(tk_archive *archive, json_t *metadata, tk_output *output,
                          tk_report *report)
{
    tk_array *const end = archive->arrays + archive->array_count;
    archive->size = 0;
    for (unsigned width = WIDEST; width > 0; width /= 2) {
        for (tk_array *a = archive->arrays; a < end; a++) {
            if (tk_type_about(a->type)->bytes == width) {
                a->position = archive->size;
                archive->size += a->size;
            }
        }
    }

    tk_arena arena = {0};
    const char *header = tk_json_text(&arena, make_header(archive, metadata), report);
    uint64_t length = header ? strlen(header) : 0, padded = tk_round_up(length, WIDEST);
    for (tk_array *a = archive->arrays; a < end; a++)
        a->position += sizeof padded + padded;
    archive->size += sizeof padded + padded;
    bool ok =
        header && (!output || (tk_output_write(output, 0, &padded, sizeof padded, report) &&
                               tk_output_write(output, sizeof padded, header, length, report) &&
                               tk_output_write(output, sizeof padded + length, "        ",
                                               padded - length, report)));
    tk_arena_free(&arena);
    return ok;
}
