/* Linking, renaming and removing files, and listing and creating folders. */
#include "core/system/posix/native.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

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
        tk_handle_sync(descriptor);
        close(descriptor);
    }
}

const char *tk_temporary_folder(void)
{
    const char *folder = getenv(TK_TEMPORARY_SETTING);
    return folder && *folder ? folder : "/tmp";
}
