/* What kind of file a path or a handle is, with its size, identity and times. */
#include "core/system/windows/native.h"

/* Unix time, from Windows' tenths of microseconds since 1601. */
static int64_t nanoseconds(LARGE_INTEGER time)
{
    return (int64_t)(((uint64_t)time.QuadPart - UINT64_C(116444736000000000)) * 100);
}

/* Not every reparse point is a link: cloud drives use them for ordinary files. */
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
        return tk_last_error();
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
    int error = tk_open_path(
        path, (open_mode){FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags},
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
