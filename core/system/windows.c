/* core/system/system.h for Windows 10 and later. Files are opened so that others may rename and
 * delete them, as on POSIX. */
#include "core/system/system.h"

#include "core/bytes.h"
#include "core/text/text.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <math.h>
#include <shellapi.h>
#include <shlwapi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LONGEST_PATH = 4096,
    LONGEST_TRANSFER = 1 << 26, /* network drives refuse much more */
    SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
};

static int last_error(void)
{
    static const struct {
        int number;
        DWORD codes[8];
    } meanings[] = {
        {ENOENT,
         {ERROR_FILE_NOT_FOUND, ERROR_PATH_NOT_FOUND, ERROR_INVALID_DRIVE, ERROR_BAD_NETPATH,
          ERROR_BAD_NET_NAME, ERROR_NOT_READY}},
        {EILSEQ, {ERROR_INVALID_NAME, ERROR_BAD_PATHNAME, ERROR_NO_UNICODE_TRANSLATION}},
        {ENAMETOOLONG, {ERROR_FILENAME_EXCED_RANGE, ERROR_INSUFFICIENT_BUFFER}},
        {ENOTDIR, {ERROR_DIRECTORY}},
        {EEXIST, {ERROR_FILE_EXISTS, ERROR_ALREADY_EXISTS}},
        {ENOTEMPTY, {ERROR_DIR_NOT_EMPTY}},
        {EACCES, {ERROR_ACCESS_DENIED, ERROR_NETWORK_ACCESS_DENIED, ERROR_PRIVILEGE_NOT_HELD}},
        {EROFS, {ERROR_WRITE_PROTECT}},
        {EBUSY, {ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION, ERROR_USER_MAPPED_FILE}},
        {ENOSPC,
         {ERROR_DISK_FULL, ERROR_HANDLE_DISK_FULL, 1295 /* a quota; mingw-w64 lacks its name */}},
        {EFBIG, {ERROR_FILE_TOO_LARGE}},
        {EMFILE, {ERROR_TOO_MANY_OPEN_FILES}},
        {ENOMEM, {ERROR_NOT_ENOUGH_MEMORY, ERROR_OUTOFMEMORY, ERROR_COMMITMENT_LIMIT}},
        {EPIPE, {ERROR_BROKEN_PIPE, ERROR_HANDLE_EOF}},
    };
    DWORD code = GetLastError();
    for (size_t i = 0; i < TK_COUNT(meanings); i++)
        for (const DWORD *c = meanings[i].codes; *c; c++)
            if (*c == code)
                return meanings[i].number;
    return EIO;
}

static int error_of(BOOL succeeded)
{
    return succeeded ? 0 : last_error();
}

/* No handle of the system is under 4. */
static HANDLE native(tk_handle file)
{
    static const DWORD streams[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
    return file >= TK_STDIN && file <= TK_STDERR ? GetStdHandle(streams[file]) : (HANDLE)file;
}

typedef wchar_t wide_path[LONGEST_PATH];

/* A whole path after \\?\, which lifts the limit of 260 characters. A device keeps its \\.\. */
static int widen(const char *path, wide_path wide)
{
    wide_path given, whole;
    if (!*path)
        return ENOENT;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, LONGEST_PATH))
        return last_error();
    DWORD length = GetFullPathNameW(given, LONGEST_PATH, whole, NULL);
    if (length == 0 || length > LONGEST_PATH - 16)
        return length ? ENAMETOOLONG : last_error();
    bool is_share = whole[0] == '\\' && whole[2] != '?' && whole[2] != '.';
    wcscpy(wide, is_share ? L"\\\\?\\UNC" : whole[0] == '\\' ? L"" : L"\\\\?\\");
    wcscat(wide, whole + is_share);
    return 0;
}

typedef char narrow_path[3 * MAX_PATH + 1];

static const char *narrow(const wchar_t *wide, narrow_path path)
{
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof(narrow_path), NULL, NULL) ? path
                                                                                            : "";
}

typedef struct opening {
    DWORD access, disposition, flags, unshared;
} opening;

static int open_path(const char *path, opening how, tk_handle *file)
{
    wide_path wide;
    int error = widen(path, wide);
    *file = error ? TK_NO_HANDLE
                  : (tk_handle)CreateFileW(wide, how.access, SHARE_ALL & ~how.unshared, NULL,
                                           how.disposition, how.flags, NULL);
    return error ? error : error_of(*file != TK_NO_HANDLE);
}

/* From tenths of microseconds since 1601. */
static int64_t nanoseconds(LARGE_INTEGER time)
{
    return (int64_t)(((uint64_t)time.QuadPart - UINT64_C(116444736000000000)) * 100);
}

/* Files of cloud drives are reparse points too, but stand for no other name. */
static bool is_link(HANDLE file)
{
    FILE_ATTRIBUTE_TAG_INFO info;
    return GetFileInformationByHandleEx(file, FileAttributeTagInfo, &info, sizeof info) &&
           info.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT &&
           IsReparseTagNameSurrogate(info.ReparseTag);
}

int tk_handle_status(tk_handle file, tk_status *status)
{
    BY_HANDLE_FILE_INFORMATION info;
    FILE_BASIC_INFO times;
    *status = (tk_status){TK_NODE_OTHER};
    if (GetFileType(native(file)) != FILE_TYPE_DISK)
        return 0;
    if (!GetFileInformationByHandle(native(file), &info) ||
        !GetFileInformationByHandleEx(native(file), FileBasicInfo, &times, sizeof times))
        return last_error();
    status->kind = info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? TK_NODE_FOLDER : TK_NODE_FILE;
    status->size = (uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow;
    status->device = info.dwVolumeSerialNumber;
    status->number = (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow;
    status->written = nanoseconds(times.LastWriteTime);
    status->changed = nanoseconds(times.ChangeTime);
    status->links = info.nNumberOfLinks;
    return 0;
}

static int describe(const char *path, DWORD flags, tk_status *status)
{
    tk_handle file;
    *status = (tk_status){TK_NODE_OTHER};
    int error = open_path(
        path, (opening){FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags},
        &file);
    if (!error && !(error = tk_handle_status(file, status)) && flags && is_link(native(file)))
        status->kind = TK_NODE_LINK;
    tk_handle_close(file);
    return error;
}

int tk_path_status(const char *path, tk_status *status)
{
    return describe(path, 0, status);
}

int tk_link_status(const char *path, tk_status *status)
{
    return describe(path, FILE_FLAG_OPEN_REPARSE_POINT, status);
}

int tk_path_link(const char *from, const char *to)
{
    wide_path old_name, new_name;
    int error = widen(from, old_name);
    error = error ? error : widen(to, new_name);
    return error ? error : error_of(CreateHardLinkW(new_name, old_name, NULL));
}

/* An empty folder may be replaced, but not by a move. A file that another program has open is
 * refused with the same code as one that is read-only. */
int tk_path_rename(const char *from, const char *to)
{
    wide_path old_name, new_name;
    int error = widen(from, old_name);
    if (error || (error = widen(to, new_name)))
        return error;
    if (tk_path_is_folder(from))
        RemoveDirectoryW(new_name);
    error = error_of(MoveFileExW(old_name, new_name, MOVEFILE_REPLACE_EXISTING));
    return error == EACCES && !(GetFileAttributesW(new_name) & FILE_ATTRIBUTE_READONLY) ? EBUSY
                                                                                        : error;
}

void tk_path_remove(const char *path)
{
    wide_path wide;
    if (widen(path, wide) == 0 && !DeleteFileW(wide))
        RemoveDirectoryW(wide);
}

/* Adds the paths that `start`, which has no wildcards, and `rest` stand for. */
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
    int error = widen(folder, wide);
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
    int error = widen(folder, wide);
    return error ? error : error_of(CreateDirectoryW(wide, NULL));
}

int tk_folder_room(const char *folder, uint64_t *free_bytes)
{
    wide_path wide;
    ULARGE_INTEGER room;
    tk_handle file;
    bool is_known = widen(folder, wide) == 0 &&
                    GetDiskFreeSpaceExW(wcscat(wide, wide[wcslen(wide) - 1] == '\\' ? L"" : L"\\"),
                                        &room, NULL, NULL);
    *free_bytes = is_known ? room.QuadPart : UINT64_MAX;
    int error = open_path(
        folder, (opening){FILE_ADD_FILE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS}, &file);
    tk_handle_close(file);
    return error == EBUSY ? 0 : error;
}

void tk_folder_sync(const char *folder)
{
    tk_handle file;
    if (open_path(folder, (opening){GENERIC_WRITE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS},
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

/* Without FILE_FLAG_OVERLAPPED, the system lets one thread at a time use a file. */
int tk_handle_open(const char *path, tk_handle *file)
{
    HANDLE self = GetCurrentProcess(), copy = INVALID_HANDLE_VALUE;
    if (strcmp(path, "-") != 0)
        return open_path(path,
                         (opening){GENERIC_READ, OPEN_EXISTING,
                                   FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS},
                         file);
    int error = error_of(
        DuplicateHandle(self, native(TK_STDIN), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS));
    *file = error ? TK_NO_HANDLE : (tk_handle)copy;
    return error;
}

int tk_handle_create(const char *path, tk_handle *file)
{
    return open_path(
        path, (opening){GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW, FILE_FLAG_OVERLAPPED},
        file);
}

/* The system deletes a doomed file when its last handle closes. */
static int doom(tk_handle file, bool is_doomed)
{
    FILE_DISPOSITION_INFO info = {is_doomed};
    return error_of(
        SetFileInformationByHandle(native(file), FileDispositionInfo, &info, sizeof info));
}

/* It does have a name, but a doomed file cannot be opened by it. */
int tk_handle_create_nameless(const char *folder, tk_handle *file)
{
    tk_arena arena = {0};
    const char *path = tk_temporary_name(&arena, folder, NULL);
    *file = TK_NO_HANDLE;
    int error = path ? tk_handle_create(path, file) : ENOMEM;
    if (!error && (error = doom(*file, true))) {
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
    int error = widen(path, name);
    if (error || (error = doom(file, false)))
        return error;
    request.info.FileNameLength = (DWORD)(wcslen(name) * sizeof *name);
    error = error_of(
        SetFileInformationByHandle(native(file), FileRenameInfo, &request, sizeof request));
    if (error)
        doom(file, true);
    return error;
}

void tk_handle_close(tk_handle file)
{
    if (file != TK_NO_HANDLE)
        CloseHandle(native(file));
}

/* One read or write, waited for. The end of a file or a pipe is EPIPE. */
static int transfer(tk_handle file, bool writes, uint64_t offset, void *bytes, size_t size,
                    size_t *done)
{
    OVERLAPPED at = {.Offset = (DWORD)offset,
                     .OffsetHigh = (DWORD)(offset >> 32),
                     .hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    DWORD wanted = (DWORD)tk_min(size, LONGEST_TRANSFER), count = 0;
    if (!at.hEvent)
        return last_error();
    BOOL ok = writes ? WriteFile(native(file), bytes, wanted, &count, &at)
                     : ReadFile(native(file), bytes, wanted, &count, &at);
    if (!ok && GetLastError() == ERROR_IO_PENDING)
        ok = GetOverlappedResult(native(file), &at, &count, TRUE);
    int error = error_of(ok);
    CloseHandle(at.hEvent);
    *done += count;
    return error || count > 0 || GetFileType(native(file)) == FILE_TYPE_PIPE ? error : EPIPE;
}

/* A pipe passes on an empty write, which is not its end. */
int tk_handle_read(tk_handle file, void *bytes, size_t size, size_t *got)
{
    int error = 0;
    for (*got = 0; !error && *got == 0;)
        error = transfer(file, false, 0, bytes, size, got);
    return error == EPIPE ? 0 : error;
}

int tk_handle_read_at(tk_handle file, uint64_t offset, void *bytes, size_t size, size_t *got)
{
    int error = 0;
    for (*got = 0; !error && *got < size;)
        error = transfer(file, false, offset + *got, (char *)bytes + *got, size - *got, got);
    return error == EPIPE ? 0 : error;
}

int tk_handle_write_at(tk_handle file, uint64_t offset, const void *bytes, size_t size)
{
    int error = 0;
    for (size_t done = 0; !error && done < size;)
        error = transfer(file, true, offset + done, (char *)bytes + done, size - done, &done);
    return error;
}

/* FAT32 would call itself full. */
int tk_handle_reserve(tk_handle file, uint64_t size)
{
    wchar_t kind[MAX_PATH + 1];
    if (size > UINT32_MAX &&
        GetVolumeInformationByHandleW(native(file), NULL, 0, NULL, NULL, NULL, kind,
                                      MAX_PATH + 1) &&
        wcsncmp(kind, L"FAT", 3) == 0)
        return EFBIG;
    FILE_ALLOCATION_INFO info = {.AllocationSize.QuadPart = (LONGLONG)size};
    int error =
        error_of(SetFileInformationByHandle(native(file), FileAllocationInfo, &info, sizeof info));
    return error == ENOSPC ? error : 0;
}

int tk_handle_resize(tk_handle file, uint64_t size)
{
    FILE_END_OF_FILE_INFO info = {.EndOfFile.QuadPart = (LONGLONG)size};
    return error_of(
        SetFileInformationByHandle(native(file), FileEndOfFileInfo, &info, sizeof info));
}

int tk_handle_sync(tk_handle file)
{
    return error_of(FlushFileBuffers(native(file)));
}

/* Here a new file has the permissions that its folder gives. */
void tk_handle_inherit(tk_handle file, const tk_status *older)
{
    (void)file, (void)older;
}

void tk_path_inherit(const char *path, const tk_status *older)
{
    (void)path, (void)older;
}

/* The holder lets nobody else write. For a moment after it has let go, access is denied. */
int tk_lock_file_take(const char *path, bool waits, tk_handle *file)
{
    const opening how = {GENERIC_READ | GENERIC_WRITE | DELETE, OPEN_ALWAYS,
                         FILE_FLAG_OVERLAPPED | FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_WRITE};
    for (int denials = 0;; Sleep(20)) {
        int error = open_path(path, how, file);
        if ((error != EBUSY || !waits) && (error != EACCES || ++denials > 10))
            return error;
    }
}

void tk_lock_file_release(const char *path, tk_handle file)
{
    (void)path;
    if (file != TK_NO_HANDLE)
        doom(file, true);
    tk_handle_close(file);
}

int tk_handle_map(tk_handle file, size_t size, void **mapping)
{
    HANDLE section = CreateFileMappingW(native(file), NULL, PAGE_READONLY, 0, 0, NULL);
    *mapping = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, size) : NULL;
    int error = error_of(*mapping != NULL);
    if (section)
        CloseHandle(section);
    return error;
}

void tk_unmap(void *mapping, size_t size)
{
    (void)size;
    UnmapViewOfFile(mapping);
}

/* A console that would print escape sequences as they are counts as none. */
bool tk_is_terminal(tk_handle file)
{
    DWORD mode;
    return GetConsoleMode(native(file), &mode) &&
           ((file != TK_STDOUT && file != TK_STDERR) || mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

size_t tk_terminal_width(tk_handle file)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(native(file), &screen)
               ? (size_t)(screen.srWindow.Right - screen.srWindow.Left + 1)
               : 0;
}

/* The console outlives the process. */
static UINT older_code_page;

static void restore_console(void)
{
    fflush(NULL);
    SetConsoleOutputCP(older_code_page);
}

static void prepare_streams(void)
{
    DWORD mode;
    for (int stream = TK_STDIN; stream <= TK_STDERR; stream++) {
        _setmode(stream, _O_BINARY);
        if (stream != TK_STDIN && GetConsoleMode(native(stream), &mode))
            SetConsoleMode(native(stream),
                           mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
    older_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8))
        atexit(restore_console);
}

char **tk_process_start(int *count, char **arguments, tk_arena *arena)
{
    prepare_streams();
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), count);
    arguments = wide ? tk_arena_alloc(arena, (size_t)*count + 1, sizeof *arguments, NULL) : NULL;
    for (int i = 0; arguments && i < *count; i++) {
        size_t room = 3 * wcslen(wide[i]) + 1;
        if (!(arguments[i] = tk_arena_alloc(arena, room, 1, NULL)) ||
            !WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, arguments[i], (int)room, NULL, NULL))
            arguments = NULL;
    }
    LocalFree(wide);
    return arguments;
}

void tk_process_raise_limits(void)
{
}

static void (*stop_handler)(int number);

/* It has a thread of its own. Where the console is closing, the process ends when this returns, or
 * after a few seconds, so it waits for the clean-up. */
static BOOL WINAPI on_stop(DWORD event)
{
    static atomic_flag is_second = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_second) && tk_count_temporaries(0) == 0)
        return FALSE;
    stop_handler(SIGINT);
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return TRUE;
}

void tk_process_catch_stops(void (*handler)(int number))
{
    if (!stop_handler) {
        stop_handler = handler;
        SetConsoleCtrlHandler(on_stop, TRUE);
    }
}

void tk_process_stop(int number)
{
    (void)number;
    exit((int)CONTROL_C_EXIT);
}

long tk_process_id(void)
{
    return (long)GetCurrentProcessId();
}

/* Not from the current folder, where a download might lie under that name. */
void *tk_library_open(const char *name)
{
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

tk_function *tk_library_function(void *library, const char *name)
{
    return (tk_function *)GetProcAddress(library, name);
}

double tk_seconds(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (double)now.QuadPart / (double)rate.QuadPart;
}

tk_features tk_system_arm_features(void)
{
    return 0;
}

/* mingw-w64's rounds more than once. Here the product is exact, and an inexact sum is made odd,
 * so that rounding it again gives what rounding it once would. */
float fmaf(float x, float y, float z)
{
    double product = (double)x * y, sum = product + z, part = sum - product;
    double error = (product - (sum - part)) + (z - part);
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    if (error != 0 && isfinite(sum) && bits % 2 == 0)
        sum = nextafter(sum, copysign(HUGE_VAL, error));
    return (float)sum;
}
