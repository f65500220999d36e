#include "core/text/json.h"

#include "core/bytes.h"

#include <errno.h>
#include <math.h>

const char *tk_json_text(tk_arena *arena, json_t *json, tk_report *report)
{
    const size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII;
    size_t size = json_dumpb(json, NULL, 0, flags);
    char *text = size > 0 ? tk_arena_alloc(arena, size + 1, 1, report) : NULL;
    bool ok = text && json_dumpb(json, text, size, flags) == size;
    json_decref(json);
    if (!ok)
        tk_out_of_memory(report);
    return ok ? text : NULL;
}

static int add_to_buffer(const char *piece, size_t size, void *text)
{
    return tk_buffer_append(text, piece, size, NULL) ? 0 : -1;
}

/* Jansson passes over a failure to write a name, which errno still shows. */
bool tk_json_append(tk_buffer *text, json_t *json, tk_report *report)
{
    errno = 0;
    bool ok = json_dump_callback(json, add_to_buffer, text,
                                 JSON_ENCODE_ANY | JSON_INDENT(2) | JSON_REAL_PRECISION(15)) == 0 &&
              errno != ENOMEM;
    json_decref(json);
    if (!ok)
        tk_out_of_memory(report);
    return ok;
}

/* Jansson often gives no reason when its memory runs out. */
bool tk_json_lacked_memory(const json_error_t *error)
{
    return !error->text[0] || json_error_code(error) == json_error_out_of_memory;
}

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

static bool pass(tk_json_walk *w, char mark)
{
    if (tk_json_peek(w) != mark)
        return fail(w, tk_label_format("'%c' expected", mark).text);
    w->at++;
    return true;
}

bool tk_json_enter(tk_json_walk *walk, char bracket)
{
    walk->is_first = true;
    return pass(walk, bracket);
}

static bool go_on(tk_json_walk *w, char closing)
{
    bool is_first = w->is_first;
    w->is_first = false;
    if (tk_json_peek(w) != closing)
        return is_first ? !w->has_failed : pass(w, ',');
    w->at++;
    return false;
}

const char *tk_json_next_member(tk_json_walk *walk)
{
    return tk_json_next_sized_member(walk, &(size_t){0});
}

const char *tk_json_next_sized_member(tk_json_walk *walk, size_t *size)
{
    const char *name = go_on(walk, '}') ? tk_json_take_string(walk, size) : NULL;
    return name && pass(walk, ':') ? name : NULL;
}

bool tk_json_next_item(tk_json_walk *walk)
{
    return go_on(walk, ']');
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
    errno = 0;
    json_t *json = json_loadb(w->at, size, flags, &error);
    bool lacked_memory = errno == ENOMEM || (!json && tk_json_lacked_memory(&error));
    for (const char *end = w->at + tk_min((size_t)error.position, size); w->at < end; w->at++)
        w->line_ends += *w->at == '\n';
    if (json && !lacked_memory)
        return json;
    json_decref(json);
    if (lacked_memory)
        tk_out_of_memory(w->report);
    else if (error.position >= TK_MAX_JSON_VALUE)
        tk_error(w->report, "limit.json", tk_nowhere(),
                 "%s has a value of over %s, far more than belongs there. Download it again.",
                 w->path, tk_size_label(TK_MAX_JSON_VALUE).text);
    else
        fail(w, error.text);
    w->has_failed = true;
    return NULL;
}

/* Most strings have no escape, and need no copy. The others shrink, so they fit where they were. */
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

bool tk_json_count(const json_t *json, uint64_t *count)
{
    double number = json_number_value(json);
    if (!json_is_number(json) || number < 0 || number > 0x1p53 || number != floor(number))
        return false;
    *count = (uint64_t)number;
    return true;
}

bool tk_json_is_text(const json_t *json, const char *text)
{
    return json_is_string(json) && strcmp(json_string_value(json), text) == 0;
}

json_t *tk_json_get(const json_t *object, const char *name)
{
    json_t *member = json_object_get(object, name);
    return json_is_null(member) ? NULL : member;
}

static int add_to_label(const char *piece, size_t size, void *context)
{
    tk_label *label = context;
    size_t length = strlen(label->text);
    memcpy(label->text + length, piece, tk_min(size, sizeof label->text - 1 - length));
    return 0;
}

tk_label tk_json_label(const json_t *json)
{
    tk_label label = {""};
    if (json_is_number(json))
        return tk_label_format("%.15g", json_number_value(json));
    json_dump_callback(json, add_to_label, &label, JSON_ENCODE_ANY);
    return json ? label : (tk_label){"absent"};
}

static size_t non_finite_length(const char *text)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < TK_COUNT(words); i++)
        if (*text == *words[i] && tk_starts_with(text, words[i]))
            return strlen(words[i]);
    return 0;
}

char *tk_json_quote_non_finite(tk_arena *arena, const char *text, size_t *size, tk_report *report)
{
    char *quoted = tk_arena_alloc(arena, *size + 1, 2, report), *out = quoted;
    bool in_string = false, is_escaped = false;
    for (size_t at = 0; quoted && at < *size;) {
        size_t length = in_string ? 0 : non_finite_length(text + at);
        if (length > 0) {
            *out++ = '"';
            memcpy(out, text + at, length);
            out += length;
            *out++ = '"';
            at += length;
            continue;
        }
        in_string ^= text[at] == '"' && !is_escaped;
        is_escaped = text[at] == '\\' && !is_escaped;
        *out++ = text[at++];
    }
    *size = quoted ? (size_t)(out - quoted) : 0;
    return quoted;
}
