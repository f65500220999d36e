#include "core/text/textfile.h"

#include "core/bytes.h"
#include "core/io/file.h"
#include "core/text/text.h"

typedef struct text {
    char *bytes;
    size_t size;
} text;

static size_t put_utf8(uint32_t c, char *out)
{
    static const uint8_t marks[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t length = c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, c >>= 6)
        out[i] = (char)(0x80 | (c & 0x3F));
    out[0] = (char)(marks[length] | c);
    return length;
}

static uint32_t unit_at(const char *bytes, bool big_endian)
{
    return big_endian ? __builtin_bswap16(tk_load16(bytes)) : tk_load16(bytes);
}

/* A lone surrogate or an odd byte comes out as invalid UTF-8, for check_utf8 to report. */
static bool from_utf16(tk_arena *arena, text *t, bool big_endian, tk_report *report)
{
    char *out = tk_arena_alloc(arena, t->size + 1, 2, report);
    if (!out)
        return false;
    size_t size = 0;
    for (size_t at = 0; at + 2 <= t->size; at += 2) {
        uint32_t c = unit_at(t->bytes + at, big_endian);
        uint32_t next = at + 4 <= t->size ? unit_at(t->bytes + at + 2, big_endian) : 0;
        if (c >> 10 == 0xD800 >> 10 && next >> 10 == 0xDC00 >> 10) {
            c = 0x10000 + ((c & 0x3FF) << 10 | (next & 0x3FF));
            at += 2;
        }
        size += put_utf8(c, out + size);
    }
    if (t->size % 2)
        out[size++] = '\xFF';
    *t = (text){out, size};
    return true;
}

static bool check_utf8(text t, const char *path, tk_report *report)
{
    for (size_t at = 0, line = 1; at < t.size;) {
        uint32_t c;
        size_t length = tk_utf8_decode(t.bytes + at, t.size - at, &c);
        if (length > 0 && c == 0)
            return TK_FAIL(report, "text.encoding", (tk_place){.unit = "line", .index = line},
                           "Line %zu of %s has a zero byte: the file is not text, or is UTF-16 "
                           "with no byte-order mark. Save it as UTF-8.",
                           line, path);
        if (length == 0)
            return TK_FAIL(report, "text.encoding", (tk_place){.unit = "line", .index = line},
                           "Line %zu of %s is neither UTF-8 nor UTF-16: the file is in a legacy "
                           "encoding such as Windows-1252, or is not text. Save it as UTF-8.",
                           line, path);
        line += c == '\n';
        at += length;
    }
    return true;
}

bool tk_is_utf8(const char *string)
{
    return check_utf8((text){(char *)string, strlen(string)}, "", NULL);
}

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
    /* With no mark, an ASCII first letter gives UTF-16 away. */
    const char *b = t->bytes;
    bool little = t->size >= 2 && (tk_starts_with(b, "\xFF\xFE") || (b[0] && !b[1]));
    bool big = t->size >= 2 && (tk_starts_with(b, "\xFE\xFF") || (!b[0] && b[1]));
    if ((little || big) && !from_utf16(arena, t, big, report))
        return false;
    if (tk_starts_with(t->bytes, "\xEF\xBB\xBF"))
        *t = (text){t->bytes + 3, t->size - 3};
    if (!check_utf8(*t, path, report))
        return false;
    if (drop_carriage_returns(t) || little || big)
        tk_note(report, "text.converted", tk_nowhere(),
                "%s has %s; it was read as plain UTF-8 lines.", path,
                little || big ? "UTF-16 text" : "CRLF line ends");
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
