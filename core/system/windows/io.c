/* Reading, writing, sizing and mapping open files. */
#include "core/system/windows/native.h"

#include "core/bytes.h"

enum { LONGEST_TRANSFER = 1 << 26 }; /* network drives refuse much more */

/* Does one overlapped read or write, waits for it, and adds its size to `*done`. The end of a
 * file or a pipe gives EPIPE. */
static int transfer(tk_handle file, bool writes, uint64_t offset, void *bytes, size_t size,
                    size_t *done)
{
    OVERLAPPED at = {.Offset = (DWORD)offset,
                     .OffsetHigh = (DWORD)(offset >> 32),
                     .hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    DWORD wanted = (DWORD)tk_min(size, LONGEST_TRANSFER), count = 0;
    if (!at.hEvent)
        return tk_last_error();
    BOOL ok = writes ? WriteFile(native(file), bytes, wanted, &count, &at)
                     : ReadFile(native(file), bytes, wanted, &count, &at);
    if (!ok && GetLastError() == ERROR_IO_PENDING)
        ok = GetOverlappedResult(native(file), &at, &count, TRUE);
    int error = error_of(ok);
    CloseHandle(at.hEvent);
    *done += count;
    return error || count > 0 || GetFileType(native(file)) == FILE_TYPE_PIPE ? error : EPIPE;
}

/* An empty write to a pipe arrives as an empty read, which is not the end of the pipe. */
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

int tk_handle_share(tk_handle from, uint64_t start, tk_handle to, uint64_t offset, size_t size)
{
    (void)from, (void)start, (void)to, (void)offset, (void)size;
    return ENOSYS;
}

/* FAT32 reports a file over 4 GiB as a full disk, so that case is recognized first. */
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

/* Unlocking pages that are not locked takes them out of the working set. */
void tk_release_pages(void *start, size_t size)
{
    VirtualUnlock(start, size);
}
