/* Text files as editors save them. */
#ifndef TK_CORE_TEXT_TEXTFILE_H
#define TK_CORE_TEXT_TEXTFILE_H

#include "core/memory.h"

enum { TK_MAX_TEXT_BYTES = 64 << 20 };

/* Reads a file, or "-", as UTF-8 with LF line ends and a NUL after it. A byte-order mark is
 * dropped. CRLF, and UTF-16 that has a mark, are converted, with a note. Other encodings are an
 * error. `size` may be NULL. */
char *tk_read_text(tk_arena *arena, const char *path, size_t *size, tk_report *report);

/* The two steps of tk_read_text. tk_read_bytes puts a NUL after the bytes. tk_decode_text takes
 * its result, and may overwrite it. */
char *tk_read_bytes(tk_arena *arena, const char *path, size_t *size, tk_report *report);
char *tk_decode_text(tk_arena *arena, char *bytes, size_t *size, const char *path,
                     tk_report *report);

/* Whether the string is valid UTF-8. */
bool tk_is_utf8(const char *string);

/* Cuts the next line off `*rest`, trimmed of blanks. NULL at the end. */
char *tk_next_line(char **rest);

#endif
