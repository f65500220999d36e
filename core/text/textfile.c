/* Reading text files. A file is UTF-8 unless a byte-order mark says UTF-16; nothing is guessed. */
#include "core/text/textfile.h"

#include "core/bytes.h"
#include "core/io/file.h"
#include "core/system/system.h"
#include "core/text/text.h"

#include <assert.h>
#include <inttypes.h>

#define UTF16_LE_MARK "\xFF\xFE"
#define UTF16_BE_MARK "\xFE\xFF"

typedef struct text {
    char *bytes; /* with a NUL after them */
    size_t size;
} text;

/* Converts a text that starts with a UTF-16 byte-order mark. The mark is converted with it. */
static bool from_utf16(tk_arena *arena, text *t, const char *path, tk_report *report)
{
    assert((uintptr_t)t->bytes % sizeof(uint16_t) == 0);
    size_t count = t->size / 2;
    text utf8 = {tk_arena_alloc(arena, count + 1, 3, report)};
    if (!utf8.bytes)
        return false;
    if (tk_starts_with(t->bytes, UTF16_BE_MARK))
        tk_swap_words((uint8_t *)t->bytes, count, 2);
    if (t->size % 2 != 0 ||
        !tk_utf16_to_utf8((const uint16_t *)t->bytes, count, utf8.bytes, &utf8.size))
        return TK_FAIL(report, "text.encoding", tk_nowhere(),
                       "%s starts like UTF-16, but has half a character: the file is damaged or "
                       "cut short. Save it again, as UTF-8.",
                       path);
    *t = utf8;
    return true;
}

/* Zero bytes are looked for first, since UTF-16 without a mark is often invalid as UTF-8 too. */
static bool check_utf8(text t, const char *path, tk_report *report)
{
    bool has_zero = strlen(t.bytes) < t.size;
    size_t valid = has_zero ? strlen(t.bytes) : tk_utf8_valid_size(t.bytes, t.size);
    if (valid == t.size)
        return true;
    tk_place place = {.unit = "line", .index = 1};
    for (size_t at = 0; at < valid; at++)
        place.index += t.bytes[at] == '\n';
    return TK_FAIL(
        report, "text.encoding", place,
        "Line %" PRIu64 " of %s %s, or is not text. Save it as UTF-8.", place.index, path,
        has_zero ? "has a zero byte: the file is UTF-16 with no byte-order mark"
                 : "is not UTF-8: the file is in a legacy encoding such as Windows-1252");
}

bool tk_is_utf8(const char *string)
{
    return tk_utf8_valid_size(string, strlen(string)) == strlen(string);
}

/* Makes CRLF into LF, and a lone CR too if the text has no LF. Returns whether it shrank. */
static bool drop_carriage_returns(text *t)
{
    size_t before = t->size;
    bool has_line_feeds = memchr(t->bytes, '\n', t->size) != NULL;
    t->size = 0;
    for (size_t at = 0; at < before; at++) {
        char c = t->bytes[at];
        if (c != '\r' || t->bytes[at + 1] != '\n')
            t->bytes[t->size++] = (char)(c == '\r' && !has_line_feeds ? '\n' : c);
    }
    t->bytes[t->size] = '\0';
    return t->size < before;
}

static bool decode(tk_arena *arena, text *t, const char *path, tk_report *report)
{
    bool is_utf16 =
        tk_starts_with(t->bytes, UTF16_LE_MARK) || tk_starts_with(t->bytes, UTF16_BE_MARK);
    if (is_utf16 && !from_utf16(arena, t, path, report))
        return false;
    if (tk_starts_with(t->bytes, TK_UTF8_MARK))
        *t = (text){t->bytes + strlen(TK_UTF8_MARK), t->size - strlen(TK_UTF8_MARK)};
    if (!check_utf8(*t, path, report))
        return false;
    if (drop_carriage_returns(t) || is_utf16)
        tk_note(report, "text.converted", tk_nowhere(),
                "%s has %s; it was read as plain UTF-8 lines.", path,
                is_utf16 ? "UTF-16 text" : "CRLF line ends");
    return true;
}

static bool load(tk_arena *arena, tk_file *file, text *t, tk_report *report)
{
    if (!tk_file_reach(file, TK_MAX_TEXT_BYTES + 1, report))
        return false;
    t->size = tk_file_size(file);
    if (t->size > TK_MAX_TEXT_BYTES)
        return TK_FAIL(report, "limit.text", tk_nowhere(),
                       "%s is over %s, too large for a text. Check the path.", tk_file_path(file),
                       tk_size_label(TK_MAX_TEXT_BYTES).text);
    t->bytes = tk_arena_alloc(arena, t->size + 1, 1, report);
    return t->bytes && tk_file_read(file, 0, t->bytes, t->size, report);
}

char *tk_read_bytes(tk_arena *arena, const char *path, size_t *size, tk_report *report)
{
    text t = {0};
    tk_file *file = tk_file_open(path, report);
    bool ok = file && load(arena, file, &t, report) && tk_file_check_unchanged(file, report);
    tk_file_close(file);
    *size = t.size;
    return ok ? t.bytes : NULL;
}

char *tk_decode_text(tk_arena *arena, char *bytes, size_t *size, const char *path,
                     tk_report *report)
{
    text t = {bytes, *size};
    bool ok = decode(arena, &t, strcmp(path, "-") == 0 ? TK_STANDARD_INPUT : path, report);
    *size = t.size;
    return ok ? t.bytes : NULL;
}

char *tk_read_text(tk_arena *arena, const char *path, size_t *size, tk_report *report)
{
    size_t unwanted;
    size = size ? size : &unwanted;
    char *bytes = tk_read_bytes(arena, path, size, report);
    return bytes ? tk_decode_text(arena, bytes, size, path, report) : NULL;
}

char *tk_next_line(char **rest)
{
    if (**rest == '\0')
        return NULL;
    char *line = *rest + strspn(*rest, " \t"), *end = line + strcspn(line, "\n");
    *rest = end + (*end == '\n');
    while (end > line && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    return line;
}
