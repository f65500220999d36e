/* Small jobs on strings that messages need. */
#ifndef TK_CORE_TEXT_TEXT_H
#define TK_CORE_TEXT_TEXT_H

#include "core/memory.h"

/* A short string returned by value. `f().text` lasts to the end of the statement. */
typedef struct tk_label {
    char text[200];
} tk_label;

tk_label tk_label_format(const char *format, ...) TK_PRINTF(1);

/* "812 bytes", "6.71 GiB". */
tk_label tk_size_label(uint64_t bytes);

/* "14.1G": three digits in powers of 1000, rounded up, so that `bytes` is within it. */
tk_label tk_limit_label(uint64_t bytes);

/* "2, 3, 4", in the order given. */
tk_label tk_sizes_label(const uint64_t *sizes, size_t count);

/* "s", unless there is exactly one. */
const char *tk_plural(uint64_t count);

bool tk_starts_with(const char *text, const char *prefix);
bool tk_ends_with(const char *text, const char *suffix);

/* The length of the valid UTF-8 sequence at `text`, with its code point, or 0 if there is none. */
size_t tk_utf8_decode(const char *text, size_t size, uint32_t *code_point);

/* Writes a code point as up to 4 bytes of UTF-8, and gives their number. */
size_t tk_utf8_encode(uint32_t code, char *bytes);

/* How many of the first bytes are valid UTF-8. */
size_t tk_utf8_valid_size(const char *text, size_t size);

#define TK_UTF8_MARK "\xEF\xBB\xBF" /* the byte-order mark */

/* stpcpy and strsep, which Windows lacks. */
char *tk_put_text(char *end, const char *text);
char *tk_next_field(char **rest, char separator);

/* Names for a message: "a, b, c". All zeros is an empty list. Our own tables fit whole. An input
 * may have thousands of names, so those past half of `text` are counted: "a, b and 3 more". */
typedef struct tk_name_list {
    size_t count, listed, length; /* `length` is the bytes of the names listed */
    const char *first;
    char text[1024];
} tk_name_list;

void tk_name_list_add(tk_name_list *list, const char *name);

/* Finds the nearest match to a mistyped word: set `word`, offer every candidate, read `best`. */
typedef struct tk_nearest {
    const char *word;
    const char *best; /* NULL if nothing came close */
    size_t distance;
} tk_nearest;

void tk_nearest_offer(tk_nearest *nearest, const char *candidate);

/* " Did you mean X?", or nothing. */
tk_label tk_nearest_hint(const tk_nearest *nearest);

#endif
