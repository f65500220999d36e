#include "core/system.h"

#include "core/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool tk_path_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool tk_path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *tk_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *tk_path_folder(tk_arena *arena, const char *path, tk_report *report)
{
    size_t length = (size_t)(tk_path_name(path) - path);
    return length == 0 ? "." : tk_arena_copy(arena, path, length - (length > 1), report);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

const char **tk_folder_list(tk_arena *arena, const char *folder, tk_report *report)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0) {
        tk_system_error(report, errno, "list", folder);
        return NULL;
    }
    const char *slash = tk_ends_with(folder, "/") ? "" : "/";
    const char **paths = tk_arena_alloc(arena, (size_t)count + 1, sizeof *paths, report);
    for (int i = 0; i < count; i++) {
        if (paths)
            paths[i] = tk_arena_format(arena, report, "%s%s%s", folder, slash, entries[i]->d_name);
        if (paths && !paths[i])
            paths = NULL;
        free(entries[i]);
    }
    free(entries);
    return paths;
}

bool tk_folder_make(const char *folder, tk_report *report)
{
    if (tk_path_is_folder(folder) || mkdir(folder, 0777) == 0)
        return true;
    tk_system_error(report, errno, "create", folder);
    return false;
}

void tk_path_remove(const char *path)
{
    (void)remove(path);
}

int tk_write_at(int descriptor, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put =
            pwrite(descriptor, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (put == 0 || (put < 0 && errno != EINTR))
            return put == 0 ? ENOSPC : errno;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

double tk_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void tk_run_once(tk_once *once, void (*set_up)(void))
{
    pthread_once(once, set_up);
}
