#include "core/memory.h"

#include "core/bytes.h"

#include <stdio.h>
#include <stdlib.h>

enum { CACHE_LINE = 64 };

void *tk_alloc(size_t count, size_t size, tk_report *report)
{
    void *block = calloc(tk_max(count, 1), tk_max(size, 1));
    if (!block)
        tk_out_of_memory(report);
    return block;
}

void *tk_buffer_extend(tk_buffer *buffer, size_t size, tk_report *report)
{
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        size_t capacity = tk_max(buffer->size + tk_max(size, buffer->size), 16);
        void *data = size <= PTRDIFF_MAX / 2 ? realloc(buffer->data, capacity) : NULL;
        if (!data) {
            tk_out_of_memory(report);
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return (char *)buffer->data + buffer->size - size;
}

bool tk_buffer_append(tk_buffer *buffer, const void *bytes, size_t size, tk_report *report)
{
    void *room = tk_buffer_extend(buffer, size, report);
    if (room && size > 0)
        memcpy(room, bytes, size);
    return room != NULL;
}

static size_t formatted_size(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0)));
static size_t formatted_size(const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    return length > 0 ? (size_t)length : 0;
}

bool tk_buffer_vformat(tk_buffer *buffer, tk_report *report, const char *format, va_list arguments)
{
    size_t size = formatted_size(format, arguments) + 1;
    char *room = tk_buffer_extend(buffer, size, report);
    if (!room)
        return false;
    vsnprintf(room, size, format, arguments);
    buffer->size--;
    return true;
}

bool tk_buffer_format(tk_buffer *buffer, tk_report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool ok = tk_buffer_vformat(buffer, report, format, arguments);
    va_end(arguments);
    return ok;
}

void *tk_buffer_scratch(tk_buffer *buffer, size_t size, tk_report *report)
{
    buffer->size = 0;
    char *room = tk_buffer_extend(buffer, size + CACHE_LINE, report);
    return room ? room + (CACHE_LINE - (uintptr_t)room % CACHE_LINE) % CACHE_LINE : NULL;
}

void tk_buffer_free(tk_buffer *buffer)
{
    free(buffer->data);
    *buffer = (tk_buffer){0};
}

void *tk_arena_adopt(tk_arena *arena, void *block, tk_report *report)
{
    void **slot = block ? tk_buffer_extend(&arena->blocks, sizeof block, report) : NULL;
    if (!slot) {
        free(block);
        return NULL;
    }
    *slot = block;
    return block;
}

void *tk_arena_alloc(tk_arena *arena, size_t count, size_t size, tk_report *report)
{
    return tk_arena_adopt(arena, tk_alloc(count, size, report), report);
}

char *tk_arena_copy(tk_arena *arena, const void *bytes, size_t size, tk_report *report)
{
    char *copy = tk_arena_alloc(arena, size + 1, 1, report);
    if (copy && size > 0)
        memcpy(copy, bytes, size);
    return copy;
}

char *tk_arena_vformat(tk_arena *arena, tk_report *report, const char *format, va_list arguments)
{
    size_t size = formatted_size(format, arguments) + 1;
    char *text = tk_arena_alloc(arena, size, 1, report);
    if (text)
        vsnprintf(text, size, format, arguments);
    return text;
}

char *tk_arena_format(tk_arena *arena, tk_report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = tk_arena_vformat(arena, report, format, arguments);
    va_end(arguments);
    return text;
}

void tk_arena_free(tk_arena *arena)
{
    void **blocks = arena->blocks.data;
    for (size_t i = 0; i < arena->blocks.size / sizeof *blocks; i++)
        free(blocks[i]);
    tk_buffer_free(&arena->blocks);
}
