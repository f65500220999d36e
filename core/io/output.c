/* An output starts as a nameless file where the system has those, and else under a temporary
 * name. Committing gives it its real name by a hard link, which fails if the name is taken, or
 * by a rename if it may replace a file.
 *
 * A set of outputs cannot be renamed in one step. So a set is committed under a lock on its
 * folder, and each older file is moved aside until all the new ones have their names. After a
 * failure the older files are moved back.
 *
 * On Windows, another program can keep a name from changing by holding its file. That says nothing
 * against the new file, which may have taken hours, so it is then kept under another name. */
#include "core/io/output.h"

#include "core/bytes.h"
#include "core/io/file.h"
#include "core/io/stores.h"
#include "core/system/system.h"
#include "core/text/text.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct tk_output {
    tk_handle handle;
    const char *path;
    const char *folder;
    const char *part;  /* the temporary name */
    const char *lock;  /* held while a set gets its names */
    const char *aside; /* where the older file waits, until a whole set has been named */
    const char *spare; /* where the file is kept, if its own name is busy */
    bool part_exists;
    bool is_counted; /* among the temporaries */
    bool aside_exists;
    bool replace;
    bool sync;
    atomic_bool cannot_share; /* it has been tried */
    tk_arena arena;
};

static bool refuse_existing(const char *path, tk_report *report)
{
    return TK_FAIL(
        report, "usage.output_exists", tk_nowhere(),
        "%s exists already." TK_CURE "Choose another name, or give --force to replace it.", path);
}

/* Standard input is listed as "-" or as TK_STANDARD_INPUT, and a real file could have the second
 * name too, so both meanings are tried. */
static bool is_input(const tk_status *target, const char *input)
{
    tk_status named, piped;
    bool may_be_piped = strcmp(input, "-") == 0 || strcmp(input, TK_STANDARD_INPUT) == 0;
    return (tk_path_status(input, &named) == 0 && tk_is_same_file(&named, target)) ||
           (may_be_piped && tk_handle_status(TK_STDIN, &piped) == 0 &&
            tk_is_same_file(&piped, target));
}

static bool check_target(const char *path, const tk_output_options *options, tk_report *report)
{
    tk_status status;
    bool exists = tk_path_status(path, &status) == 0;
    for (size_t i = 0; exists && i < options->input_count; i++)
        if (is_input(&status, options->inputs[i]))
            return TK_FAIL(report, "usage.output_is_input", tk_nowhere(),
                           "The output %s is the input %s, and an input is never replaced. Choose "
                           "another name.",
                           path, options->inputs[i]);
    if (strcmp(path, "-") == 0 || !*tk_path_name(path) || (exists && status.kind != TK_NODE_FILE))
        return TK_FAIL(report, "usage.not_a_file", tk_nowhere(),
                       "The output '%s' is a folder, a pipe or a device. Name an ordinary file.",
                       path);
    int error = tk_link_status(path, &status);
    if (!error)
        return options->replace || refuse_existing(path, report);
    return error == ENOENT || tk_system_ok(report, error, "write", path);
}

static bool check_folder(const char *folder, const char *path, uint64_t size, tk_report *report)
{
    uint64_t free_bytes;
    if (tk_is_in_store(folder, report))
        return TK_FAIL(report, "usage.in_store", tk_nowhere(),
                       "%s lies among the downloads of Hugging Face or Ollama, where ternkit "
                       "writes nothing. Name an output elsewhere.",
                       folder);
    if (tk_report_blames_environment(report))
        return false;
    if (!tk_system_ok(report, tk_folder_room(folder, &free_bytes), "write in the folder", folder))
        return false;
    return size <= free_bytes ||
           TK_FAIL(report, "system.disk_full", tk_nowhere(),
                   "There is no space for %s: it needs %s, and the disk has %s free. Free some "
                   "space, or write to another disk.",
                   path, tk_size_label(size).text, tk_size_label(free_bytes).text);
}

bool tk_output_check(const char *path, uint64_t size, const tk_output_options *options,
                     tk_report *report)
{
    tk_arena arena = {0};
    const char *folder = tk_path_folder(&arena, path, report);
    bool ok =
        folder && check_target(path, options, report) && check_folder(folder, path, size, report);
    tk_arena_free(&arena);
    return ok;
}

/* Call this before the file gets a temporary name, so that a second Ctrl-C waits for its
 * removal. */
static void count_as_temporary(tk_output *output)
{
    tk_count_temporaries(!output->is_counted);
    output->is_counted = true;
}

static int open_temporary(tk_output *output)
{
    if (tk_handle_create_nameless(output->folder, &output->handle) == 0)
        return 0;
    count_as_temporary(output);
    int error = tk_handle_create(output->part, &output->handle);
    output->part_exists = !error;
    return error;
}

/* Takes the permissions of the file that is to be replaced. This is done before the first write,
 * so that a private file's content is never open to others. */
static void take_over_from_older(const tk_output *output, tk_report *report)
{
    tk_status older;
    if (tk_path_status(output->path, &older) == 0)
        tk_handle_inherit(output->handle, &older);
    if (tk_link_status(output->path, &older) == 0 && older.kind == TK_NODE_LINK)
        tk_note(report, "output.link_replaced", tk_nowhere(),
                "%s is a symbolic link. The output takes the place of the link, and the file that "
                "it leads to stays as it is.",
                output->path);
}

static bool succeeded(const tk_output *output, int error, tk_report *report)
{
    return tk_system_ok(report, error, "write", output->path);
}

static bool choose_names(tk_output *output, const char *path, tk_report *report)
{
    output->path = tk_arena_copy(&output->arena, path, strlen(path), report);
    output->folder = tk_path_folder(&output->arena, path, report);
    if (!output->path || !output->folder)
        return false;
    output->part = tk_temporary_name(&output->arena, output->folder, report);
    output->aside =
        output->part ? tk_arena_format(&output->arena, report, "%s.old", output->part) : NULL;
    output->lock = tk_arena_format(&output->arena, report, "%s/.ternkit.lock", output->folder);
    output->spare = tk_arena_format(&output->arena, report, "%s.new", path);
    return output->aside && output->lock && output->spare;
}

tk_output *tk_output_create(const char *path, uint64_t size, const tk_output_options *options,
                            tk_report *report)
{
    if (!tk_output_check(path, size, options, report))
        return NULL;
    tk_output *output = tk_alloc(1, sizeof *output, report);
    if (!output)
        return NULL;
    *output =
        (tk_output){.handle = TK_NO_HANDLE, .replace = options->replace, .sync = !options->no_sync};
    if (choose_names(output, path, report) && succeeded(output, open_temporary(output), report) &&
        succeeded(output, tk_handle_reserve(output->handle, size), report)) {
        take_over_from_older(output, report);
        return output;
    }
    tk_output_close(output);
    return NULL;
}

bool tk_output_write(tk_output *output, uint64_t offset, const void *bytes, size_t size,
                     tk_report *report)
{
    assert(output->handle != TK_NO_HANDLE);
    return succeeded(output, tk_handle_write_at(output->handle, offset, bytes, size), report);
}

/* Sharing takes in the blocks at both ends of the part, so that no block of the whole is left half
 * done by each of two parts. What lies outside the whole's own blocks is written. */
bool tk_output_copy(tk_output *output, uint64_t offset, const void *bytes, size_t size,
                    const tk_origin *from, tk_report *report)
{
    uint64_t end = from->at + size;
    uint64_t first = tk_max(from->at / TK_DISK_BLOCK, tk_divide_up(from->start, TK_DISK_BLOCK));
    uint64_t last = tk_min(tk_divide_up(end, TK_DISK_BLOCK), from->end / TK_DISK_BLOCK);
    if (output->cannot_share || first >= last || (offset - from->at) % TK_DISK_BLOCK != 0)
        return tk_output_write(output, offset, bytes, size, report);
    first *= TK_DISK_BLOCK;
    last *= TK_DISK_BLOCK;
    if (!tk_file_share(from->file, first, output->handle, offset - from->at + first,
                       last - first)) {
        output->cannot_share = true;
        return tk_output_write(output, offset, bytes, size, report);
    }
    size_t head = tk_max(first, from->at) - from->at, tail = tk_min(last, end) - from->at;
    return tk_output_write(output, offset, bytes, head, report) &&
           tk_output_write(output, offset + tail, (const char *)bytes + tail, size - tail, report);
}

bool tk_output_read(const tk_output *output, uint64_t offset, void *bytes, size_t size,
                    tk_report *report)
{
    size_t got;
    int error = tk_handle_read_at(output->handle, offset, bytes, size, &got);
    return tk_system_ok(report, !error && got < size ? EIO : error, "read", output->path);
}

bool tk_output_finish(tk_output *output, uint64_t size, tk_report *report)
{
    return succeeded(output, tk_handle_resize(output->handle, size), report) &&
           (!output->sync || succeeded(output, tk_handle_sync(output->handle), report));
}

/* Gives the file the name `path`, unless that exists. */
static int link_as(const tk_output *output, const char *path)
{
    return output->part_exists ? tk_path_link(output->part, path)
                               : tk_handle_link(output->handle, path);
}

bool tk_output_park(tk_output *output, tk_report *report)
{
    count_as_temporary(output);
    if (!output->part_exists && !succeeded(output, link_as(output, output->part), report))
        return false;
    output->part_exists = true;
    tk_handle_close(output->handle);
    output->handle = TK_NO_HANDLE;
    return true;
}

static int rename_over(tk_output *output)
{
    int error = output->part_exists ? 0 : link_as(output, output->part);
    if (error)
        return error;
    error = tk_path_rename(output->part, output->path);
    output->part_exists = error != 0;
    return error;
}

/* A link fails if the name is taken, which settles a race between two runs. Where the file
 * system has no links, a look just before the rename has to do. */
static int publish(tk_output *output, bool undoable)
{
    count_as_temporary(output);
    int error = link_as(output, output->path);
    if (!error)
        return 0;
    bool exists = error == EEXIST || tk_path_exists(output->path);
    if (exists && !output->replace)
        return EEXIST;
    if (exists && undoable) {
        if ((error = tk_path_rename(output->path, output->aside)))
            return error;
        output->aside_exists = true;
    }
    return rename_over(output);
}

/* If the spare name is taken or busy too, the file stays under its temporary one. */
static void keep(tk_output *output, bool is_published, tk_report *report)
{
    bool has_spare = (is_published ? tk_path_link(output->path, output->spare)
                                   : link_as(output, output->spare)) == 0;
    if (!has_spare && !output->part_exists &&
        (is_published ? tk_path_rename(output->path, output->part)
                      : link_as(output, output->part)) != 0)
        return;
    output->part_exists &= has_spare;
    tk_warning(report, "output.kept", tk_nowhere(),
               "The finished file is kept as %s." TK_CURE
               "Rename it to %s once the other program has let go.",
               has_spare ? output->spare : output->part, output->path);
}

bool tk_output_commit(tk_output *const *outputs, size_t count, tk_report *report)
{
    /* Without the lock, two runs that commit the same set could each name some of its files. */
    tk_handle lock = TK_NO_HANDLE;
    if (count > 1 &&
        !succeeded(outputs[0], tk_lock_file_take(outputs[0]->lock, true, &lock), report))
        return false;
    size_t done = 0;
    int error = 0;
    while (done < count && !(error = publish(outputs[done], done + 1 < count)))
        done++;
    if (error == EEXIST)
        refuse_existing(outputs[done]->path, report);
    else if (error)
        succeeded(outputs[done], error, report);
    for (size_t i = 0; error == EBUSY && i < count; i++)
        keep(outputs[i], i < done, report);
    for (size_t i = 0; i < count && i <= done; i++) {
        tk_output *output = outputs[i];
        if (done == count && output->aside_exists)
            tk_path_remove(output->aside);
        else if (output->aside_exists)
            tk_path_rename(output->aside, output->path);
        else if (i < done && done < count)
            tk_path_remove(output->path);
        if (output->sync)
            tk_folder_sync(output->folder);
    }
    if (count > 1)
        tk_unlock_file(outputs[0]->lock, lock);
    return done == count;
}

void tk_output_close(tk_output *output)
{
    if (!output)
        return;
    tk_handle_close(output->handle);
    if (output->part_exists)
        tk_path_remove(output->part);
    tk_count_temporaries(-output->is_counted);
    tk_arena_free(&output->arena);
    free(output);
}

bool tk_output_save(const char *path, const void *bytes, size_t size,
                    const tk_output_options *options, tk_report *report)
{
    tk_output *output = tk_output_create(path, size, options, report);
    bool ok = output && tk_output_write(output, 0, bytes, size, report) &&
              tk_output_finish(output, size, report) && tk_output_commit(&output, 1, report);
    tk_output_close(output);
    return ok;
}
