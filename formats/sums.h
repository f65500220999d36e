/* Lists of whole files' SHA-256 sums, as the usual programs print them. */
#ifndef TK_FORMATS_SUMS_H
#define TK_FORMATS_SUMS_H

#include "core/memory.h"

enum { TK_SUM_DIGITS = 64 };

typedef struct tk_sum {
    const char *digits; /* in lower case */
    const char *name;   /* with slashes for Windows' backslashes; NULL if absent, or cut short */
    size_t line;
} tk_sum;

/* Parses a text in place, and appends a tk_sum for each sum in it. It takes the output of
 * sha256sum, BSD's sha256, openssl dgst, certutil and PowerShell's Get-FileHash, and a bare sum.
 * Every other line is an error. `path` is for messages. */
bool tk_parse_sums(char *text, const char *path, tk_buffer *sums, tk_report *report);

/* Whether a file of this name holds the sums of its folder. */
bool tk_is_sums_name(const char *name);

/* Whether a name leads to nothing outside its folder. */
bool tk_stays_inside(const char *name);

#endif
