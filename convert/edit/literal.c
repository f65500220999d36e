#include "convert/edit/literal.h"

#include "core/bytes.h"
#include "core/textfile.h"
#include "gguf/names.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#define BLANKS " \t\r\n"

static const struct {
    const char *alias; /* as the gguf package spells it */
    int64_t least;
    uint64_t most; /* 0 for what is no integer */
} types[TK_VALUE_TYPE_COUNT] = {
    [TK_VALUE_U8] = {"uint8", 0, UINT8_MAX},
    [TK_VALUE_U16] = {"uint16", 0, UINT16_MAX},
    [TK_VALUE_U32] = {"uint32", 0, UINT32_MAX},
    [TK_VALUE_U64] = {"uint64", 0, UINT64_MAX},
    [TK_VALUE_I8] = {"int8", INT8_MIN, INT8_MAX},
    [TK_VALUE_I16] = {"int16", INT16_MIN, INT16_MAX},
    [TK_VALUE_I32] = {"int32", INT32_MIN, INT32_MAX},
    [TK_VALUE_I64] = {"int64", INT64_MIN, INT64_MAX},
    [TK_VALUE_F32] = {"float32"},
    [TK_VALUE_F64] = {"float64"},
    [TK_VALUE_BOOL] = {"boolean"},
    [TK_VALUE_STRING] = {"str"},
};

tk_literal tk_literal_like(const char *key, const tk_value *value)
{
    bool is_list = value->type == TK_VALUE_ARRAY;
    return (tk_literal){key, is_list ? value->item_type : value->type, is_list};
}

tk_value tk_literal_value(const tk_literal *literal)
{
    const char *bytes = literal->bytes.data ? literal->bytes.data : "";
    if (literal->is_list)
        return (tk_value){TK_VALUE_ARRAY, literal->type, literal->count, bytes,
                          literal->bytes.size};
    return (tk_value){literal->type, .data = bytes, .size = literal->bytes.size};
}

static bool spells(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

bool tk_literal_name_type(tk_literal *literal, const char *name, size_t length)
{
    bool is_list = length > 2 && memcmp(name + length - 2, "[]", 2) == 0;
    length -= is_list ? 2 : 0;
    for (tk_value_type type = 0; type < TK_VALUE_TYPE_COUNT; type++) {
        if (type != TK_VALUE_ARRAY && (spells(name, length, tk_value_type_name(type)) ||
                                       spells(name, length, types[type].alias))) {
            literal->type = type;
            literal->is_list = is_list;
            return true;
        }
    }
    return false;
}

static bool refuse(const tk_literal *literal, const char *text, tk_report *report)
{
    tk_value_type type = literal->type;
    tk_label takes =
        types[type].most
            ? tk_label_format("a whole number from %" PRId64 " to %" PRIu64, types[type].least,
                              types[type].most)
            : tk_label_format("%s", type == TK_VALUE_BOOL     ? "true or false"
                                    : type == TK_VALUE_STRING ? "UTF-8 text, quoted in a JSON list"
                                    : type == TK_VALUE_ARRAY  ? "lists, which cannot be edited"
                                                              : "a number in its range, as 1.5e-6");
    return TK_FAIL(
        report, "usage.value", tk_at_key(literal->key),
        "'%.80s' does not fit %s%s, whose type %s takes %s. Correct the value, or give "
        "another type as KEY=TYPE:VALUE.",
        text, literal->is_list ? tk_label_format("item %" PRIu64 " of ", literal->count).text : "",
        literal->key, tk_value_type_name(type), takes.text);
}

static bool push(tk_literal *literal, const void *bytes, size_t size, tk_report *report)
{
    bool has_length = literal->is_list && literal->type == TK_VALUE_STRING;
    literal->count++;
    return (!has_length || tk_buffer_append(&literal->bytes, &(uint64_t){size}, 8, report)) &&
           (size == 0 || tk_buffer_append(&literal->bytes, bytes, size, report));
}

/* These read a word of `length` bytes into the low bytes of `bits`. */
static bool read_integer(tk_value_type type, const char *word, size_t length, uint64_t *bits)
{
    size_t sign = *word == '-' || *word == '+';
    errno = 0;
    *bits = strtoull(word + sign, NULL, 10);
    uint64_t limit = *word == '-' ? 0 - (uint64_t)types[type].least : types[type].most;
    if (length == sign || strspn(word + sign, "0123456789") != length - sign || errno != 0 ||
        *bits > limit)
        return false;
    *bits = *word == '-' ? 0 - *bits : *bits;
    return true;
}

static bool read_real(tk_value_type type, const char *word, size_t length, uint64_t *bits)
{
    char *end;
    errno = 0;
    double number = type == TK_VALUE_F32 ? strtof(word, &end) : strtod(word, &end);
    if (type == TK_VALUE_F32)
        memcpy(bits, &(float){(float)number}, sizeof(float));
    else
        memcpy(bits, &number, sizeof number);
    return length > 0 && end == word + length && isfinite(number) && (number != 0 || errno == 0);
}

static bool read_bool(const char *word, size_t length, uint64_t *bits)
{
    *bits = spells(word, length, "true") || spells(word, length, "1");
    return *bits || spells(word, length, "false") || spells(word, length, "0");
}

bool tk_literal_parse_item(tk_literal *literal, const char *text, tk_report *report)
{
    tk_value_type type = literal->type;
    if (type == TK_VALUE_STRING)
        return tk_is_utf8(text) ? push(literal, text, strlen(text), report)
                                : refuse(literal, text, report);
    const char *word = text + strspn(text, BLANKS);
    size_t length = strcspn(word, BLANKS);
    uint64_t bits = 0;
    bool fits = type != TK_VALUE_ARRAY && word[length + strspn(word + length, BLANKS)] == '\0' &&
                (types[type].most        ? read_integer(type, word, length, &bits)
                 : type == TK_VALUE_BOOL ? read_bool(word, length, &bits)
                                         : read_real(type, word, length, &bits));
    return fits ? push(literal, &bits, tk_value_type_width(type), report)
                : refuse(literal, text, report);
}

/* Text that reads back as the same value. */
static tk_label spell(const tk_value *item)
{
    int64_t integer;
    uint64_t natural;
    double real;
    if (tk_value_uint(item, &natural))
        return tk_label_format("%" PRIu64, natural);
    if (tk_value_int(item, &integer))
        return tk_label_format("%" PRId64, integer);
    if (tk_value_real(item, &real))
        return tk_label_format("%.17g", real);
    if (item->type == TK_VALUE_BOOL)
        return tk_label_format("%d", tk_value_is_true(item));
    return tk_text_label(item);
}

bool tk_literal_add(tk_literal *literal, const tk_value *item, tk_report *report)
{
    if (item->type == TK_VALUE_ARRAY)
        return refuse(literal, "[...]", report);
    return item->type == literal->type ? push(literal, item->data, item->size, report)
                                       : tk_literal_parse_item(literal, spell(item).text, report);
}

static bool add_json(tk_literal *literal, const json_t *item, tk_report *report)
{
    bool is_text = literal->type == TK_VALUE_STRING, is_flag = literal->type == TK_VALUE_BOOL;
    if (is_text && json_is_string(item))
        return push(literal, json_string_value(item), json_string_length(item), report);
    if (is_flag && json_is_boolean(item))
        return push(literal, &(uint8_t){json_is_true(item)}, 1, report);

    tk_label text = {""};
    json_dumpb(item, text.text, sizeof text.text - 1, JSON_ENCODE_ANY);
    if (is_text || !json_is_number(item))
        return refuse(literal, text.text, report);
    if (json_is_real(item)) /* so that 2.0 is an integer too */
        text = tk_label_format("%.17g", json_real_value(item));
    return tk_literal_parse_item(literal, text.text, report);
}

bool tk_literal_parse_lines(tk_literal *literal, char *text, tk_report *report)
{
    for (char *line = text, *next; *line; line = next) {
        next = line + strcspn(line, "\n");
        if (*next)
            *next++ = '\0';
        if (!tk_literal_parse_item(literal, line, report))
            return false;
    }
    return true;
}

bool tk_literal_parse(tk_literal *literal, const char *text, tk_report *report)
{
    if (!literal->is_list)
        return tk_literal_parse_item(literal, text, report);
    json_error_t error;
    json_t *list = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (!list && tk_json_lacked_memory(&error)) {
        tk_out_of_memory(report);
        return false;
    }
    bool ok = json_is_array(list) ||
              TK_FAIL(report, "usage.json", tk_at_key(literal->key),
                      "%s takes a JSON list such as [1, 2] or [\"a\", \"b\"], and its value is "
                      "none%s. Give strict JSON, with no comment, trailing comma, NaN or code "
                      "fence, and in a shell put it in single quotes.",
                      literal->key,
                      list ? ""
                           : tk_label_format(" (line %d, column %d: %s)", error.line, error.column,
                                             error.text)
                                 .text);
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = add_json(literal, json_array_get(list, i), report);
    json_decref(list);
    return ok;
}
