/* Linking, renaming and removing files, and listing and creating folders. */
#include "core/system/windows/native.h"

#include "core/text/text.h"

#include <shlwapi.h>

typedef char narrow_path[3 * MAX_PATH + 1];

static const char *narrow(const wchar_t *wide, narrow_path path)
{
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof(narrow_path), NULL, NULL) ? path
                                                                                            : "";
}

int tk_path_link(const char *from, const char *to)
{
    wide_path old_name, new_name;
    int error = tk_widen_path(from, old_name);
    error = error ? error : tk_widen_path(to, new_name);
    return error ? error : error_of(CreateHardLinkW(new_name, old_name, NULL));
}

/* Windows gives one error for a target that is in use and for one that is read-only, so the
 * attributes tell them apart. A target that is absent has all of them. */
static int move(const wchar_t *old_name, const wchar_t *new_name)
{
    int error = error_of(MoveFileExW(old_name, new_name, MOVEFILE_REPLACE_EXISTING));
    DWORD attributes = error == EACCES ? GetFileAttributesW(new_name) : 0;
    bool is_read_only =
        attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_READONLY;
    return error == EACCES && !is_read_only ? EBUSY : error;
}

/* POSIX's rename replaces an empty folder and MoveFileExW does not, so that is removed first. A
 * virus scanner or an indexer holds a new file for a moment, so a busy one is tried again, for
 * two and a half seconds in all. */
int tk_path_rename(const char *from, const char *to)
{
    wide_path old_name, new_name;
    int error = tk_widen_path(from, old_name);
    if (error || (error = tk_widen_path(to, new_name)))
        return error;
    if (tk_path_is_folder(from))
        RemoveDirectoryW(new_name);
    enum { FIRST_PAUSE = 10, LONGEST_PAUSE = 1280 }; /* in milliseconds */
    for (DWORD pause = FIRST_PAUSE;
         (error = move(old_name, new_name)) == EBUSY && pause <= LONGEST_PAUSE; pause *= 2)
        Sleep(pause);
    return error;
}

void tk_path_remove(const char *path)
{
    wide_path wide;
    if (tk_widen_path(path, wide) == 0 && !DeleteFileW(wide))
        RemoveDirectoryW(wide);
}

/* Appends the existing paths that match `start` followed by `rest`. Only `rest` has wildcards;
 * each call expands its first component that has any. */
static bool expand(tk_arena *arena, const char *start, const char *rest, tk_buffer *paths,
                   tk_report *report)
{
    size_t first = strcspn(rest, "*?"), end = first + strcspn(rest + first, "/\\");
    const char *path = tk_arena_format(arena, report, "%s%.*s", start, (int)end, rest);
    if (!path || !rest[first])
        return path &&
               (!tk_path_exists(path) || tk_buffer_append(paths, &path, sizeof path, report));
    const char *pattern = tk_path_name(path), *folder = tk_path_folder(arena, path, report);
    const char **entries = folder ? tk_folder_list(arena, folder, NULL) : NULL;
    wchar_t wide_pattern[MAX_PATH], wide_name[MAX_PATH];
    for (; entries && *entries; entries++) {
        const char *name = tk_path_name(*entries);
        if (!MultiByteToWideChar(CP_UTF8, 0, pattern, -1, wide_pattern, MAX_PATH) ||
            !MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, MAX_PATH) ||
            PathMatchSpecExW(wide_name, wide_pattern, PMSF_NORMAL) != S_OK)
            continue;
        const char *match =
            tk_arena_format(arena, report, "%.*s%s", (int)(pattern - path), path, name);
        if (!match || !expand(arena, match, rest + end, paths, report))
            return false;
    }
    return folder != NULL;
}

const char **tk_path_expand(tk_arena *arena, const char *word, tk_report *report)
{
    tk_buffer paths = {0};
    if ((tk_starts_with(word, "\\\\?\\") || !strpbrk(word, "*?") ||
         expand(arena, "", word, &paths, report)) &&
        (paths.size > 0 || tk_buffer_append(&paths, &word, sizeof word, report)) &&
        tk_buffer_append(&paths, &(char *){NULL}, sizeof word, report))
        return tk_arena_adopt(arena, paths.data, report);
    tk_buffer_free(&paths);
    return NULL;
}

int tk_folder_visit(const char *folder, bool (*visit)(void *context, const char *name),
                    void *context)
{
    wide_path wide;
    int error = tk_widen_path(folder, wide);
    if (error)
        return error;
    WIN32_FIND_DATAW entry;
    HANDLE search =
        FindFirstFileW(wcscat(wide, wide[wcslen(wide) - 1] == '\\' ? L"*" : L"\\*"), &entry);
    if (search == INVALID_HANDLE_VALUE)
        return error_of(GetLastError() == ERROR_FILE_NOT_FOUND); /* a root can be empty */
    do
        error = visit(context, narrow(entry.cFileName, (narrow_path){0})) ? 0 : ECANCELED;
    while (!error && FindNextFileW(search, &entry));
    error = error ? error : error_of(GetLastError() == ERROR_NO_MORE_FILES);
    FindClose(search);
    return error;
}

int tk_folder_create(const char *folder)
{
    wide_path wide;
    int error = tk_widen_path(folder, wide);
    return error ? error : error_of(CreateDirectoryW(wide, NULL));
}

int tk_folder_room(const char *folder, uint64_t *free_bytes)
{
    wide_path wide;
    ULARGE_INTEGER room;
    tk_handle file;
    bool is_known = tk_widen_path(folder, wide) == 0 &&
                    GetDiskFreeSpaceExW(wcscat(wide, wide[wcslen(wide) - 1] == '\\' ? L"" : L"\\"),
                                        &room, NULL, NULL);
    *free_bytes = is_known ? room.QuadPart : UINT64_MAX;
    int error = tk_open_path(
        folder, (open_mode){FILE_ADD_FILE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS}, &file);
    tk_handle_close(file);
    return error == EBUSY ? 0 : error;
}

void tk_folder_sync(const char *folder)
{
    tk_handle file;
    if (tk_open_path(folder, (open_mode){GENERIC_WRITE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS},
                     &file) == 0)
        tk_handle_sync(file);
    tk_handle_close(file);
}

static narrow_path temporary_folder;

static void find_temporary_folder(void)
{
    wchar_t wide[MAX_PATH + 1];
    if (GetTempPathW(MAX_PATH + 1, wide))
        narrow(wide, temporary_folder);
}

const char *tk_temporary_folder(void)
{
    static atomic_bool once;
    tk_run_once(&once, find_temporary_folder);
    return temporary_folder;
}
