/* Opening, creating and locking files. */
#include "core/system/windows/native.h"

/* Without FILE_FLAG_OVERLAPPED, the system lets one thread at a time use a file. */
int tk_handle_open(const char *path, tk_handle *file)
{
    HANDLE self = GetCurrentProcess(), copy = INVALID_HANDLE_VALUE;
    if (strcmp(path, "-") != 0)
        return tk_open_path(path,
                            (open_mode){GENERIC_READ, OPEN_EXISTING,
                                        FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS},
                            file);
    int error = error_of(
        DuplicateHandle(self, native(TK_STDIN), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS));
    *file = error ? TK_NO_HANDLE : (tk_handle)copy;
    return error;
}

int tk_handle_create(const char *path, tk_handle *file)
{
    return tk_open_path(
        path, (open_mode){GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW, FILE_FLAG_OVERLAPPED},
        file);
}

static int set_delete_on_close(tk_handle file, bool deletes)
{
    FILE_DISPOSITION_INFO info = {deletes};
    return error_of(
        SetFileInformationByHandle(native(file), FileDispositionInfo, &info, sizeof info));
}

/* Windows has no nameless files. A file that is marked for deletion comes close: nobody can open
 * it, and it is gone when its last handle closes. */
int tk_handle_create_nameless(const char *folder, tk_handle *file)
{
    tk_arena arena = {0};
    const char *path = tk_temporary_name(&arena, folder, NULL);
    *file = TK_NO_HANDLE;
    int error = path ? tk_handle_create(path, file) : ENOMEM;
    if (!error && (error = set_delete_on_close(*file, true))) {
        tk_handle_close(*file);
        tk_path_remove(path);
        *file = TK_NO_HANDLE;
    }
    tk_arena_free(&arena);
    return error;
}

int tk_handle_create_scratch(tk_handle *file)
{
    return tk_handle_create_nameless(tk_temporary_folder(), file);
}

int tk_handle_link(tk_handle file, const char *path)
{
    union {
        FILE_RENAME_INFO info;
        char bytes[sizeof(FILE_RENAME_INFO) + sizeof(wide_path)];
    } request = {.bytes = {0}};
    wchar_t *name = (wchar_t *)(request.bytes + offsetof(FILE_RENAME_INFO, FileName));
    int error = tk_widen_path(path, name);
    if (error || (error = set_delete_on_close(file, false)))
        return error;
    request.info.FileNameLength = (DWORD)(wcslen(name) * sizeof *name);
    error = error_of(
        SetFileInformationByHandle(native(file), FileRenameInfo, &request, sizeof request));
    if (error)
        set_delete_on_close(file, true);
    return error;
}

void tk_handle_close(tk_handle file)
{
    if (file != TK_NO_HANDLE)
        CloseHandle(native(file));
}

/* On Windows a new file gets its permissions from its folder. */
void tk_handle_inherit(tk_handle file, const tk_status *older)
{
    (void)file, (void)older;
}

void tk_path_inherit(const char *path, const tk_status *older)
{
    (void)path, (void)older;
}

/* The lock is the share mode: its holder denies others the right to write. While the previous
 * holder's file is being deleted, opening it gives EACCES, so that is retried briefly. */
int tk_lock_file_take(const char *path, bool waits, tk_handle *file)
{
    const open_mode how = {GENERIC_READ | GENERIC_WRITE | DELETE, OPEN_ALWAYS,
                           FILE_FLAG_OVERLAPPED | FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_WRITE};
    for (int denials = 0;; Sleep(20)) {
        int error = tk_open_path(path, how, file);
        if ((error != EBUSY || !waits) && (error != EACCES || ++denials > 10))
            return error;
    }
}

void tk_unlock_file(const char *path, tk_handle file)
{
    (void)path;
    if (file != TK_NO_HANDLE)
        set_delete_on_close(file, true);
    tk_handle_close(file);
}
