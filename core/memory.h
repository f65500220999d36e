/* Allocation that reports its own failure: single blocks, growing buffers and arenas. */
#ifndef TK_CORE_MEMORY_H
#define TK_CORE_MEMORY_H

#include "core/report/report.h"

#include <stdarg.h>

/* Zeroed room for `count` items, which may be none. Free it with free(). */
void *tk_alloc(size_t count, size_t size, tk_report *report);

/* Bytes that grow at the end. All zeros is an empty buffer. */
typedef struct tk_buffer {
    void *data;
    size_t size;
    size_t capacity;
} tk_buffer;

/* Adds `size` uninitialized bytes and returns them. Earlier pointers into the buffer become
 * invalid. */
void *tk_buffer_extend(tk_buffer *buffer, size_t size, tk_report *report);
bool tk_buffer_append(tk_buffer *buffer, const void *bytes, size_t size, tk_report *report);

/* Appends text. A NUL lies after it, but is not counted. */
bool tk_buffer_format(tk_buffer *buffer, tk_report *report, const char *format, ...) TK_PRINTF(3);
bool tk_buffer_vformat(tk_buffer *buffer, tk_report *report, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* Drops the buffer's content, and returns `size` uninitialized bytes that start on a cache line. */
void *tk_buffer_scratch(tk_buffer *buffer, size_t size, tk_report *report);
void tk_buffer_free(tk_buffer *buffer);

/* Blocks that are freed together. All zeros is an empty arena. */
typedef struct tk_arena {
    tk_buffer blocks;
} tk_arena;

/* Takes over a block from malloc, and returns it. On failure it frees the block. */
void *tk_arena_adopt(tk_arena *arena, void *block, tk_report *report);
void *tk_arena_alloc(tk_arena *arena, size_t count, size_t size, tk_report *report);

/* A copy of `size` bytes, followed by a NUL. */
char *tk_arena_copy(tk_arena *arena, const void *bytes, size_t size, tk_report *report);
char *tk_arena_format(tk_arena *arena, tk_report *report, const char *format, ...) TK_PRINTF(3);
char *tk_arena_vformat(tk_arena *arena, tk_report *report, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
void tk_arena_free(tk_arena *arena);

#endif
