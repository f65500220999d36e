/* Makes one call into the C library go wrong, as the environment says:
 *
 *     FAULT=alloc|read|write|open    the kind of call; "write" is all that make an output
 *     FAULT_AT=N                     which of them, from 1; 0 only counts them
 *     FAULT_RUN=COMMAND              run this before the call, instead of failing it
 *     FAULT_OLD_DISK=1               besides, have no nameless files and no hard links
 *     FAULT_SHARING=1                besides, share blocks as XFS does, and list each in "shared"
 *
 * It creates the file "fault-was-reached" when it strikes. With FAULT_AT=0 it writes the number of
 * calls to the file "fault-calls" at exit. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */

#define WRAP(result, name, parameters)                                                             \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters

/* Not system(), which ignores SIGINT while it waits. */
static void run(const char *command)
{
    pid_t child;
    const char *words[] = {"sh", "-c", command, NULL};
    if (posix_spawnp(&child, "sh", NULL, NULL, (char **)words, environ) == 0)
        waitpid(child, NULL, 0);
}

static atomic_long calls;

static void stop(void)
{
    const char *at = getenv("FAULT_AT");
    FILE *file = at && strcmp(at, "0") == 0 ? fopen("fault-calls", "w") : NULL;
    if (file) {
        fprintf(file, "%ld\n", (long)calls);
        fclose(file);
    }
    unsetenv("FAULT");
}

/* A build for coverage allocates after main, and does not survive a failure there. */
__attribute__((constructor)) static void stop_at_exit(void)
{
    atexit(stop);
}

static bool fails(const char *kind, int error)
{
    const char *wanted = getenv("FAULT"), *at = getenv("FAULT_AT"), *command = getenv("FAULT_RUN");
    if (!wanted || !at || strcmp(wanted, kind) != 0 || ++calls != strtol(at, NULL, 10))
        return false;
    close(creat("fault-was-reached", 0600));
    if (command) {
        run(command);
        return false;
    }
    errno = error;
    return true;
}

static bool unsupported(void)
{
    if (getenv("FAULT_OLD_DISK"))
        errno = EOPNOTSUPP;
    return getenv("FAULT_OLD_DISK") != NULL;
}

WRAP(void *, malloc, (size_t size))
{
    return fails("alloc", ENOMEM) ? NULL : __real_malloc(size);
}

WRAP(void *, calloc, (size_t count, size_t size))
{
    return fails("alloc", ENOMEM) ? NULL : __real_calloc(count, size);
}

WRAP(void *, realloc, (void *block, size_t size))
{
    return fails("alloc", ENOMEM) ? NULL : __real_realloc(block, size);
}

WRAP(int, open, (const char *path, int flags, ...))
{
    bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = nameless || (flags & O_CREAT) ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return (nameless && unsupported()) || fails("open", EIO) ? -1 : __real_open(path, flags, mode);
}

WRAP(ssize_t, pread, (int file, void *bytes, size_t size, off_t offset))
{
    return fails("read", EIO) ? -1 : __real_pread(file, bytes, size, offset);
}

WRAP(ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t offset))
{
    return fails("write", ENOSPC) ? -1 : __real_pwrite(file, bytes, size, offset);
}

WRAP(int, ioctl, (int file, unsigned long request, void *argument))
{
    if (request != FICLONERANGE || !getenv("FAULT_SHARING"))
        return __real_ioctl(file, request, argument);
    const struct file_clone_range *r = argument;
    off_t from = (off_t)r->src_offset, to = (off_t)r->dest_offset;
    if (r->src_length == 0 || (r->src_offset | r->dest_offset | r->src_length) % 4096 != 0 ||
        copy_file_range((int)r->src_fd, &from, file, &to, r->src_length, 0) !=
            (ssize_t)r->src_length)
        abort();
    FILE *list = fopen("shared", "a");
    for (uint64_t at = 0; at < r->src_length; at += 4096)
        fprintf(list, "%llu\n", r->dest_offset + at);
    return fclose(list);
}

WRAP(int, fallocate, (int file, int mode, off_t offset, off_t size))
{
    return unsupported() || fails("write", ENOSPC) ? -1
                                                   : __real_fallocate(file, mode, offset, size);
}

WRAP(int, ftruncate, (int file, off_t size))
{
    return fails("write", ENOSPC) ? -1 : __real_ftruncate(file, size);
}

WRAP(int, fsync, (int file))
{
    return fails("write", ENOSPC) ? -1 : __real_fsync(file);
}

WRAP(int, link, (const char *from, const char *to))
{
    return unsupported() || fails("write", ENOSPC) ? -1 : __real_link(from, to);
}

WRAP(int, linkat, (int from_folder, const char *from, int to_folder, const char *to, int flags))
{
    return fails("write", ENOSPC) ? -1 : __real_linkat(from_folder, from, to_folder, to, flags);
}

WRAP(int, rename, (const char *from, const char *to))
{
    return fails("write", ENOSPC) ? -1 : __real_rename(from, to);
}

/* NOLINTEND(bugprone-reserved-identifier) */
