/* Turns typed text into the bytes of a GGUF value. A number that does not fit its type is refused,
 * and never wrapped or cut. */
#include "convert/edit/literal.h"

#include "core/bytes.h"
#include "core/text/textfile.h"
#include "gguf/names.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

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

bool tk_literal_refuse(const tk_literal *literal, const char *text, tk_report *report)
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
        "'%.80s' does not fit %s%s, whose type %s takes %s. Correct the value, or give another "
        "type as KEY=TYPE:VALUE.",
        text, literal->is_list ? tk_label_format("item %" PRIu64 " of ", literal->count).text : "",
        literal->key, tk_value_type_name(type), takes.text);
}

bool tk_literal_push(tk_literal *literal, const void *bytes, size_t size, tk_report *report)
{
    bool has_length = literal->is_list && literal->type == TK_VALUE_STRING;
    if (literal->count++ == TK_MAX_LIST_ITEMS && literal->is_typed_in)
        return TK_FAIL(report, "limit.list", tk_at_key(literal->key),
                       "The list for %s has over %d items, far more than any vocabulary. Check "
                       "that this is the right file.",
                       literal->key, TK_MAX_LIST_ITEMS);
    return (!has_length || tk_buffer_append(&literal->bytes, &(uint64_t){size}, 8, report)) &&
           (size == 0 || tk_buffer_append(&literal->bytes, bytes, size, report));
}

/* Like read_real and read_bool, this reads a word of `length` bytes into the low bytes of
 * `bits`. */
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
    bool is_in_range = errno == 0 || (isfinite(number) && number != 0);
    return length > 0 && end == word + length && is_in_range;
}

/* Warns if the stored number does not print as the one given. 0.1 has no exact f32 but prints as
 * 0.1, and so passes; 16777217 prints as another number. */
static void warn_of_rounding(const tk_literal *literal, const char *word, uint64_t bits,
                             tk_report *report)
{
    tk_value value = {literal->type, .data = (const char *)&bits,
                      .size = tk_value_type_width(literal->type)};
    double stored = 0;
    long double given = strtold(word, NULL);
    if (!tk_value_real(&value, &stored) || !isfinite(stored) || stored == given)
        return;
    for (int digits = 6; digits <= 21; digits++)
        if (strtold(tk_label_format("%.*g", digits, stored).text, NULL) == given)
            return;
    tk_warning(report, "edit.rounded", tk_at_key(literal->key),
               "%.*s has more digits than %s holds, so %s gets %s. Give that number, or choose a "
               "wider type.",
               (int)tk_min(strcspn(word, TK_BLANKS), 80), word, tk_value_type_name(literal->type),
               literal->key, tk_number_label(&value).text);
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
        return tk_is_utf8(text) ? tk_literal_push(literal, text, strlen(text), report)
                                : tk_literal_refuse(literal, text, report);
    const char *word = text + strspn(text, TK_BLANKS);
    size_t length = strcspn(word, TK_BLANKS);
    uint64_t bits = 0;
    bool fits = type != TK_VALUE_ARRAY && word[length + strspn(word + length, TK_BLANKS)] == '\0' &&
                (types[type].most        ? read_integer(type, word, length, &bits)
                 : type == TK_VALUE_BOOL ? read_bool(word, length, &bits)
                                         : read_real(type, word, length, &bits));
    if (fits && (type == TK_VALUE_F32 || type == TK_VALUE_F64))
        warn_of_rounding(literal, word, bits, report);
    return fits ? tk_literal_push(literal, &bits, tk_value_type_width(type), report)
                : tk_literal_refuse(literal, text, report);
}

/* The item as text that parses to the same value. For a conversion to f32 it is the shortest such
 * text, as a user would type it. */
static tk_label spell(const tk_value *item, tk_value_type to)
{
    double real;
    if (item->type == TK_VALUE_STRING)
        return tk_text_label(item);
    if (item->type == TK_VALUE_BOOL)
        return tk_label_format("%d", tk_value_is_true(item));
    if (to != TK_VALUE_F32 && !types[item->type].most && tk_value_real(item, &real))
        return tk_label_format("%.17g", real);
    return tk_number_label(item);
}

bool tk_literal_add(tk_literal *literal, const tk_value *item, tk_report *report)
{
    if (item->type == TK_VALUE_ARRAY)
        return tk_literal_refuse(literal, "[...]", report);
    if (item->type == TK_VALUE_STRING && literal->type != item->type &&
        item->size >= sizeof(tk_label))
        return tk_literal_refuse(literal, tk_text_label(item).text, report);
    return item->type == literal->type
               ? tk_literal_push(literal, item->data, item->size, report)
               : tk_literal_parse_item(literal, spell(item, literal->type).text, report);
}
