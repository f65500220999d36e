/* An .npz file is a ZIP archive with one NAME.npy member for each array. libzip reads the archive
 * through a tk_file, so that pipes work, and read errors are reported as for any other input. */
#include "formats/npz_reader.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "quant/codec/codec.h"

#include <assert.h>
#include <stdlib.h>
#include <zip.h>
#include <zlib.h>

/* Besides the directory, opening reads the records at the archive's end, which a comment may
 * follow. */
enum { MOST_READ_TO_OPEN = TK_MAX_NPZ_DIRECTORY + (1 << 17) };

struct tk_npz {
    zip_t *zip;
    const char **names; /* of the members, without ".npy" */
    size_t count;
    tk_index index; /* of `names` */
    tk_buffer bytes, floats;
    tk_arena arena;

    /* For libzip's calls of source_callback. */
    tk_file *file;
    uint64_t position, bytes_read;
    tk_report *report; /* of the call in progress */
    bool read_failed;  /* and the reason is in the report */
    zip_error_t error;
};

static bool malformed(const tk_npz *npz, const char *detail, tk_report *report)
{
    return TK_FAIL(report, "npz.malformed", tk_nowhere(),
                   "%s is not a valid .npz file: %s. Save it again with numpy.savez.",
                   tk_file_path(npz->file), detail);
}

/* Reports why libzip failed on `member`, or with NULL on the directory. Returns false. */
static bool report_zip_error(const tk_npz *npz, const char *member, zip_error_t *error)
{
    int code = zip_error_code_zip(error);
    if (npz->read_failed)
        return false;
    if (code == ZIP_ER_MEMORY ||
        (code == ZIP_ER_ZLIB && zip_error_code_system(error) == Z_MEM_ERROR))
        return tk_out_of_memory(npz->report);
    if (code == ZIP_ER_NOZIP && !member)
        return malformed(npz, "it has no ZIP directory, and may be cut short", npz->report);
    tk_label detail = tk_label_format("%.80s cannot be read (%s)",
                                      member ? member : "its directory", zip_error_strerror(error));
    return malformed(npz, detail.text, npz->report);
}

static zip_int64_t source_read(tk_npz *npz, void *bytes, uint64_t size)
{
    size = tk_min(size, tk_file_size(npz->file) - npz->position);
    npz->bytes_read += size;
    if (!npz->read_failed)
        npz->read_failed = !npz->zip && npz->bytes_read > MOST_READ_TO_OPEN
                               ? !malformed(npz, "its directory is over 16 MiB", npz->report)
                               : !tk_file_read(npz->file, npz->position, bytes, size, npz->report);
    if (npz->read_failed) {
        zip_error_set(&npz->error, ZIP_ER_READ, 0);
        return -1;
    }
    npz->position += size;
    return (zip_int64_t)size;
}

/* A read-only, seekable source, as zip_source_function(3) defines it. */
static zip_int64_t source_callback(void *context, void *data, zip_uint64_t size,
                                   zip_source_cmd_t command)
{
    tk_npz *npz = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
        return source_read(npz, data, size);
    case ZIP_SOURCE_SEEK: {
        zip_int64_t position = zip_source_seek_compute_offset(
            npz->position, tk_file_size(npz->file), data, size, &npz->error);
        if (position < 0)
            return -1;
        npz->position = (uint64_t)position;
        return 0;
    }
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)npz->position;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = tk_file_size(npz->file);
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&npz->error, data, size);
    default: /* opening, closing and freeing need nothing done */
        return 0;
    }
}

static bool open_archive(tk_npz *npz)
{
    if (tk_file_size(npz->file) == 0) /* which libzip would take for a new archive */
        return malformed(npz, "it is empty", npz->report);
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(source_callback, npz, &error);
    if (!source || !(npz->zip = zip_open_from_source(source, ZIP_RDONLY, &error))) {
        zip_source_free(source);
        report_zip_error(npz, NULL, &error);
    }
    zip_error_fini(&error);
    return npz->zip && !npz->read_failed;
}

static bool list_members(tk_npz *npz, tk_report *report)
{
    npz->count = (size_t)zip_get_num_entries(npz->zip, 0);
    if (!(npz->names = tk_arena_alloc(&npz->arena, npz->count, sizeof *npz->names, report)))
        return false;
    for (size_t i = 0; i < npz->count; i++) {
        const char *member = zip_get_name(npz->zip, i, ZIP_FL_ENC_RAW);
        if (!member)
            return report_zip_error(npz, NULL, zip_get_error(npz->zip));
        size_t length = strlen(member) - (tk_ends_with(member, ".npy") ? strlen(".npy") : 0);
        const char *name = npz->names[i] = tk_arena_copy(&npz->arena, member, length, report);
        if (!name || !tk_index_add(&npz->index, name, length, i, report))
            return false;
        if (tk_npz_find(npz, name) != i)
            return malformed(npz, tk_label_format("it has two arrays named %.80s", name).text,
                             report);
    }
    return true;
}

bool tk_is_npz(const char *path)
{
    if (tk_ends_with(path, ".npz"))
        return true;
    tk_status status;
    char magic[2] = "";
    tk_file *file = tk_path_status(path, &status) == 0 && status.kind == TK_NODE_FILE
                        ? tk_file_open(path, NULL)
                        : NULL;
    if (file && tk_file_size(file) >= sizeof magic)
        tk_file_read(file, 0, magic, sizeof magic, NULL);
    tk_file_close(file);
    return memcmp(magic, "PK", sizeof magic) == 0;
}

tk_npz *tk_npz_open(const char *path, tk_report *report)
{
    tk_npz *npz = tk_alloc(1, sizeof *npz, report);
    if (!npz)
        return NULL;
    npz->report = report;
    if ((npz->file = tk_file_open(path, report)) && tk_file_reach(npz->file, UINT64_MAX, report) &&
        open_archive(npz) && list_members(npz, report))
        return npz;
    tk_npz_close(npz);
    return NULL;
}

void tk_npz_close(tk_npz *npz)
{
    if (!npz)
        return;
    if (npz->zip)
        zip_discard(npz->zip);
    tk_file_close(npz->file);
    tk_buffer_free(&npz->bytes);
    tk_buffer_free(&npz->floats);
    tk_index_free(&npz->index);
    tk_arena_free(&npz->arena);
    free(npz);
}

const char *tk_npz_name(const tk_npz *npz, size_t index)
{
    return index < npz->count ? npz->names[index] : NULL;
}

size_t tk_npz_find(const tk_npz *npz, const char *name)
{
    return tk_index_find(&npz->index, name, strlen(name));
}

/* The first `size` bytes of a member. libzip checks the CRC when a read meets the member's end, so
 * for a whole member there is one more read, which must give nothing. */
static const uint8_t *unpack(tk_npz *npz, const zip_stat_t *member, size_t size)
{
    const char *name = npz->names[member->index];
    uint8_t *bytes = tk_buffer_scratch(&npz->bytes, size, npz->report);
    if (!bytes)
        return NULL;
    zip_file_t *file = zip_fopen_index(npz->zip, member->index, 0);
    if (!file)
        return report_zip_error(npz, name, zip_get_error(npz->zip)), NULL;
    zip_int64_t got = zip_fread(file, bytes, size), more = 0;
    if (got >= 0 && (size == member->size || (uint64_t)got < size))
        more = zip_fread(file, &(char){0}, 1);
    bool ok = got < 0 || more < 0 || npz->read_failed
                  ? report_zip_error(npz, name, zip_file_get_error(file))
                  : ((uint64_t)got == size && more == 0) ||
                        malformed(npz, tk_label_format("%.80s has the wrong length", name).text,
                                  npz->report);
    zip_fclose(file);
    return ok ? bytes : NULL;
}

/* Where an array in Fortran's order keeps the item that C's order has at `index`. */
static size_t fortran_index(const tk_npy_array *array, size_t index)
{
    size_t place = 0;
    for (size_t axis = array->rank; axis-- > 0; index /= array->shape[axis])
        place = place * array->shape[axis] + index % array->shape[axis];
    return place;
}

static float item_at(tk_type type, const uint8_t *item)
{
    double wide;
    float narrow;
    if (type == TK_I32 || type == TK_I64)
        return type == TK_I32 ? (float)(int32_t)tk_load32(item) : (float)(int64_t)tk_load64(item);
    if (type == TK_F64)
        return (float)*(double *)memcpy(&wide, item, sizeof wide);
    tk_decode(type, item, 1, &narrow);
    return narrow;
}

bool tk_npz_read(tk_npz *npz, size_t index, size_t most, tk_npy_array *array, const float **items,
                 tk_report *report)
{
    assert(index < npz->count);
    const char *name = npz->names[index];
    zip_stat_t member;
    *items = NULL;
    npz->report = report;
    npz->read_failed = false;
    if (zip_stat_index(npz->zip, index, ZIP_FL_ENC_RAW, &member) != 0)
        return report_zip_error(npz, name, zip_get_error(npz->zip));
    size_t head = tk_min(member.size, TK_MAX_NPY_HEADER);
    const uint8_t *bytes = unpack(npz, &member, head);
    if (!bytes)
        return false;
    if (!tk_npy_parse((const char *)bytes, head, array))
        return malformed(npz, tk_label_format("%.80s has no .npy header", name).text, report);
    if (array->type == TK_UNKNOWN)
        return TK_FAIL(
            report, "npz.type", tk_nowhere(),
            "%s in %s has the type '%.40s'. Save it as little-endian float16, float32 or float64.",
            name, tk_file_path(npz->file), array->dtype.text);
    if (array->count > most)
        return true;
    size_t width = tk_type_size(array->type, 1);
    if (member.size != array->start + array->count * width)
        return malformed(npz, tk_label_format("%.80s is not as long as its shape", name).text,
                         report);
    float *floats = tk_buffer_scratch(&npz->floats, array->count * sizeof *floats, report);
    if (!floats || !(bytes = unpack(npz, &member, member.size)))
        return false;
    if (tk_can_decode(array->type) && !array->is_fortran)
        tk_decode(array->type, bytes + array->start, array->count, floats);
    else
        for (size_t i = 0; i < array->count; i++)
            floats[i] =
                item_at(array->type, bytes + array->start +
                                         (array->is_fortran ? fortran_index(array, i) : i) * width);
    *items = floats;
    return true;
}
