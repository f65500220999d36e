/* What the files of this folder share: the translation of errors, handles and paths for Win32.
 * They need Windows 10 or later. */
#ifndef TK_CORE_SYSTEM_WINDOWS_NATIVE_H
#define TK_CORE_SYSTEM_WINDOWS_NATIVE_H

#include "core/system/system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <errno.h>

/* GetLastError() as an errno value. */
int tk_last_error(void);

static inline int error_of(BOOL succeeded)
{
    return succeeded ? 0 : tk_last_error();
}

/* The standard streams can keep POSIX's numbers, since no Win32 handle is under 4. */
static inline HANDLE native(tk_handle file)
{
    static const DWORD streams[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
    return file >= TK_STDIN && file <= TK_STDERR ? GetStdHandle(streams[file]) : (HANDLE)file;
}

enum { LONGEST_PATH = 4096 };
typedef wchar_t wide_path[LONGEST_PATH];

/* Makes a UTF-8 path absolute and prefixes it with \\?\, which lifts the limit of 260 characters.
 * A device's path keeps its own prefix. */
int tk_widen_path(const char *path, wide_path wide);

/* Arguments of CreateFileW. `unshared` lists the FILE_SHARE_ rights that others are denied. */
typedef struct open_mode {
    DWORD access, disposition, flags, unshared;
} open_mode;

/* By default others may still write, rename and delete the file, as on POSIX. */
int tk_open_path(const char *path, open_mode how, tk_handle *file);

#endif
