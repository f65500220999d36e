/* What every public header needs.
 *
 * A header that brackets its declarations with TK_BEGIN_API and TK_END_API is public: it is
 * installed, it compiles as C++, and the shared library exports what it declares. Any other
 * header is internal.
 *
 * Throughout the library, a function that can fail takes a tk_report last, and returns false or
 * NULL after it has added the reason. Nothing prints, exits or aborts. A function that frees
 * accepts NULL. */
#ifndef TK_CORE_API_H
#define TK_CORE_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TK_VERSION "0.1.0"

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

#define TK_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#endif
