#include "core/system/system.h"

#include "core/bytes.h"
#include "core/text/text.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

/* For the result of a call that fails with -1. */
static int error_of(long result)
{
    return result >= 0 ? 0 : errno;
}

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static int describe(int result, const struct stat *s, tk_status *status)
{
    *status = (tk_status){TK_NODE_OTHER};
    if (result != 0)
        return errno;
    status->kind = S_ISREG(s->st_mode)   ? TK_NODE_FILE
                   : S_ISDIR(s->st_mode) ? TK_NODE_FOLDER
                   : S_ISLNK(s->st_mode) ? TK_NODE_LINK
                                         : TK_NODE_OTHER;
    status->size = (uint64_t)s->st_size;
    status->device = (uint64_t)s->st_dev;
    status->number = s->st_ino;
    status->written = nanoseconds(s->st_mtim);
    status->changed = nanoseconds(s->st_ctim);
    status->links = s->st_nlink;
    status->mode = s->st_mode & 0777;
    status->group = s->st_gid;
    return 0;
}

int tk_path_status(const char *path, tk_status *status)
{
    struct stat s;
    return describe(stat(path, &s), &s, status);
}

int tk_link_status(const char *path, tk_status *status)
{
    struct stat s;
    return describe(lstat(path, &s), &s, status);
}

int tk_handle_status(tk_handle file, tk_status *status)
{
    struct stat s;
    return describe(fstat((int)file, &s), &s, status);
}

int tk_path_link(const char *from, const char *to)
{
    return error_of(link(from, to));
}

int tk_path_rename(const char *from, const char *to)
{
    return error_of(rename(from, to));
}

void tk_path_remove(const char *path)
{
    (void)remove(path);
}

const char **tk_path_expand(tk_arena *arena, const char *word, tk_report *report)
{
    const char **words = tk_arena_alloc(arena, 2, sizeof *words, report);
    if (words)
        words[0] = word;
    return words;
}

int tk_folder_visit(const char *folder, bool (*visit)(void *context, const char *name),
                    void *context)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, NULL), error = error_of(count);
    for (int i = 0; i < count; i++) {
        if (!error && !visit(context, entries[i]->d_name))
            error = ECANCELED;
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return error;
}

int tk_folder_create(const char *folder)
{
    return error_of(mkdir(folder, 0777));
}

int tk_folder_room(const char *folder, uint64_t *free_bytes)
{
    struct statvfs disk;
    bool is_known = statvfs(folder, &disk) == 0 && disk.f_blocks > 0;
    *free_bytes = is_known ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
    return error_of(access(folder, W_OK));
}

void tk_folder_sync(const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

const char *tk_temporary_folder(void)
{
    const char *folder = getenv(TK_TEMPORARY_SETTING);
    return folder && *folder ? folder : "/tmp";
}

int tk_handle_open(const char *path, tk_handle *file)
{
    *file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    return error_of(*file);
}

int tk_handle_create(const char *path, tk_handle *file)
{
    *file = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    return error_of(*file);
}

/* Naming a nameless file takes its link in /proc. */
static tk_label link_in_proc(tk_handle file)
{
    return tk_label_format("/proc/self/fd/%d", (int)file);
}

int tk_handle_create_nameless(const char *folder, tk_handle *file)
{
#ifdef O_TMPFILE
    *file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (*file >= 0 && tk_path_exists(link_in_proc(*file).text))
        return 0;
    tk_handle_close(*file);
#endif
    (void)folder;
    *file = TK_NO_HANDLE;
    return ENOTSUP;
}

int tk_handle_create_scratch(tk_handle *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/ternkit-XXXXXX", tk_temporary_folder());
    *file = mkstemp(path);
    if (*file >= 0)
        unlink(path);
    return error_of(*file);
}

int tk_handle_link(tk_handle file, const char *path)
{
    return error_of(linkat(AT_FDCWD, link_in_proc(file).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW));
}

void tk_handle_close(tk_handle file)
{
    if (file != TK_NO_HANDLE)
        close((int)file);
}

int tk_handle_read(tk_handle file, void *bytes, size_t size, size_t *got)
{
    ssize_t count;
    while ((count = read((int)file, bytes, size)) < 0 && errno == EINTR)
        continue;
    *got = count > 0 ? (size_t)count : 0;
    return error_of(count);
}

int tk_handle_read_at(tk_handle file, uint64_t offset, void *bytes, size_t size, size_t *got)
{
    for (*got = 0; *got < size;) {
        ssize_t count = pread((int)file, (char *)bytes + *got, size - *got, (off_t)(offset + *got));
        if (count == 0 || (count < 0 && errno != EINTR))
            return error_of(count);
        *got += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int tk_handle_write_at(tk_handle file, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put =
            pwrite((int)file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (put == 0 || (put < 0 && errno != EINTR))
            return put == 0 ? ENOSPC : errno;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

int tk_handle_reserve(tk_handle file, uint64_t size)
{
#ifdef __linux__
    if (size > 0 && fallocate((int)file, 0, 0, (off_t)size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return errno;
#endif
    (void)file, (void)size;
    return 0;
}

int tk_handle_resize(tk_handle file, uint64_t size)
{
    return error_of(ftruncate((int)file, (off_t)size));
}

int tk_handle_sync(tk_handle file)
{
    return error_of(fsync((int)file));
}

/* What the older file allowed its group is not for another group. */
void tk_handle_inherit(tk_handle file, const tk_status *older)
{
    bool has_group = fchown((int)file, (uid_t)-1, older->group) == 0;
    fchmod((int)file, (mode_t)(older->mode & (has_group ? 0777U : 0707U)));
}

void tk_path_inherit(const char *path, const tk_status *older)
{
    tk_handle file;
    if (tk_handle_open(path, &file) == 0)
        tk_handle_inherit(file, older);
    tk_handle_close(file);
}

/* The holder before may have removed the file while we waited for it. */
int tk_lock_file_take(const char *path, bool waits, tk_handle *file)
{
    for (tk_status held_file, named;; tk_handle_close(*file)) {
        if ((*file = open(path, O_CREAT | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0666)) < 0)
            return errno;
        int error = error_of(flock((int)*file, LOCK_EX | (waits ? 0 : LOCK_NB)));
        if (error == EWOULDBLOCK) {
            tk_handle_close(*file);
            *file = TK_NO_HANDLE;
            return EBUSY;
        }
        if (error ? error != EINTR
                  : tk_handle_status(*file, &held_file) != 0 ||
                        (tk_link_status(path, &named) == 0 && tk_is_same_file(&held_file, &named)))
            return 0;
    }
}

void tk_lock_file_release(const char *path, tk_handle file)
{
    if (file != TK_NO_HANDLE)
        unlink(path);
    tk_handle_close(file);
}

int tk_handle_map(tk_handle file, size_t size, void **mapping)
{
    void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, (int)file, 0);
    *mapping = start == MAP_FAILED ? NULL : start;
    return *mapping ? 0 : errno;
}

void tk_unmap(void *mapping, size_t size)
{
    munmap(mapping, size);
}

bool tk_is_terminal(tk_handle file)
{
    return isatty((int)file);
}

size_t tk_terminal_width(tk_handle file)
{
    struct winsize window;
    return ioctl((int)file, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}

char **tk_process_start(int *count, char **arguments, tk_arena *arena)
{
    (void)count, (void)arena;
    return arguments;
}

void tk_process_raise_limits(void)
{
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* A signal that is ignored, as under nohup, stays so. */
static void (*stop_handler)(int number);

static void on_stop(int number)
{
    static atomic_flag is_second = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_second) && tk_count_temporaries(0) == 0)
        tk_process_stop(number);
    stop_handler(number);
}

void tk_process_catch_stops(void (*handler)(int number))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    stop_handler = handler;
    for (size_t i = 0; i < TK_COUNT(numbers); i++) {
        struct sigaction old, action = {.sa_handler = on_stop, .sa_flags = SA_RESTART};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

void tk_process_stop(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

long tk_process_id(void)
{
    return getpid();
}

void *tk_library_open(const char *name)
{
    return dlopen(name, RTLD_NOW);
}

tk_function *tk_library_function(void *library, const char *name)
{
    union {
        void *object;
        tk_function *function;
    } symbol = {dlsym(library, name)};
    return symbol.function;
}

double tk_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

tk_features tk_system_arm_features(void)
{
#if defined(__aarch64__) && defined(__linux__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TK_FEATURE_DOT_PRODUCT : 0U) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? TK_FEATURE_I8MM : 0U);
#elif defined(__aarch64__) && defined(__APPLE__)
    int has_i8mm = 0;
    sysctlbyname("hw.optional.arm.FEAT_I8MM", &has_i8mm, &(size_t){sizeof has_i8mm}, NULL, 0);
    return TK_FEATURE_DOT_PRODUCT | (has_i8mm ? TK_FEATURE_I8MM : 0U);
#else
    return 0;
#endif
}
