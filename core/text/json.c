/* Helpers around Jansson. */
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

static int add_to_buffer(const char *part, size_t size, void *text)
{
    return tk_buffer_append(text, part, size, NULL) ? 0 : -1;
}

/* Jansson ignores a failure to write a member's name, so errno is checked too. */
bool tk_json_append(tk_buffer *text, json_t *json, tk_report *report)
{
    errno = 0;
    bool ok = json_dump_callback(json, add_to_buffer, text,
                                 JSON_ENCODE_ANY | JSON_INDENT(2) | JSON_REAL_PRECISION(15)) == 0 &&
              errno != ENOMEM;
    json_decref(json);
    return ok || tk_out_of_memory(report);
}

/* When its memory runs out, Jansson often gives no reason, or goes on with a part of a string. */
bool tk_json_load(const char *text, size_t size, size_t flags, json_t **json, json_error_t *error,
                  tk_report *report)
{
    errno = 0;
    *json = json_loadb(text, size, flags, error);
    if (errno != ENOMEM &&
        (*json || (error->text[0] && json_error_code(error) != json_error_out_of_memory)))
        return true;
    json_decref(*json);
    *json = NULL;
    return tk_out_of_memory(report);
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

static int add_to_label(const char *part, size_t size, void *context)
{
    tk_label *label = context;
    size_t length = strlen(label->text);
    memcpy(label->text + length, part, tk_min(size, sizeof label->text - 1 - length));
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
