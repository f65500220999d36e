#include "formats/sums.h"

#include "core/system.h"
#include "core/text.h"

#include <ctype.h>
#include <string.h>

#define HEX "0123456789abcdefABCDEF"

/* A line that starts with a backslash has "\\" and "\n" in its name. */
static void unescape(char *name)
{
    char *to = name;
    for (const char *from = name; *from; from++) {
        bool is_escape = *from == '\\' && from[1];
        from += is_escape;
        *to++ = (char)(is_escape && *from == 'n' ? '\n' : *from);
    }
    *to = '\0';
}

/* "SHA256 (NAME) = HEX", which OpenSSL writes with fewer blanks and another tag. */
static char *split_tagged(char *line, char **name)
{
    char *open = strchr(line, '('), *close = strrchr(line, ')');
    if (!(tk_starts_with(line, "SHA256") || tk_starts_with(line, "SHA2-256")) || !open || !close ||
        close < open)
        return NULL;
    *name = open + 1;
    *close++ = '\0';
    return close + strspn(close, " =");
}

static char *split_plain(char *line, char **name)
{
    if (strspn(line, HEX) != TK_SUM_DIGITS || !isblank((unsigned char)line[TK_SUM_DIGITS]))
        return NULL;
    *name = line + TK_SUM_DIGITS + strspn(line + TK_SUM_DIGITS, " \t");
    *name += **name == '*';
    line[TK_SUM_DIGITS] = '\0';
    return line;
}

bool tk_parse_sum(char *line, tk_sum *sum)
{
    bool is_escaped = *line == '\\';
    char *name, *digits = split_plain(line + is_escaped, &name);
    if (!digits && !(digits = split_tagged(line + is_escaped, &name)))
        return false;
    if (is_escaped)
        unescape(name);
    for (char *c = name; !is_escaped && (c = strchr(c, '\\'));)
        *c = '/';
    for (char *digit = digits; *digit; digit++)
        *digit = (char)tolower((unsigned char)*digit);
    *sum = (tk_sum){digits, name + (tk_starts_with(name, "./") ? 2 : 0)};
    return strspn(digits, HEX) == TK_SUM_DIGITS && !digits[TK_SUM_DIGITS] && *sum->name;
}

bool tk_stays_inside(const char *name)
{
    return *name != '/' && !tk_starts_with(name, "../") && !strstr(name, "/../") &&
           !(TK_ON_WINDOWS && strpbrk(name, "\\:"));
}
