/* Writing an .npz, which is a ZIP archive of uncompressed NAME.npy files. Threads write the arrays
 * in any order at offsets known beforehand, which no ZIP library allows, so the records are made
 * here:
 *
 *     for each:  local header, name, ZIP64 sizes, .npy header, the array
 *     then:      a directory entry for each, the ZIP64 end record, its locator, the end record
 *
 * Every entry has ZIP64 sizes, so that there is one path, and not a rare one past 4 GB. */
#include "formats/archive.h"

#include "core/bytes.h"
#include "formats/npy.h"

#include <zlib.h>

enum {
    ZIP64_VERSION = 45,
    LOCAL_HEADER = 50, /* with its ZIP64 sizes */
    MADE_ON_UNIX = 3 << 8,
    UTF8_NAMES = 1 << 11,
    JANUARY_1980 = 1 << 5 | 1, /* the earliest date, so that the same weights give the same file */
};

typedef struct zip {
    tk_output *output;
    tk_buffer local, directory;
    uint64_t size, entries;
    bool failed;
    tk_report *report;
} zip;

typedef struct member {
    const char *name;
    uint64_t size;
    uint32_t crc;
} member;

static void put_bytes(zip *z, tk_buffer *to, const void *bytes, size_t size)
{
    z->failed = z->failed || (size > 0 && !tk_buffer_append(to, bytes, size, z->report));
}

static void put(zip *z, tk_buffer *to, size_t width, uint64_t number)
{
    put_bytes(z, to, &number, width);
}

static void emit(zip *z, const void *bytes, size_t size)
{
    if (z->output && !z->failed)
        z->failed = !tk_output_write(z->output, z->size, bytes, size, z->report);
    z->size += size;
}

/* A local header and a directory entry differ only in what the second adds. */
static void put_record(zip *z, tk_buffer *to, const member *m)
{
    bool is_entry = to == &z->directory;
    size_t extra = is_entry ? 24 : 16;
    put_bytes(z, to, is_entry ? "PK\1\2" : "PK\3\4", 4);
    if (is_entry)
        put(z, to, 2, MADE_ON_UNIX | ZIP64_VERSION);
    put(z, to, 2, ZIP64_VERSION);
    put(z, to, 2, UTF8_NAMES);
    put(z, to, 4, 0); /* stored, at midnight */
    put(z, to, 2, JANUARY_1980);
    put(z, to, 4, m->crc);
    put(z, to, 8, UINT64_MAX); /* both sizes are in the extra field */
    put(z, to, 2, strlen(m->name) + strlen(".npy"));
    put(z, to, 2, 4 + extra);
    if (is_entry) {
        put(z, to, 6, 0);              /* no comment, disk 0, binary */
        put(z, to, 4, 0100644U << 16); /* the file's mode */
        put(z, to, 4, UINT32_MAX);     /* its offset is in the extra field */
    }
    put_bytes(z, to, m->name, strlen(m->name));
    put_bytes(z, to, ".npy", strlen(".npy"));
    put(z, to, 2, 1); /* the ZIP64 extra field */
    put(z, to, 2, extra);
    put(z, to, 8, m->size);
    put(z, to, 8, m->size);
    if (is_entry)
        put(z, to, 8, z->size);
}

/* Writes a member's headers, up to the array's own bytes, and adds its directory entry. */
static void start_member(zip *z, const tk_array *array, const char *dtype)
{
    tk_npy_header header = tk_npy_header_for(dtype, array->shape, array->rank);
    uLong crc = crc32_combine(crc32_z(0, (Bytef *)header.bytes, header.size), array->crc,
                              (z_off_t)array->size);
    member m = {array->name, header.size + array->size, (uint32_t)crc};
    z->local.size = 0;
    put_record(z, &z->local, &m);
    put_record(z, &z->directory, &m);
    put_bytes(z, &z->local, header.bytes, header.size);
    emit(z, z->local.data, z->local.size);
    z->entries++;
}

/* NumPy reads a string with no pickle if it is an array of no dimension, in UTF-32. */
static bool add_metadata(zip *z, json_t *metadata)
{
    tk_arena arena = {0};
    const char *text = tk_json_text(&arena, metadata, z->report);
    size_t length = text ? strlen(text) : 0;
    uint32_t *wide = text ? tk_arena_alloc(&arena, length, sizeof *wide, z->report) : NULL;
    if (wide) {
        for (size_t i = 0; i < length; i++)
            wide[i] = (uint8_t)text[i];
        tk_array array = {TK_METADATA_NAME, .size = length * sizeof *wide};
        array.crc = (uint32_t)crc32_z(0, (Bytef *)wide, array.size);
        start_member(z, &array, tk_label_format("<U%zu", length).text);
        emit(z, wide, array.size);
    }
    tk_arena_free(&arena);
    return wide != NULL;
}

/* NumPy knows an empty archive only by the plain end record. */
static void put_ends(zip *z)
{
    tk_buffer *to = &z->directory;
    uint64_t directory_size = to->size;
    if (z->entries > 0) {
        put_bytes(z, to, "PK\6\6", 4);
        put(z, to, 8, 44); /* the bytes that follow in this record */
        put(z, to, 2, MADE_ON_UNIX | ZIP64_VERSION);
        put(z, to, 2, ZIP64_VERSION);
        put(z, to, 8, 0); /* disk numbers */
        put(z, to, 8, z->entries);
        put(z, to, 8, z->entries);
        put(z, to, 8, directory_size);
        put(z, to, 8, z->size);
        put_bytes(z, to, "PK\6\7", 4);
        put(z, to, 4, 0);
        put(z, to, 8, z->size + directory_size);
        put(z, to, 4, 1); /* disks */
    }
    put_bytes(z, to, "PK\5\6", 4);
    put(z, to, 4, 0);
    put(z, to, 2, tk_min(z->entries, UINT16_MAX));
    put(z, to, 2, tk_min(z->entries, UINT16_MAX));
    put(z, to, 4, tk_min(directory_size, UINT32_MAX));
    put(z, to, 4, tk_min(z->size, UINT32_MAX));
    put(z, to, 2, 0); /* no comment */
}

bool tk_frame_npz(tk_archive *archive, json_t *metadata, tk_output *output, tk_report *report)
{
    zip z = {output, .report = report};
    bool is_folded = false;
    for (tk_array *a = archive->arrays; a < archive->arrays + archive->array_count; a++) {
        start_member(&z, a, tk_npy_dtype(a->type));
        a->position = z.size;
        z.size += a->size;
        is_folded |= a->is_folded;
    }
    bool ok = !is_folded || add_metadata(&z, json_incref(metadata));
    put_ends(&z);
    emit(&z, z.directory.data, z.directory.size);
    archive->size = z.size;
    tk_buffer_free(&z.local);
    tk_buffer_free(&z.directory);
    return ok && !z.failed;
}

uint64_t tk_npz_header_size(const tk_array *array)
{
    return LOCAL_HEADER + strlen(array->name) + strlen(".npy") +
           tk_npy_header_for(tk_npy_dtype(array->type), array->shape, array->rank).size;
}

/* A CRC is linear, so a slice's share is its own CRC, advanced over the bytes that follow it. */
uint32_t tk_npz_crc_of_slice(const tk_array *array, uint64_t offset, const void *bytes, size_t size)
{
    return (uint32_t)crc32_combine(crc32_z(0, bytes, size), 0,
                                   (z_off_t)(array->size - offset - size));
}
