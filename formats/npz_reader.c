/* npz.c shows the records. Sizes and offsets are the directory's, which are right for every writer.
 */
#include "formats/npz_reader.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "quant/codec/codec.h"

#include <stdlib.h>
#include <zlib.h>

enum { END = 22, LOCATOR = 20, END64 = 56, ENTRY = 46, LOCAL = 30, STORED = 0, DEFLATED = 8 };
enum { LONGEST_TAIL = LOCATOR + END + UINT16_MAX, PIECE = 1 << 16 };

typedef struct member {
    const char *name;
    uint64_t size, packed_size, offset;
    uint32_t crc, method;
} member;

struct tk_npz {
    tk_file *file;
    tk_buffer members;
    tk_index names;
    tk_buffer bytes, floats;
    tk_arena arena;
};

static bool malformed(const tk_npz *npz, const char *detail, tk_report *report)
{
    return TK_FAIL(report, "npz.malformed", tk_nowhere(),
                   "%s is not a valid .npz file: %s. Save it again with numpy.savez.",
                   tk_file_path(npz->file), detail);
}

static bool read_within(const tk_npz *npz, uint64_t offset, void *bytes, size_t size,
                        tk_report *report)
{
    uint64_t total = tk_file_size(npz->file);
    return offset <= total && size <= total - offset
               ? tk_file_read(npz->file, offset, bytes, size, report)
               : malformed(npz, "it ends early", report);
}

static bool find_directory(tk_npz *npz, uint64_t *offset, uint64_t *size, tk_report *report)
{
    size_t length = tk_min(tk_file_size(npz->file), LONGEST_TAIL);
    uint8_t *tail = tk_buffer_scratch(&npz->bytes, length, report), wide[END64];
    if (!tail || !read_within(npz, tk_file_size(npz->file) - length, tail, length, report))
        return false;
    while (length >= END && memcmp(tail + length - END, "PK\5\6", 4) != 0)
        length--;
    if (length < END)
        return malformed(npz, "it has no ZIP directory, and may be cut short", report);
    const uint8_t *end = tail + length - END;
    *size = tk_load32(end + 12);
    *offset = tk_load32(end + 16);
    if (length < END + LOCATOR || memcmp(end - LOCATOR, "PK\6\7", 4) != 0)
        return true;
    if (!read_within(npz, tk_load64(end - LOCATOR + 8), wide, END64, report))
        return false;
    *size = tk_load64(wide + 40);
    *offset = tk_load64(wide + 48);
    return true;
}

/* The ZIP64 field has, in this order, those numbers that are all ones in the entry. */
static void widen(member *m, const uint8_t *extra, size_t size)
{
    uint64_t *const numbers[] = {&m->size, &m->packed_size, &m->offset};
    for (size_t at = 0; at + 4 <= size; at += 4U + tk_load16(extra + at + 2))
        for (size_t i = 0, next = at + 4; tk_load16(extra + at) == 1 && i < 3 && next + 8 <= size;
             i++)
            if (*numbers[i] == UINT32_MAX)
                *numbers[i] = tk_load64(extra + (next += 8) - 8);
}

static bool list_members(tk_npz *npz, const uint8_t *entry, size_t left, tk_report *report)
{
    for (size_t size; left > 0; entry += size, left -= size) {
        if (left < ENTRY || memcmp(entry, "PK\1\2", 4) != 0)
            return malformed(npz, "its directory is damaged", report);
        size_t name = tk_load16(entry + 28), extra = tk_load16(entry + 30);
        if ((size = ENTRY + name + extra + tk_load16(entry + 32)) > left)
            return malformed(npz, "its directory is damaged", report);
        char *stem = tk_arena_copy(&npz->arena, entry + ENTRY, name, report);
        if (!stem)
            return false;
        if (tk_ends_with(stem, ".npy"))
            stem[strlen(stem) - strlen(".npy")] = '\0';
        member m = {stem,
                    tk_load32(entry + 24),
                    tk_load32(entry + 20),
                    tk_load32(entry + 42),
                    tk_load32(entry + 16),
                    tk_load16(entry + 10)};
        widen(&m, entry + ENTRY + name, extra);
        if (tk_npz_find(npz, stem) != TK_ABSENT)
            return malformed(npz, tk_label_format("it has two arrays named %.80s", stem).text,
                             report);
        if (!tk_index_add(&npz->names, stem, strlen(stem), npz->members.size / sizeof m, report) ||
            !tk_buffer_append(&npz->members, &m, sizeof m, report))
            return false;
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
    uint64_t offset = 0, size = 0;
    uint8_t *directory = NULL;
    if (npz && (npz->file = tk_file_open(path, report)) &&
        tk_file_reach(npz->file, UINT64_MAX, report) &&
        find_directory(npz, &offset, &size, report) &&
        (size <= TK_MAX_NPZ_DIRECTORY || malformed(npz, "its directory is over 16 MiB", report)) &&
        (directory = tk_buffer_scratch(&npz->bytes, size, report)) &&
        read_within(npz, offset, directory, size, report) &&
        list_members(npz, directory, size, report))
        return npz;
    tk_npz_close(npz);
    return NULL;
}

void tk_npz_close(tk_npz *npz)
{
    if (!npz)
        return;
    tk_file_close(npz->file);
    tk_buffer_free(&npz->members);
    tk_buffer_free(&npz->bytes);
    tk_buffer_free(&npz->floats);
    tk_index_free(&npz->names);
    tk_arena_free(&npz->arena);
    free(npz);
}

const char *tk_npz_name(const tk_npz *npz, size_t index)
{
    return index < npz->members.size / sizeof(member)
               ? ((const member *)npz->members.data)[index].name
               : NULL;
}

size_t tk_npz_find(const tk_npz *npz, const char *name)
{
    return tk_index_find(&npz->names, name, strlen(name));
}

static bool expand(const tk_npz *npz, const member *m, uint64_t start, uint8_t *bytes, size_t size,
                   tk_report *report)
{
    uint8_t piece[PIECE];
    z_stream z = {.next_out = bytes};
    int status = inflateInit2(&z, -MAX_WBITS);
    bool ok = true;
    for (uint64_t taken = 0; ok && status == Z_OK && z.next_out < bytes + size;) {
        if (z.avail_in == 0) {
            z.next_in = piece;
            z.avail_in = (uInt)tk_min(m->packed_size - taken, PIECE);
            ok = read_within(npz, start + taken, piece, z.avail_in, report);
            taken += z.avail_in;
        }
        z.avail_out = (uInt)tk_min((size_t)(bytes + size - z.next_out), UINT32_MAX);
        status = ok ? inflate(&z, Z_NO_FLUSH) : status;
    }
    inflateEnd(&z);
    if (status == Z_MEM_ERROR)
        tk_out_of_memory(report);
    return ok && status != Z_MEM_ERROR &&
           (z.next_out == bytes + size || malformed(npz, "a compressed array is damaged", report));
}

/* The first `size` bytes of a member. */
static const uint8_t *unpack(tk_npz *npz, const member *m, size_t size, tk_report *report)
{
    uint8_t local[LOCAL], *bytes = tk_buffer_scratch(&npz->bytes, size, report);
    if (!bytes || !read_within(npz, m->offset, local, LOCAL, report))
        return NULL;
    uint64_t start = m->offset + LOCAL + tk_load16(local + 26) + tk_load16(local + 28);
    bool ok = m->method == STORED     ? read_within(npz, start, bytes, size, report)
              : m->method == DEFLATED ? expand(npz, m, start, bytes, size, report)
                                      : malformed(npz, "its compression is not deflate", report);
    return ok && (size < m->size || crc32_z(0, bytes, size) == m->crc ||
                  malformed(npz, tk_label_format("%.80s fails its checksum", m->name).text, report))
               ? bytes
               : NULL;
}

/* Where item `index` of C's order lies. */
static size_t place_of(const tk_npy_array *array, size_t index)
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
    const member *m = (const member *)npz->members.data + index;
    size_t head = tk_min(m->size, TK_MAX_NPY_HEADER);
    const uint8_t *bytes = unpack(npz, m, head, report);
    *items = NULL;
    if (!bytes)
        return false;
    if (!tk_npy_parse((const char *)bytes, head, array))
        return malformed(npz, tk_label_format("%.80s has no .npy header", m->name).text, report);
    if (array->type == TK_UNKNOWN)
        return TK_FAIL(
            report, "npz.type", tk_nowhere(),
            "%s in %s has the type '%.40s'. Save it as little-endian float16, float32 or float64.",
            m->name, tk_file_path(npz->file), array->dtype.text);
    if (array->count > most)
        return true;
    size_t width = tk_type_size(array->type, 1);
    if (m->size != array->start + array->count * width)
        return malformed(npz, tk_label_format("%.80s is not as long as its shape", m->name).text,
                         report);
    float *floats = tk_buffer_scratch(&npz->floats, array->count * sizeof *floats, report);
    if (!floats || !(bytes = unpack(npz, m, m->size, report)))
        return false;
    if (tk_can_decode(array->type) && !array->is_fortran)
        tk_decode(array->type, bytes + array->start, array->count, floats);
    else
        for (size_t i = 0; i < array->count; i++)
            floats[i] =
                item_at(array->type, bytes + array->start +
                                         (array->is_fortran ? place_of(array, i) : i) * width);
    *items = floats;
    return true;
}
