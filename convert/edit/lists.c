/* Parsing a list, as JSON or as one item on each line.
 *
 * JSON is handed to Jansson an item at a time, so that a whole vocabulary needs no tree. A file of
 * lines is ambiguous: a blank line or one that starts with "#" may be a token, or a mistake. Such a
 * line is accepted if the key's old value has items like it, and is otherwise skipped where it
 * cannot be an item, or refused. */
#include "convert/edit/literal.h"

#include "core/bytes.h"
#include "core/text/json.h"
#include "gguf/names.h"

#include <stdlib.h>

enum { LONGEST_PREFACE = 20 }; /* in lines */

typedef struct scanner {
    tk_literal *list;
    const char *start, *at, *end;
    tk_report *report;
} scanner;

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, TK_BLANKS);
}

static bool refuse_json(const scanner *s, const char *why)
{
    size_t line = 1, column = 1;
    for (const char *c = s->start; c < s->at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + 1;
    }
    return TK_FAIL(s->report, "usage.json", tk_at_key(s->list->key),
                   "%s takes a JSON list such as [1, 2] or [\"a\", \"b\"], and its value is none "
                   "(line %zu, column %zu: %s). Give strict JSON, with no comment, trailing comma, "
                   "NaN or code fence, and in a shell put it in single quotes.",
                   s->list->key, line, column, why);
}

static bool take_char(scanner *s, char wanted)
{
    s->at = skip_blanks(s->at);
    bool is_there = *s->at == wanted;
    s->at += is_there;
    return is_there;
}

/* ternkit's own JSON output quotes the numbers that JSON cannot hold. */
static bool is_number_in_quotes(const char *text)
{
    return strcmp(text, "nan") == 0 || strcmp(text + (*text == '-'), "inf") == 0 ||
           strtod(text, NULL) >= 0x1p63;
}

/* `item` is NULL for a number beyond Jansson's range, which its spelling may yet fit. */
static bool add_item(const scanner *s, const json_t *item, const char *spelling)
{
    tk_literal *list = s->list;
    bool is_text = list->type == TK_VALUE_STRING,
         is_real = list->type == TK_VALUE_F32 || list->type == TK_VALUE_F64;
    if (json_is_string(item) && is_text)
        return tk_literal_push(list, json_string_value(item), json_string_length(item), s->report);
    if (json_is_string(item) && is_number_in_quotes(json_string_value(item)))
        return tk_literal_parse_item(list, json_string_value(item), s->report);
    if (json_is_real(item) && !is_text && !is_real) /* so that 2.0 is an integer too */
        return tk_literal_parse_item(list, tk_label_format("%.17g", json_real_value(item)).text,
                                     s->report);
    return is_text ? tk_literal_refuse(list, spelling, s->report)
                   : tk_literal_parse_item(list, spelling, s->report);
}

static bool take_item(scanner *s)
{
    s->at = skip_blanks(s->at);
    if (*s->at == '[' || *s->at == '{')
        return tk_literal_refuse(s->list, *s->at == '[' ? "[...]" : "{...}", s->report);
    json_error_t error;
    json_t *item;
    if (!tk_json_load(s->at, (size_t)(s->end - s->at),
                      JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &item, &error,
                      s->report))
        return false;
    if (!item && json_error_code(&error) != json_error_numeric_overflow)
        return refuse_json(s, error.text);
    size_t length = (size_t)error.position;
    tk_label spelling = {"..."};
    if (length < sizeof spelling.text) {
        memcpy(spelling.text, s->at, length);
        spelling.text[length] = '\0';
    }
    bool ok = add_item(s, item, spelling.text);
    json_decref(item);
    s->at += length;
    return ok;
}

static bool parse_json_from(tk_literal *list, const char *text, const char *at, tk_report *report)
{
    scanner s = {list, text, at, at + strlen(at), report};
    list->is_typed_in = true;
    if (!take_char(&s, '['))
        return refuse_json(&s, "'[' expected");
    for (bool is_first = true; !take_char(&s, ']'); is_first = false)
        if (!(is_first || take_char(&s, ',') || refuse_json(&s, "',' or ']' expected")) ||
            !take_item(&s))
            return false;
    return *(s.at = skip_blanks(s.at)) == '\0' || refuse_json(&s, "more follows the list");
}

bool tk_list_parse_json(tk_literal *list, const char *text, tk_report *report)
{
    return parse_json_from(list, text, text, report);
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return text + (*text == '\n');
}

static bool is_comment(const char *text)
{
    return *text == '#' || tk_starts_with(text, "//");
}

static const char *skip_comments(const char *text)
{
    for (const char *end;;) {
        text = skip_blanks(text);
        if (tk_starts_with(text, "/*") && (end = strstr(text + 2, "*/")))
            text = end + 2;
        else if (is_comment(text))
            text = next_line(text);
        else
            return text;
    }
}

/* Whether the text is a JSON list after some words, or has a code fence. It must then be refused as
 * bad JSON, and not be taken for lines. */
static bool has_preface(const tk_literal *list, const char *text)
{
    for (size_t line = 0; *text && line < LONGEST_PREFACE; line++, text = next_line(text)) {
        const char *bracket = text + strcspn(text, "[\n");
        tk_literal trial = {list->key, list->type, true};
        bool is_list =
            *bracket == '[' && tk_list_parse_json(&trial, bracket, NULL) && trial.count > 0;
        tk_buffer_free(&trial.bytes);
        if (is_list || tk_starts_with(text, "```"))
            return true;
    }
    return false;
}

/* The kinds of item that the key's old value has. */
typedef struct precedent {
    tk_value first;
    bool has_blanks, has_comments, has_breaks, has_padding;
    size_t last_blanks; /* how many end the list */
} precedent;

static bool is_padded(const char *item, size_t size)
{
    return size > 0 &&
           (*item == ' ' || *item == '\t' || item[size - 1] == ' ' || item[size - 1] == '\t');
}

static precedent precedent_of(const tk_value *old)
{
    precedent seen = {0};
    if (!tk_value_is_array_of(old, TK_VALUE_STRING))
        return seen;
    for (tk_value rest = *old, item; tk_value_next(&rest, &item);) {
        tk_label text = tk_text_label(&item);
        bool is_blank = *skip_blanks(text.text) == '\0';
        seen.first = seen.first.data ? seen.first : item;
        seen.has_blanks |= is_blank;
        seen.has_comments |= is_comment(text.text);
        seen.has_padding |= is_padded(item.data, item.size);
        seen.has_breaks |= memchr(item.data, '\n', item.size) || memchr(item.data, '\r', item.size);
        seen.last_blanks = is_blank ? seen.last_blanks + 1 : 0;
    }
    return seen;
}

/* Cuts the blank lines off the end, but for `kept` of them. */
static void trim_end(char *text, size_t kept)
{
    const char *end = text + strlen(text);
    while (end > text && strchr(TK_BLANKS, end[-1]))
        end--;
    for (size_t i = end == text; i <= kept; i++)
        end = next_line(end);
    text[end - text] = '\0';
}

/* A blank line or a comment can be no number, but it can be a string. */
static bool take_line(tk_literal *list, const char *line, size_t number, const precedent *seen,
                      tk_report *report)
{
    const char *content = skip_blanks(line);
    bool is_text = list->type == TK_VALUE_STRING;
    bool is_stray_blank = !*content && !seen->has_blanks;
    bool is_stray_comment = is_comment(content) && !seen->has_comments &&
                            (!is_text || list->count == 0 || seen->first.data);
    if ((is_stray_blank && list->count == 0) || (!is_text && (is_stray_blank || is_stray_comment)))
        return true;
    const char *oddity = is_stray_blank     ? "is blank"
                         : is_stray_comment ? "looks like a comment"
                         : is_text && !seen->has_padding && is_padded(line, strlen(line))
                             ? "starts or ends with a space"
                             : NULL;
    if (oddity)
        return TK_FAIL(
            report, "text.doubtful_item",
            (tk_place){.key = list->key, .unit = "line", .index = number},
            "Line %zu of the list for %s %s. Correct it, or give a JSON list if that is meant.",
            number, list->key, oddity);
    return tk_literal_parse_item(list, line, report);
}

static bool parse_lines(tk_literal *list, char *text, const precedent *seen, tk_report *report)
{
    if (seen->has_breaks)
        return TK_FAIL(
            report, "usage.json", tk_at_key(list->key),
            "%s has items with line breaks, so one item on each line would be misread." TK_CURE
            "Give a JSON list, as from gguf-inspect FILE --key %s --json | jq .value",
            list->key, list->key);
    list->is_typed_in = true;
    trim_end(text, seen->last_blanks);
    size_t number = 0;
    for (char *line; text && *text && (line = tk_next_field(&text, '\n'));)
        if (!take_line(list, line, ++number, seen, report))
            return false;
    return list->count > 0 ||
           TK_FAIL(
               report, "text.empty", tk_at_key(list->key),
               "The file for %s holds no item. Check what wrote it; for an empty list, give [].",
               list->key);
}

bool tk_list_parse_file(tk_literal *list, char *text, const tk_value *old, tk_report *report)
{
    precedent seen = precedent_of(old);
    size_t length = strcspn(text, "\n");
    bool starts_as_before =
        length > 1 && seen.first.size == length && memcmp(seen.first.data, text, length) == 0;
    const char *content = skip_comments(text);
    if (!starts_as_before && (*content == '[' || *content == '{' || has_preface(list, text)))
        return parse_json_from(list, text, content, report);
    return parse_lines(list, text, &seen, report);
}
