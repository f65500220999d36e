/* SHA256SUMS, as sha256sum and BSD's sha256 write it. */
#ifndef TK_FORMATS_SUMS_H
#define TK_FORMATS_SUMS_H

#include <stdbool.h>

enum { TK_SUM_DIGITS = 64 };

typedef struct tk_sum {
    const char *digits; /* in lower case */
    const char *name;
} tk_sum;

/* Parses a trimmed line in place: "HEX  NAME", "HEX *NAME" or "SHA256 (NAME) = HEX". The
 * backslashes of Windows become slashes. */
bool tk_parse_sum(char *line, tk_sum *sum);

/* Whether a name leads to nothing outside its folder. */
bool tk_stays_inside(const char *name);

#endif
