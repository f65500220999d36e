#include "ternkit/core/output.h"

#include "core/system.h"
#include "core/text.h"
#include "ternkit/core/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct tk_output {
    int descriptor;
    const char *path;
    const char *folder;
    const char *part;  /* the temporary name */
    const char *aside; /* where the older file waits, until a whole set has been named */
    bool part_exists;
    bool aside_exists;
    bool replace;
    bool sync;
    tk_arena arena;
};

static bool refuse_existing(const char *path, tk_report *report)
{
    return TK_FAIL(report, "usage.output_exists", tk_nowhere(),
                   "%s exists already. Choose another name, or give --force to replace it.", path);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Standard input goes by two names, and one of them could be a file's too. */
static bool is_input(const struct stat *target, const char *input)
{
    struct stat named, piped;
    bool may_be_piped = strcmp(input, "-") == 0 || strcmp(input, TK_STANDARD_INPUT) == 0;
    return (stat(input, &named) == 0 && is_same_file(&named, target)) ||
           (may_be_piped && fstat(STDIN_FILENO, &piped) == 0 && is_same_file(&piped, target));
}

static bool check_target(const char *path, const tk_output_options *options, tk_report *report)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    for (size_t i = 0; exists && i < options->input_count; i++)
        if (is_input(&status, options->inputs[i]))
            return TK_FAIL(report, "usage.output_is_input", tk_nowhere(),
                           "The output %s is the input %s, and an input is never replaced. Choose "
                           "another name.",
                           path, options->inputs[i]);
    if (strcmp(path, "-") == 0 || !*tk_path_name(path) || (exists && !S_ISREG(status.st_mode)))
        return TK_FAIL(report, "usage.not_a_file", tk_nowhere(),
                       "The output '%s' is a folder, a pipe or a device. Name an ordinary file.",
                       path);
    if (lstat(path, &status) == 0)
        return options->replace || refuse_existing(path, report);
    if (errno == ENOENT)
        return true;
    tk_system_error(report, errno, "write", path);
    return false;
}

static bool check_folder(const char *folder, const char *path, uint64_t size, tk_report *report)
{
    struct statvfs disk;
    if (access(folder, W_OK) != 0) {
        tk_system_error(report, errno, "write in the folder", folder);
        return false;
    }
    /* Some network file systems give no figures; a full one then shows when writing. */
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return true;
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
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

/* Naming a nameless file takes its link in /proc. */
static tk_label descriptor_link(const tk_output *output)
{
    return tk_label_format("/proc/self/fd/%d", output->descriptor);
}

static int open_temporary(tk_output *output)
{
#ifdef O_TMPFILE
    output->descriptor = open(output->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (output->descriptor >= 0 && tk_path_exists(descriptor_link(output).text))
        return 0;
    if (output->descriptor >= 0)
        close(output->descriptor);
#endif
    output->descriptor = open(output->part, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    output->part_exists = output->descriptor >= 0;
    return output->part_exists ? 0 : errno;
}

/* Claims the space now, where the file system can: a full disk shows at once, and writing into
 * allocated blocks is faster. */
static int reserve(const tk_output *output, uint64_t size)
{
#ifdef __linux__
    if (size > 0 && fallocate(output->descriptor, 0, 0, (off_t)size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return errno;
#else
    (void)output, (void)size;
#endif
    return 0;
}

static bool succeeded(const tk_output *output, int error, tk_report *report)
{
    if (error)
        tk_system_error(report, error, "write", output->path);
    return !error;
}

static bool choose_names(tk_output *output, const char *path, tk_report *report)
{
    static atomic_uint serial;
    output->path = tk_arena_copy(&output->arena, path, strlen(path), report);
    output->folder = tk_path_folder(&output->arena, path, report);
    if (!output->path || !output->folder)
        return false;
    /* The clock tells apart machines that share a folder and happen on one process id. */
    output->part = tk_arena_format(&output->arena, report, "%s/.ternkit-%ld-%u-%.0f.part",
                                   output->folder, (long)getpid(), serial++, tk_seconds() * 1e6);
    output->aside =
        output->part ? tk_arena_format(&output->arena, report, "%s.old", output->part) : NULL;
    return output->aside != NULL;
}

tk_output *tk_output_create(const char *path, uint64_t size, const tk_output_options *options,
                            tk_report *report)
{
    if (!tk_output_check(path, size, options, report))
        return NULL;
    tk_output *output = tk_alloc(1, sizeof *output, report);
    if (!output)
        return NULL;
    *output = (tk_output){.descriptor = -1, .replace = options->replace, .sync = !options->no_sync};
    if (choose_names(output, path, report) && succeeded(output, open_temporary(output), report) &&
        succeeded(output, reserve(output, size), report))
        return output;
    tk_output_close(output);
    return NULL;
}

bool tk_output_write(tk_output *output, uint64_t offset, const void *bytes, size_t size,
                     tk_report *report)
{
    return succeeded(output, tk_write_at(output->descriptor, offset, bytes, size), report);
}

bool tk_output_finish(tk_output *output, uint64_t size, tk_report *report)
{
    bool ok = ftruncate(output->descriptor, (off_t)size) == 0 &&
              (!output->sync || fsync(output->descriptor) == 0);
    return succeeded(output, ok ? 0 : errno, report);
}

/* Gives the file the name `path`, unless that exists. */
static int link_as(const tk_output *output, const char *path)
{
    int status = output->part_exists ? link(output->part, path)
                                     : linkat(AT_FDCWD, descriptor_link(output).text, AT_FDCWD,
                                              path, AT_SYMLINK_FOLLOW);
    return status == 0 ? 0 : errno;
}

static int rename_over(tk_output *output)
{
    int error = output->part_exists ? 0 : link_as(output, output->part);
    if (error)
        return error;
    output->part_exists = rename(output->part, output->path) != 0;
    return output->part_exists ? errno : 0;
}

/* A link fails if the name is taken, which settles a race between two runs. Where the file
 * system has no links, a look just before the rename has to do. */
static bool publish(tk_output *output, bool undoable, tk_report *report)
{
    int error = link_as(output, output->path);
    if (!error)
        return true;
    bool exists = error == EEXIST || tk_path_exists(output->path);
    if (exists && !output->replace)
        return refuse_existing(output->path, report);
    if (exists && undoable) {
        if (!succeeded(output, rename(output->path, output->aside) == 0 ? 0 : errno, report))
            return false;
        output->aside_exists = true;
    }
    return succeeded(output, rename_over(output), report);
}

/* Makes the new name last. Not every file system can, and the data is safe either way. */
static void sync_folder(const tk_output *output)
{
    int folder = output->sync ? open(output->folder, O_RDONLY | O_CLOEXEC) : -1;
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

bool tk_output_commit(tk_output *const *outputs, size_t count, tk_report *report)
{
    size_t done = 0;
    while (done < count && publish(outputs[done], done + 1 < count, report))
        done++;
    for (size_t i = 0; i < count && i <= done; i++) {
        tk_output *output = outputs[i];
        if (done == count && output->aside_exists)
            unlink(output->aside);
        else if (output->aside_exists)
            rename(output->aside, output->path);
        else if (i < done && done < count)
            unlink(output->path);
        sync_folder(output);
    }
    return done == count;
}

void tk_output_close(tk_output *output)
{
    if (!output)
        return;
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (output->part_exists)
        unlink(output->part);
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
