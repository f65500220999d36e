/* Values as text: Python's str(), which shows the items of a list by repr(), and json.dumps. */
#include "formats/jinja/builtins.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A positive number as digits × 10^exponent. */
typedef struct decimal {
    uint64_t digits;
    int exponent;
} decimal;

static bool reads_as(decimal d, double number)
{
    return strtod(tk_label_format("%" PRIu64 "e%d", d.digits, d.exponent).text, NULL) == number;
}

/* The fewest digits that read back as the number. Above a power of two, floats lie farther apart
 * than below it, so there the next decimal up may read back where the nearest does not. */
static decimal shortest(double number)
{
    for (int places = 0;; places++) {
        tk_label text = tk_label_format("%.*e", places, number);
        decimal d = {0};
        const char *c = text.text;
        for (; *c != 'e'; c++)
            d.digits = *c >= '0' && *c <= '9' ? 10 * d.digits + (uint64_t)(*c - '0') : d.digits;
        d.exponent = (int)strtol(c + 1, NULL, 10) - places;
        decimal above = {d.digits + 1, d.exponent};
        if (places == 16 || reads_as(d, number) || reads_as(above, number))
            return places == 16 || reads_as(d, number) ? d : above;
    }
}

static tk_label real_label(double number)
{
    static const char zeros[] = "0000000000000000";
    decimal d = shortest(fabs(number));
    tk_label digits = tk_label_format("%" PRIu64, d.digits);
    const char *sign = signbit(number) ? "-" : "", *all = digits.text;
    int count = (int)strlen(all), whole = count + d.exponent; /* digits before the point */
    if (whole > 16 || whole < -3)
        return tk_label_format("%s%c%s%se%+03d", sign, *all, count > 1 ? "." : "", all + 1,
                               whole - 1);
    if (whole <= 0)
        return tk_label_format("%s0.%.*s%s", sign, -whole, zeros, all);
    return whole >= count ? tk_label_format("%s%s%.*s.0", sign, all, whole - count, zeros)
                          : tk_label_format("%s%.*s.%s", sign, whole, all, all + whole);
}

static void put_constant(renderer *r, value v, bool as_json)
{
    enum { STEPS_FOR_A_REAL = 500 };
    if (is(v, NONE))
        tk_jinja_put_word(r, as_json ? "null" : "None");
    else if (is(v, BOOL))
        tk_jinja_put_word(r,
                          v.integer ? (as_json ? "true" : "True") : (as_json ? "false" : "False"));
    else if (is(v, INTEGER))
        tk_jinja_put_word(r, tk_label_format("%" PRId64, v.integer).text);
    else if (tk_jinja_spend(r, STEPS_FOR_A_REAL))
        tk_jinja_put_word(r, real_label(v.real).text);
}

typedef enum quoting { AS_PYTHON, AS_JSON, AS_ASCII_JSON } quoting;

static bool needs_number(renderer *r, const char *character, uint32_t code, quoting style)
{
    if (code < 0x7F || style != AS_PYTHON)
        return code < ' ' || (code >= 0x7F && style == AS_ASCII_JSON);
    if (!tk_jinja_is_in_class(r, character, UNPRINTABLE))
        return false;
    if (tk_jinja_is_in_class(r, character, UNASSIGNED)) /* Python's Unicode may be newer */
        tk_jinja_refuse(r, "repr() of the unassigned character U+%04X", code);
    return true;
}

static tk_label numbered_escape(uint32_t code, quoting style)
{
    if (code > 0xFFFF)
        return style == AS_PYTHON ? tk_label_format("\\U%08x", code)
                                  : tk_label_format("\\u%04x\\u%04x", 0xD7C0 + (code >> 10),
                                                    0xDC00 + (code & 0x3FF));
    return style == AS_PYTHON && code <= 0xFF ? tk_label_format("\\x%02x", code)
                                              : tk_label_format("\\u%04x", code);
}

static void put_quoted(renderer *r, value text, quoting style)
{
    static const char specials[] = "\\\n\r\t\b\f", letters[] = "\\nrtbf";
    size_t special_count = style == AS_PYTHON ? 4 : 6;
    bool is_double = style != AS_PYTHON ||
                     (memchr(text.text, '\'', text.count) && !memchr(text.text, '"', text.count));
    char quote = is_double ? '"' : '\'';
    tk_jinja_put(r, &quote, 1);
    for (size_t at = 0, size; at < text.count && !r->has_failed; at += size) {
        const char *c = text.text + at, *special = memchr(specials, *c, special_count);
        uint32_t code = 0;
        size = tk_utf8_decode(c, text.count - at, &code);
        if (special || *c == quote)
            tk_jinja_put(r, (char[]){'\\', (char)(special ? letters[special - specials] : quote)},
                         2);
        else if (needs_number(r, c, code, style))
            tk_jinja_put_word(r, numbered_escape(code, style).text);
        else
            tk_jinja_put(r, c, size);
    }
    tk_jinja_put(r, &quote, 1);
}

static void put_repr(renderer *r, value v)
{
    if (is(v, STRING) && tk_jinja_require_text(r, v, "repr()"))
        put_quoted(r, v, AS_PYTHON);
    else if (is(v, UNDEFINED))
        tk_jinja_put_word(r, "Undefined");
    else
        tk_jinja_print(r, v);
}

static void put_container(renderer *r, value v)
{
    const char *brackets = is(v, LIST) ? "[]" : is(v, TUPLE) ? "()" : "{}";
    tk_jinja_put(r, brackets, 1);
    for (size_t i = 0; i < v.count && !r->has_failed; i++) {
        tk_jinja_put_word(r, i > 0 ? ", " : "");
        if (is(v, DICT)) {
            put_repr(r, v.items[i].items[0]);
            tk_jinja_put_word(r, ": ");
        }
        put_repr(r, is(v, DICT) ? v.items[i].items[1] : v.items[i]);
    }
    tk_jinja_put_word(r, is(v, TUPLE) && v.count == 1 ? "," : "");
    tk_jinja_put(r, brackets + 1, 1);
}

void tk_jinja_print(renderer *r, value v)
{
    if (is(v, STRING)) {
        tk_jinja_put(r, v.text, v.count);
    } else if (is(v, SCALAR)) {
        put_constant(r, v, false);
    } else if (!is(v, LIST | TUPLE | DICT | UNDEFINED)) {
        tk_jinja_refuse(r, "%s as text", tk_jinja_kind_name(v));
    } else if (!is(v, UNDEFINED) && tk_jinja_enter(r)) {
        put_container(r, v);
        r->depth--;
    }
}

value tk_jinja_string(renderer *r, value v)
{
    if (is(v, STRING))
        return v;
    size_t mark = r->text.size;
    tk_jinja_print(r, v);
    return tk_jinja_take_text(r, mark);
}

static void start_line(renderer *r, const json_style *style, size_t level)
{
    if (style->indent.kind == ABSENT)
        return;
    tk_jinja_put_word(r, "\n");
    for (; level > 0 && tk_jinja_spend(r, 1); level--)
        tk_jinja_print(r, style->indent);
}

static void put_json_key(renderer *r, value key, const json_style *style)
{
    const char *quote = is(key, STRING) ? "" : "\"";
    tk_jinja_put_word(r, quote);
    tk_jinja_print_json(r, key, style, 0);
    tk_jinja_put_word(r, quote);
    tk_jinja_print(r, style->colon);
}

static void put_json_container(renderer *r, value v, const json_style *style, size_t level)
{
    value items = is(v, DICT) && style->sorts_keys ? tk_jinja_sorted_pairs(r, v) : v;
    tk_jinja_put_word(r, is(v, DICT) ? "{" : "[");
    for (size_t i = 0; i < items.count && !r->has_failed; i++) {
        if (i > 0)
            tk_jinja_print(r, style->comma);
        start_line(r, style, level + 1);
        if (is(v, DICT))
            put_json_key(r, items.items[i].items[0], style);
        tk_jinja_print_json(r, is(v, DICT) ? items.items[i].items[1] : items.items[i], style,
                            level + 1);
    }
    if (items.count > 0)
        start_line(r, style, level);
    tk_jinja_put_word(r, is(v, DICT) ? "}" : "]");
}

void tk_jinja_print_json(renderer *r, value v, const json_style *style, size_t level)
{
    if (is(v, STRING)) {
        put_quoted(r, v, style->only_ascii ? AS_ASCII_JSON : AS_JSON);
    } else if (is(v, SCALAR)) {
        put_constant(r, v, true);
    } else if (tk_jinja_require(r, v, LIST | TUPLE | DICT, "tojson") && tk_jinja_enter(r)) {
        put_json_container(r, v, style, level);
        r->depth--;
    }
}
