/* For the suite that only Windows has. */
#ifndef TESTS_WINDOWS_H
#define TESTS_WINDOWS_H

#include "tests/support/support.h"

#include <windows.h>

/* From UTF-8. */
wchar_t *wide(const char *string);

/* `run` in two halves. `flags` are CreateProcess's. */
PROCESS_INFORMATION start_command(const char *command, DWORD flags);
DWORD finish_command(PROCESS_INFORMATION child);

#endif
