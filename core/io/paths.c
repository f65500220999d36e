/* Paths and folders, as far as all systems agree on them. */
#include "core/system/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool tk_path_exists(const char *path)
{
    return tk_path_status(path, &(tk_status){0}) == 0;
}

bool tk_path_is_folder(const char *path)
{
    tk_status status;
    return tk_path_status(path, &status) == 0 && status.kind == TK_NODE_FOLDER;
}

static bool is_slash(char c)
{
    return c == '/' || (TK_ON_WINDOWS && c == '\\');
}

/* "C:", which may stand before a relative path too. */
static size_t drive_length(const char *path)
{
    return TK_ON_WINDOWS && path[0] && !is_slash(path[0]) && path[1] == ':' ? 2 : 0;
}

const char *tk_path_name(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path + drive_length(path) && !is_slash(name[-1]))
        name--;
    return name;
}

/* Copies `length` bytes without their trailing slashes. A root keeps its slash. */
static const char *trim(tk_arena *arena, const char *path, size_t length, tk_report *report)
{
    while (length > drive_length(path) + 1 && is_slash(path[length - 1]))
        length--;
    return tk_arena_copy(arena, path, length, report);
}

const char *tk_path_trim(tk_arena *arena, const char *path, tk_report *report)
{
    return trim(arena, path, strlen(path), report);
}

const char *tk_path_folder(tk_arena *arena, const char *path, tk_report *report)
{
    size_t length = (size_t)(tk_path_name(path) - path);
    return length == drive_length(path) ? tk_arena_format(arena, report, "%.*s.", (int)length, path)
                                        : trim(arena, path, length, report);
}

typedef struct listing {
    tk_arena *arena;
    const char *start; /* of each path */
    bool with_hidden;
    tk_buffer *paths;
    tk_report *report;
} listing;

static bool take_entry(void *context, const char *name)
{
    const listing *l = context;
    if ((name[0] == '.' && !l->with_hidden) || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    const char *path = tk_arena_format(l->arena, l->report, "%s%s", l->start, name);
    return path && tk_buffer_append(l->paths, &path, sizeof path, l->report);
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char **list_folder(tk_arena *arena, const char *folder, bool with_hidden,
                                tk_report *report)
{
    tk_buffer paths = {0};
    const char *start =
        tk_arena_format(arena, report, "%s%s", folder, *tk_path_name(folder) ? "/" : "");
    int error = start ? tk_folder_visit(folder, take_entry,
                                        &(listing){arena, start, with_hidden, &paths, report})
                      : ECANCELED;
    if (error == ECANCELED || !tk_system_ok(report, error, "list", folder) ||
        !tk_buffer_append(&paths, &(char *){NULL}, sizeof(char *), report)) {
        tk_buffer_free(&paths);
        return NULL;
    }
    qsort(paths.data, paths.size / sizeof(char *) - 1, sizeof(char *), by_bytes);
    return tk_arena_adopt(arena, paths.data, report);
}

const char **tk_folder_list(tk_arena *arena, const char *folder, tk_report *report)
{
    return list_folder(arena, folder, false, report);
}

const char **tk_folder_list_all(tk_arena *arena, const char *folder, tk_report *report)
{
    return list_folder(arena, folder, true, report);
}

bool tk_folder_make(const char *folder, tk_report *report)
{
    return tk_path_is_folder(folder) ||
           tk_system_ok(report, tk_folder_create(folder), "create", folder);
}

/* The clock tells apart machines that share a folder and happen on one process id. */
const char *tk_temporary_name(tk_arena *arena, const char *folder, tk_report *report)
{
    static atomic_uint serial;
    return tk_arena_format(arena, report, "%s/.ternkit-%ld-%u-%.0f.part", folder, tk_process_id(),
                           serial++, tk_seconds() * 1e6);
}

int tk_count_temporaries(int change)
{
    static atomic_int count;
    return atomic_fetch_add(&count, change) + change;
}
