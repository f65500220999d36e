/* What every public header needs.
 *
 * Each compiles alone, as C and as C++, and the shared library exports what it declares between
 * TK_BEGIN_API and TK_END_API.
 *
 * Throughout the library, a function that can fail takes a tk_report last, and returns false or
 * NULL after it has added the reason. The report may be NULL. Nothing prints, exits or aborts. A
 * function that frees accepts NULL. */
#ifndef TERNKIT_CORE_API_H
#define TERNKIT_CORE_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TK_VERSION "0.3.0"

#ifdef __cplusplus
#define TK_BEGIN_API                                                                               \
    _Pragma("GCC visibility push(default)") extern "C"                                             \
    {
#define TK_END_API                                                                                 \
    }                                                                                              \
    _Pragma("GCC visibility pop")
#else
#define TK_BEGIN_API _Pragma("GCC visibility push(default)")
#define TK_END_API _Pragma("GCC visibility pop")
#endif

/* To GCC on Windows, "printf" means Microsoft's, from before C99. */
#if defined(__MINGW32__) && !defined(__clang__)
#define TK_PRINTF(format_index)                                                                    \
    __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#else
#define TK_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#endif

TK_BEGIN_API

/* The version of the library that is linked. TK_VERSION is that of the headers. */
const char *tk_version(void);

TK_END_API

#endif
