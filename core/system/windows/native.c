/* The translation of errors and paths between Win32 and the rest of ternkit. */
#include "core/system/windows/native.h"

#include "core/bytes.h"

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

int tk_last_error(void)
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

int tk_widen_path(const char *path, wide_path wide)
{
    wide_path given, whole;
    if (!*path)
        return ENOENT;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, LONGEST_PATH))
        return tk_last_error();
    DWORD length = GetFullPathNameW(given, LONGEST_PATH, whole, NULL);
    if (length == 0 || length > LONGEST_PATH - 16)
        return length ? ENAMETOOLONG : tk_last_error();
    bool is_share = whole[0] == '\\' && whole[2] != '?' && whole[2] != '.';
    wcscpy(wide, is_share ? L"\\\\?\\UNC" : whole[0] == '\\' ? L"" : L"\\\\?\\");
    wcscat(wide, whole + is_share);
    return 0;
}

int tk_open_path(const char *path, open_mode how, tk_handle *file)
{
    wide_path wide;
    int error = tk_widen_path(path, wide);
    *file = error ? TK_NO_HANDLE
                  : (tk_handle)CreateFileW(wide, how.access, SHARE_ALL & ~how.unshared, NULL,
                                           how.disposition, how.flags, NULL);
    return error ? error : error_of(*file != TK_NO_HANDLE);
}
