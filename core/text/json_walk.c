/* The walk knows only brackets, commas, colons and plain strings. Jansson parses everything else.
 */
#include "core/text/json_walk.h"

#include "core/bytes.h"
#include "core/text/json.h"

static bool fail(tk_json_walk *w, const char *cause)
{
    if (!w->has_failed)
        tk_error(w->report, "json.syntax", (tk_place){.unit = "line", .index = w->line_ends + 1},
                 "Line %zu of %s is not the JSON that belongs there: %s. Correct it, or download "
                 "the file again.",
                 w->line_ends + 1, w->path, w->at < w->end ? cause : "the text ends too soon");
    w->has_failed = true;
    return false;
}

char tk_json_peek(tk_json_walk *w)
{
    for (; w->at < w->end && (*w->at == ' ' || *w->at == '\n' || *w->at == '\t' || *w->at == '\r');
         w->at++)
        w->line_ends += *w->at == '\n';
    return (char)(w->at < w->end && !w->has_failed ? *w->at : 0);
}

static bool expect(tk_json_walk *w, char mark)
{
    if (tk_json_peek(w) != mark)
        return fail(w, tk_label_format("'%c' expected", mark).text);
    w->at++;
    return true;
}

bool tk_json_enter(tk_json_walk *walk, char bracket)
{
    walk->is_first = true;
    return expect(walk, bracket);
}

/* Passes the comma before the next element, or else the closing bracket. */
static bool has_next(tk_json_walk *w, char closing)
{
    bool is_first = w->is_first;
    w->is_first = false;
    if (tk_json_peek(w) != closing)
        return is_first ? !w->has_failed : expect(w, ',');
    w->at++;
    return false;
}

const char *tk_json_next_member(tk_json_walk *walk, size_t *size)
{
    const char *name =
        has_next(walk, '}') ? tk_json_take_string(walk, size ? size : &(size_t){0}) : NULL;
    return name && expect(walk, ':') ? name : NULL;
}

bool tk_json_next_item(tk_json_walk *walk)
{
    return has_next(walk, ']');
}

json_t *tk_json_take(tk_json_walk *w)
{
    /* Python writes integers of any size, and a real can stand for them all. */
    const size_t flags =
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    if (w->has_failed)
        return NULL;
    size_t size = tk_min((size_t)(w->end - w->at), TK_MAX_JSON_VALUE);
    json_error_t error;
    json_t *json;
    w->has_failed = !tk_json_load(w->at, size, flags, &json, &error, w->report);
    for (const char *end = w->at + tk_min((size_t)error.position, size); w->at < end; w->at++)
        w->line_ends += *w->at == '\n';
    if (json || w->has_failed)
        return json;
    if (error.position >= TK_MAX_JSON_VALUE)
        tk_error(w->report, "limit.json", tk_nowhere(),
                 "%s has a value of over %s, far more than belongs there. Download it again.",
                 w->path, tk_size_label(TK_MAX_JSON_VALUE).text);
    else
        fail(w, error.text);
    w->has_failed = true;
    return NULL;
}

/* A string without escapes is used where it lies. Jansson unescapes any other, which only makes
 * it shorter, so it is copied back to the same place. */
const char *tk_json_take_string(tk_json_walk *w, size_t *size)
{
    if (tk_json_peek(w) != '"')
        return fail(w, "a string expected"), NULL;
    char *text = w->at + 1, *end = text;
    while (end < w->end && *end != '"' && *end != '\\' && (unsigned char)*end >= ' ')
        end++;
    if (end < w->end && *end == '"') {
        *size = (size_t)(end - text);
        w->at = end + 1;
    } else {
        json_t *string = tk_json_take(w);
        if (!string)
            return NULL;
        *size = json_string_length(string);
        memcpy(text, json_string_value(string), *size);
        json_decref(string);
    }
    text[*size] = '\0';
    return text;
}

bool tk_json_take_count(tk_json_walk *walk, uint64_t *count)
{
    json_t *json = tk_json_take(walk);
    bool ok = tk_json_count(json, count) || fail(walk, "a whole number expected");
    json_decref(json);
    return ok;
}

bool tk_json_finish(tk_json_walk *walk)
{
    tk_json_peek(walk);
    return (walk->at == walk->end && !walk->has_failed) || fail(walk, "more follows its end");
}

bool tk_walk_json_lines(const char *text, size_t size, size_t flags, tk_line_visitor *visit,
                        void *context, tk_report *report)
{
    bool ok = true, is_done = false;
    size_t line = 1;
    for (const char *at = text, *end; ok && !is_done && at < text + size; at = end + 1, line++) {
        end = memchr(at, '\n', (size_t)(text + size - at));
        end = end ? end : text + size;
        while (at < end && (*at == ' ' || *at == '\t' || *at == '\r'))
            at++;
        if (at == end)
            continue;
        json_t *record = NULL;
        json_error_t error = {.text = "it is too long"};
        ok = (end - at > TK_MAX_JSON_VALUE ||
              tk_json_load(at, (size_t)(end - at), flags, &record, &error, report)) &&
             visit(context, line, record, error.text, &is_done);
        json_decref(record);
    }
    return ok;
}
