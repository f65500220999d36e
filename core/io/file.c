/* Input files. Every reader wants random access, from several threads, so a tk_file is one of
 * three things.
 *
 * An ordinary file is read in place. A stream, which is a pipe or a gzip file, is copied to a
 * nameless temporary file, inflated if need be, and only as far as tk_file_reach has asked for;
 * reads then go to that copy. A folder has no bytes of its own, and holds the files of a
 * checkpoint as its parts. */
#include "core/io/file.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "core/report/shell.h"
#include "core/system/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

enum {
    STREAM_STEP = 1 << 18,
    HUGE_PAGE = 1 << 21,
    /* Weights barely compress, so more than this is a bomb, or a file of zeros. */
    GZIP_FREE_BYTES = 1 << 26,
    GZIP_MAX_RATIO = 100,
};

struct tk_file {
    tk_handle handle; /* what tk_file_read reads: the file itself, or the copy of a stream */
    tk_handle source; /* the stream, while it has more */
    z_stream *gzip;   /* NULL unless the stream is compressed */
    bool mid_member;  /* the gzip data may not end here */
    uint8_t *packed;  /* STREAM_STEP bytes each: as read, and as inflated */
    uint8_t *plain;
    uint64_t size;
    uint64_t taken; /* bytes read from the stream */
    tk_status status;
    void *mapping;
    const char *path;
    const char *shell_path;
    tk_buffer parts;  /* tk_file *, of a folder */
    tk_file *scratch; /* of a folder too */
    tk_arena arena;
};

static bool check_copy(int error, tk_report *report)
{
    return tk_system_ok(report, error, "keep a copy of the input in " TK_TEMPORARY_SETTING ",",
                        tk_temporary_folder());
}

static bool succeeded(const tk_file *file, int error, const char *verb, tk_report *report)
{
    return tk_system_ok(report, error, verb, file->path);
}

static bool spool(tk_file *file, const void *bytes, size_t size, tk_report *report)
{
    if (!check_copy(tk_handle_write_at(file->handle, file->size, bytes, size), report))
        return false;
    file->size += size;
    return true;
}

static bool inflate_packed(tk_file *file, size_t size, tk_report *report)
{
    z_stream *gzip = file->gzip;
    gzip->next_in = file->packed;
    gzip->avail_in = (uInt)size;
    do {
        while (!file->mid_member && gzip->avail_in > 0 && *gzip->next_in == 0) { /* padding */
            gzip->next_in++;
            gzip->avail_in--;
        }
        gzip->next_out = file->plain;
        gzip->avail_out = STREAM_STEP;
        int status = inflate(gzip, Z_NO_FLUSH);
        if (status == Z_BUF_ERROR)
            break;
        if (status == Z_MEM_ERROR)
            return tk_out_of_memory(report);
        if (status != Z_OK && status != Z_STREAM_END)
            return TK_FAIL(report, "gzip.corrupt", tk_nowhere(),
                           "The gzip data of %s is damaged (%s). Download it again.", file->path,
                           gzip->msg ? gzip->msg : "no detail");
        if (!spool(file, file->plain, STREAM_STEP - gzip->avail_out, report))
            return false;
        if (file->size > GZIP_FREE_BYTES + GZIP_MAX_RATIO * file->taken)
            return TK_FAIL(report, "limit.gzip", tk_nowhere(),
                           "%s expands over %d times, which no model does. If you trust it, "
                           "unpack it with gunzip first.",
                           file->path, GZIP_MAX_RATIO);
        file->mid_member = status == Z_OK;
        if (status == Z_STREAM_END)
            inflateReset(gzip);
    } while (gzip->avail_in > 0 || gzip->avail_out == 0);
    return true;
}

static bool is_gzip(const uint8_t *start, size_t size)
{
    return size >= 3 && memcmp(start, "\x1F\x8B\x08", 3) == 0;
}

static bool start_gzip(tk_file *file, tk_report *report)
{
    z_stream *gzip = tk_arena_alloc(&file->arena, 1, sizeof *gzip, report);
    if (!gzip || inflateInit2(gzip, MAX_WBITS + 16) != Z_OK)
        return tk_out_of_memory(report);
    file->gzip = gzip;
    return true;
}

/* Fills `packed` further, after the `size` bytes that it has. */
static int read_more(tk_file *file, size_t size, size_t *got)
{
    return tk_file_is_pipe(file)
               ? tk_handle_read(file->source, file->packed + size, STREAM_STEP - size, got)
               : tk_handle_read_at(file->source, file->taken + size, file->packed + size,
                                   STREAM_STEP - size, got);
}

/* Reads up to STREAM_STEP bytes of the stream into the copy. The first three tell whether it is
 * gzip. */
static bool spool_more(tk_file *file, tk_report *report)
{
    size_t size = 0, wanted = file->taken == 0 ? 3 : 1;
    for (size_t got = 1; got > 0 && size < wanted; size += got)
        if (!succeeded(file, read_more(file, size, &got), "read", report))
            return false;
    if (size == 0) {
        tk_handle_close(file->source);
        file->source = TK_NO_HANDLE;
        return true;
    }
    if (file->taken == 0 && is_gzip(file->packed, size) && !start_gzip(file, report))
        return false;
    file->taken += size;
    return file->gzip ? inflate_packed(file, size, report)
                      : spool(file, file->packed, size, report);
}

static bool start_stream(tk_file *file, tk_report *report)
{
    file->source = file->handle;
    file->handle = TK_NO_HANDLE;
    file->size = 0;
    file->packed = tk_arena_alloc(&file->arena, STREAM_STEP, 1, report);
    file->plain = tk_arena_alloc(&file->arena, STREAM_STEP, 1, report);
    return file->packed && file->plain &&
           check_copy(tk_handle_create_scratch(&file->handle), report) && spool_more(file, report);
}

static bool is_url(const char *path)
{
    size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ3");
    return scheme > 1 && tk_starts_with(path + scheme, "://");
}

static bool refuse_url(const tk_file *file, tk_report *report)
{
    tk_error(report, "system.not_found", tk_nowhere(),
             "%s is a URL, and ternkit works offline. Download the file first. To inspect a model, "
             "it is enough to pipe its header in.",
             file->path);
    tk_offer_preview(report, file->shell_path);
    return false;
}

static bool set_names(tk_file *file, const char *path, tk_report *report)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *printed = is_stdin ? TK_STANDARD_INPUT : path;
    file->path = tk_arena_copy(&file->arena, printed, strlen(printed), report);
    const char *operand = tk_arena_format(&file->arena, report, "%s%s",
                                          path[0] == '-' && !is_stdin ? "./" : "", path);
    file->shell_path = tk_shell_quote(&file->arena, operand, report);
    return file->path && file->shell_path;
}

static bool attach(tk_file *file, const char *path, tk_report *report)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int error = tk_handle_open(path, &file->handle);
    if (error && is_url(path))
        return refuse_url(file, report);
    if (!succeeded(file, error, "open", report) ||
        !succeeded(file, tk_handle_status(file->handle, &file->status), "open", report))
        return false;
    if (is_stdin || tk_file_is_pipe(file))
        file->shell_path = "FILE"; /* it cannot be read a second time */
    bool is_folder = file->status.kind == TK_NODE_FOLDER;
    if (is_folder || tk_is_terminal(file->handle))
        return TK_FAIL(report, "usage.not_a_file", tk_nowhere(),
                       "%s is a %s. Name a file, or pipe one in.", file->path,
                       is_folder ? "folder" : "terminal");
    if (tk_file_is_pipe(file))
        return start_stream(file, report);

    uint8_t start[3];
    file->size = file->status.size;
    size_t size = tk_min(file->size, sizeof start);
    return tk_file_read(file, 0, start, size, report) &&
           (!is_gzip(start, size) || start_stream(file, report));
}

/* A pipe is refused unopened, since opening it would wait for a writer. */
static bool attach_part(tk_file *file, const char *path, tk_report *report)
{
    if (!succeeded(file, tk_path_status(path, &file->status), "open", report))
        return false;
    if (file->status.kind != TK_NODE_FILE)
        return TK_FAIL(report, "usage.not_a_file", tk_nowhere(),
                       "%s is not an ordinary file. Put the file itself there.", path);
    bool ok = succeeded(file, tk_handle_open(path, &file->handle), "open", report) &&
              succeeded(file, tk_handle_status(file->handle, &file->status), "open", report);
    file->size = file->status.size;
    return ok;
}

static bool attach_folder(tk_file *file, const char *path, tk_report *report)
{
    return succeeded(file, tk_path_status(path, &file->status), "open", report);
}

static tk_file *open_with(bool (*attach_to)(tk_file *, const char *, tk_report *), const char *path,
                          tk_report *report)
{
    tk_file *file = tk_alloc(1, sizeof *file, report);
    if (!file)
        return NULL;
    file->handle = file->source = TK_NO_HANDLE;
    if (set_names(file, path, report) && attach_to(file, path, report))
        return file;
    tk_file_close(file);
    return NULL;
}

tk_file *tk_file_open(const char *path, tk_report *report)
{
    return open_with(attach, path, report);
}

tk_file *tk_file_for_folder(const char *path, tk_report *report)
{
    return open_with(attach_folder, path, report);
}

tk_file *tk_file_open_as_stored(const char *path, tk_report *report)
{
    return open_with(attach_part, path, report);
}

tk_file *tk_file_add_part(tk_file *folder, const char *path, tk_report *report)
{
    tk_file *part = tk_file_open_as_stored(path, report);
    if (part && tk_buffer_append(&folder->parts, &part, sizeof(tk_file *), report)) {
        folder->size += part->size;
        return part;
    }
    tk_file_close(part);
    return NULL;
}

static bool check_scratch(int error, tk_report *report)
{
    return tk_system_ok(report, error, "keep working data in " TK_TEMPORARY_SETTING ",",
                        tk_temporary_folder());
}

static bool attach_scratch(tk_file *file, const char *path, tk_report *report)
{
    (void)path;
    return check_scratch(tk_handle_create_scratch(&file->handle), report);
}

tk_file *tk_file_new_scratch(uint64_t size, tk_report *report)
{
    tk_file *file = open_with(attach_scratch, tk_temporary_folder(), report);
    if (file)
        file->size = size;
    return file;
}

const tk_file *tk_file_claim_scratch(tk_file *folder, uint64_t size, uint64_t *offset,
                                     tk_report *report)
{
    if (!folder->scratch && !(folder->scratch = tk_file_new_scratch(0, report)))
        return NULL;
    *offset = folder->scratch->size;
    folder->scratch->size += size;
    return folder->scratch;
}

bool tk_file_write_scratch(const tk_file *scratch, uint64_t offset, const void *bytes, size_t size,
                           tk_report *report)
{
    return check_scratch(tk_handle_write_at(scratch->handle, offset, bytes, size), report);
}

bool tk_file_is_same(const tk_file *a, const tk_file *b)
{
    return a->status.kind == TK_NODE_FILE && tk_is_same_file(&a->status, &b->status);
}

const tk_file *tk_file_part(const tk_file *file, size_t index)
{
    return index < file->parts.size / sizeof(tk_file *) ? ((tk_file **)file->parts.data)[index]
                                                        : NULL;
}

void tk_file_close(tk_file *file)
{
    if (!file)
        return;
    if (file->mapping)
        tk_unmap(file->mapping, file->size);
    if (file->gzip)
        inflateEnd(file->gzip);
    tk_handle_close(file->source);
    tk_handle_close(file->handle);
    for (size_t i = 0; tk_file_part(file, i); i++)
        tk_file_close(((tk_file **)file->parts.data)[i]);
    tk_file_close(file->scratch);
    tk_buffer_free(&file->parts);
    tk_arena_free(&file->arena);
    free(file);
}

const char *tk_file_path(const tk_file *file)
{
    return file->path;
}

const char *tk_file_shell_path(const tk_file *file)
{
    return file->shell_path;
}

bool tk_file_is_pipe(const tk_file *file)
{
    return file->status.kind == TK_NODE_OTHER;
}

bool tk_file_is_gzip(const tk_file *file)
{
    return file->gzip != NULL;
}

bool tk_file_gzip_ends_early(const tk_file *file)
{
    return file->source == TK_NO_HANDLE && file->mid_member;
}

bool tk_file_reach(tk_file *file, uint64_t size, tk_report *report)
{
    while (file->source != TK_NO_HANDLE && file->size < size)
        if (!spool_more(file, report))
            return false;
    return true;
}

uint64_t tk_file_size(const tk_file *file)
{
    return file->size;
}

bool tk_file_size_is_final(const tk_file *file)
{
    return file->source == TK_NO_HANDLE;
}

bool tk_file_read(const tk_file *file, uint64_t offset, void *bytes, size_t size, tk_report *report)
{
    if (size > file->size || offset > file->size - size)
        return TK_FAIL(report, "file.truncated", tk_at_byte(file->size),
                       "%s ends at byte %" PRIu64 ", before the data that it declares. Resume or "
                       "repeat the download.",
                       file->path, file->size);
    size_t got;
    if (!succeeded(file, tk_handle_read_at(file->handle, offset, bytes, size, &got), "read",
                   report))
        return false;
    return got == size ||
           TK_FAIL(report, "system.input_changed", tk_at_byte(offset + got),
                   "%s shrank while it was being read. Wait for the program that writes "
                   "it, and try again.",
                   file->path);
}

/* A program can restore a file's modification time after writing, but not its change time. The
 * change time also moves when the file is renamed, linked or given other permissions, so it
 * counts only if none of those happened. */
static bool was_written(const tk_file *file, const tk_status *now)
{
    const tk_status *then = &file->status;
    tk_status named;
    return now->size != then->size || now->written != then->written ||
           (now->changed != then->changed && now->links == then->links && now->mode == then->mode &&
            now->group == then->group && tk_path_status(file->path, &named) == 0 &&
            tk_is_same_file(&named, now));
}

bool tk_file_check_unchanged(const tk_file *file, tk_report *report)
{
    tk_status now;
    for (size_t i = 0; tk_file_part(file, i); i++)
        if (!tk_file_check_unchanged(tk_file_part(file, i), report))
            return false;
    if (file->packed || file->status.kind == TK_NODE_FOLDER) /* a stream was copied */
        return true;
    return succeeded(file, tk_handle_status(file->handle, &now), "read", report) &&
           (!was_written(file, &now) || TK_FAIL(report, "system.input_changed", tk_nowhere(),
                                                "%s changed while it was being read. Wait for the "
                                                "program that writes it, and try again.",
                                                file->path));
}

const void *tk_file_map(tk_file *file, tk_report *report)
{
    if (!file->mapping && tk_file_reach(file, UINT64_MAX, report))
        succeeded(file, tk_handle_map(file->handle, file->size, &file->mapping), "map", report);
    return file->mapping;
}

const void *tk_file_mapped(const tk_file *file, uint64_t offset, size_t size)
{
    bool is_inside = size <= file->size && offset <= file->size - size;
    return file->mapping && is_inside ? (const char *)file->mapping + offset : NULL;
}

/* A fault brings in the pages around it too, up to a huge page. */
void tk_file_release(const tk_file *file, uint64_t offset, size_t size)
{
    uint64_t start = offset - offset % HUGE_PAGE;
    tk_release_pages((char *)file->mapping + start,
                     tk_min(tk_round_up(offset + size, HUGE_PAGE), file->size) - start);
}

bool tk_file_share(const tk_file *file, uint64_t start, tk_handle to, uint64_t offset, size_t size)
{
    return tk_handle_share(file->handle, start, to, offset, size) == 0;
}
