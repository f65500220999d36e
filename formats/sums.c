/* Each split_ function knows one form of line. It cuts the line in place, returns the digits and
 * sets `*name`, or returns NULL for a line of another form. */
#include "formats/sums.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/text.h"
#include "core/text/textfile.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define HEX "0123456789abcdefABCDEF"
#define BLANKS " \t"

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

/* "HEX  NAME" or "HEX *NAME". */
static char *split_plain(char *line, char **name)
{
    if (strspn(line, HEX) != TK_SUM_DIGITS || !isblank((unsigned char)line[TK_SUM_DIGITS]))
        return NULL;
    *name = line + TK_SUM_DIGITS + strspn(line + TK_SUM_DIGITS, BLANKS);
    *name += **name == '*';
    line[TK_SUM_DIGITS] = '\0';
    return line;
}

/* A row of Get-FileHash's table, or of its CSV. */
static char *split_row(char *line, char **name)
{
    bool is_csv = tk_starts_with(line, "\"SHA256\"");
    if (!is_csv && !tk_starts_with(line, "SHA256 "))
        return NULL;
    char *digits = line + is_csv + strlen("SHA256");
    digits += strspn(digits, BLANKS "\",;");
    if (strspn(digits, HEX) != TK_SUM_DIGITS)
        return NULL;
    *name = digits + TK_SUM_DIGITS + strspn(digits + TK_SUM_DIGITS, BLANKS "\",;");
    (*name)[strcspn(*name, "\"")] = '\0';
    if (*name > digits + TK_SUM_DIGITS || !**name)
        digits[TK_SUM_DIGITS] = '\0';
    return digits;
}

/* Digits alone. An old certutil puts a blank after each pair. */
static char *split_bare(char *line, char **name)
{
    char *digits = line + (tk_starts_with(line, "sha256:") ? strlen("sha256:") : 0), *end = digits;
    if (digits[strspn(digits, HEX " ")])
        return NULL;
    for (const char *c = digits; *c; c++)
        if (*c != ' ')
            *end++ = *c;
    *end = '\0';
    *name = end;
    return digits;
}

/* What follows "LABEL :", as in Get-FileHash's list; or NULL. */
static char *member_of(char *line, const char *label)
{
    if (!tk_starts_with(line, label))
        return NULL;
    char *rest = line + strlen(label) + strspn(line + strlen(label), BLANKS);
    return *rest == ':' ? rest + 1 + strspn(rest + 1, BLANKS) : NULL;
}

/* certutil names the file on a line before its sum, in the system's language. */
static char *name_in_heading(char *line)
{
    if (!strstr(line, "SHA256") || !tk_ends_with(line, ":"))
        return NULL;
    char *end = line + strlen(line) - 1;
    while (end[-1] == ' ')
        end--;
    *end = '\0';
    char *english = strstr(line, " hash of "), *blank = strrchr(line, ' ');
    if (!english)
        return blank ? blank + 1 : end;
    english += strlen(" hash of ");
    return english + (tk_starts_with(english, "file ") ? strlen("file ") : 0);
}

static bool is_decoration(const char *line)
{
    return !line[strspn(line, "- ")] || *line == '#' || tk_starts_with(line, "CertUtil:") ||
           tk_starts_with(line + (*line == '"'), "Algorithm");
}

/* NULL if the name is of no use: a console cuts long paths short, and a pipe has no name. */
static const char *tidy_name(char *name, bool is_escaped)
{
    if (!name || !*name || strcmp(name, "-") == 0 || strcmp(name, "stdin") == 0 ||
        tk_ends_with(name, "...") || tk_ends_with(name, "…"))
        return NULL;
    if (is_escaped)
        unescape(name);
    for (char *c = name; !is_escaped && (c = strchr(c, '\\'));)
        *c = '/';
    return name + (tk_starts_with(name, "./") ? 2 : 0);
}

/* `heading` is the name that an earlier line gave, or NULL. */
static bool parse_sum(char *line, char *heading, tk_sum *sum)
{
    static char *(*const forms[])(char *, char **) = {split_plain, split_row, split_tagged,
                                                      split_bare};
    bool is_escaped = *line == '\\';
    char *listed = member_of(line, "Hash"), *digits = NULL, *name = NULL;
    for (size_t i = 0; !digits && i < TK_COUNT(forms); i++)
        digits = forms[i](listed ? listed : line + is_escaped, &name);
    if (!digits || strspn(digits, HEX) != TK_SUM_DIGITS || digits[TK_SUM_DIGITS])
        return false;
    sum->name = tidy_name(*name ? name : heading, is_escaped);
    for (char *digit = digits; *digit; digit++)
        *digit = (char)tolower((unsigned char)*digit);
    sum->digits = digits;
    return true;
}

bool tk_parse_sums(char *text, const char *path, tk_buffer *sums, tk_report *report)
{
    char *heading = NULL, *name;
    bool ok = true;
    size_t number = 1;
    for (char *line; (line = tk_next_line(&text)); number++) {
        tk_sum sum = {.line = number}, *all = sums->data;
        if (is_decoration(line))
            continue;
        if (sums->size > 0 && (name = member_of(line, "Path"))) {
            all[sums->size / sizeof sum - 1].name = tidy_name(name, false);
        } else if ((name = name_in_heading(line))) {
            heading = name;
        } else if (!parse_sum(line, heading, &sum)) {
            ok = TK_FAIL(report, "checksum.line", (tk_place){.unit = "line", .index = number},
                         "Line %zu of %s holds no SHA-256, which has %d hex digits. Make it again "
                         "with sha256sum, certutil -hashfile FILE SHA256, or Get-FileHash.",
                         number, path, TK_SUM_DIGITS);
        } else if (tk_buffer_append(sums, &sum, sizeof sum, report)) {
            heading = NULL;
        } else {
            return false;
        }
    }
    return ok;
}

bool tk_is_sums_name(const char *name)
{
    return strcasecmp(name, "SHA256SUMS") == 0 || strcasecmp(name, "SHA256SUMS.txt") == 0;
}

bool tk_stays_inside(const char *name)
{
    return *name != '/' && !tk_starts_with(name, "../") && !strstr(name, "/../") &&
           !(TK_ON_WINDOWS && strpbrk(name, "\\:"));
}
