/* The methods and filters of strings. A filter's input has already been made a string. */
#include "formats/jinja/builtins.h"

#include <errno.h>
#include <stdlib.h>

static value part_of(value text, size_t start, size_t end)
{
    text.text += start;
    text.count = end - start;
    return text;
}

static bool is_among(renderer *r, const char *character, value set)
{
    return tk_jinja_find(r, set, string_of(character, tk_jinja_character_size(character)), 0) !=
           TK_ABSENT;
}

value tk_jinja_strip(renderer *r, const invocation *in)
{
    value text = in->self, set = in->args[0];
    size_t start = 0, end = text.count;
    bool at_start = in->row->variant & AT_START, at_end = in->row->variant & AT_END;
    if (!is_given(set)) {
        start = at_start ? tk_jinja_leading_space(text.text, end) : 0;
        end -= at_end ? tk_jinja_trailing_space(text.text + start, end - start) : 0;
        tk_jinja_spend(r, text.count - (end - start));
    } else if (tk_jinja_require_text(r, text, "strip") &&
               tk_jinja_require(r, set, STRING, "strip")) {
        while (at_start && start < end && is_among(r, text.text + start, set))
            start += tk_jinja_character_size(text.text + start);
        while (at_end && start < end &&
               is_among(r, text.text + tk_jinja_last_character(text.text, end), set))
            end = tk_jinja_last_character(text.text, end);
    }
    return part_of(text, start, end);
}

/* How many times to split or replace. Python takes a negative number for no limit. */
static uint64_t limit_of(renderer *r, value count)
{
    bool has_limit = count.kind != ABSENT && tk_jinja_require(r, count, WHOLE, "a count");
    return has_limit && count.integer >= 0 ? (uint64_t)count.integer : UINT64_MAX;
}

static void push_words(renderer *r, value text, uint64_t splits)
{
    size_t at = 0;
    tk_jinja_spend(r, text.count);
    while (!r->has_failed &&
           (at += tk_jinja_leading_space(text.text + at, text.count - at)) < text.count) {
        size_t end = splits-- > 0 ? at : text.count;
        while (end < text.count && tk_jinja_leading_space(text.text + end, 1) == 0)
            end += tk_jinja_character_size(text.text + end);
        tk_jinja_push(r, part_of(text, at, end));
        at = end;
    }
}

value tk_jinja_split(renderer *r, const invocation *in)
{
    value text = in->self, separator = in->args[0];
    uint64_t splits = limit_of(r, in->args[1]);
    size_t mark = r->items.size, at = 0;
    if (!tk_jinja_require_text(r, text, "split"))
        return tk_jinja_stop(r);
    if (!is_given(separator)) {
        push_words(r, text, splits);
    } else if (tk_jinja_require(r, separator, STRING, "split")) {
        if (separator.count == 0)
            return tk_jinja_raise(r, "a split at an empty string");
        for (size_t end; splits-- > 0 && (end = tk_jinja_find(r, text, separator, at)) != TK_ABSENT;
             at = end + separator.count)
            tk_jinja_push(r, part_of(text, at, end));
        tk_jinja_push(r, part_of(text, at, text.count));
    }
    return tk_jinja_take_items(r, mark, LIST);
}

/* startswith and endswith, which take a string or a tuple of them. */
value tk_jinja_has_affix(renderer *r, const invocation *in)
{
    value text = in->self;
    value choices =
        is(in->args[0], TUPLE) ? in->args[0] : (value){TUPLE, .count = 1, .items = in->args};
    for (size_t i = 0;
         i < choices.count && tk_jinja_require(r, choices.items[i], STRING, in->row->name); i++) {
        size_t size = tk_min(choices.items[i].count, text.count);
        size_t start = in->row->variant == AT_START ? 0 : text.count - size;
        if (tk_jinja_equal(r, part_of(text, start, start + size), choices.items[i]))
            return boolean_of(true);
    }
    return boolean_of(false);
}

value tk_jinja_replace(renderer *r, const invocation *in)
{
    value text = in->self, old = in->args[0], new = in->args[1];
    uint64_t times = limit_of(r, in->args[2]);
    if (!tk_jinja_require_text(r, text, "replace") ||
        !tk_jinja_require(r, old, STRING, "replace") ||
        !tk_jinja_require(r, new, STRING, "replace"))
        return tk_jinja_stop(r);
    if (old.count == 0)
        return tk_jinja_refuse(r, "a replacement of the empty string");
    size_t mark = r->text.size, at = 0;
    for (size_t end; times-- > 0 && (end = tk_jinja_find(r, text, old, at)) != TK_ABSENT;
         at = end + old.count) {
        tk_jinja_print(r, part_of(text, at, end));
        tk_jinja_print(r, new);
    }
    tk_jinja_print(r, part_of(text, at, text.count));
    return tk_jinja_take_text(r, mark);
}

value tk_jinja_recase(renderer *r, const invocation *in)
{
    value text = in->self;
    if (in->row->variant != TO_CAPITALIZED || text.count == 0)
        return tk_jinja_change_case(r, text, in->row->variant == TO_UPPER);
    size_t first = tk_jinja_character_size(text.text);
    if (first > 1 && tk_jinja_is_in_class(r, text.text, MAY_BE_UPPER)) /* a title case may differ */
        return tk_jinja_refuse(r, "a change of case beyond ASCII");
    value start = tk_jinja_change_case(r, part_of(text, 0, first), true);
    return tk_jinja_operate(r, OP_ADD, start,
                            tk_jinja_change_case(r, part_of(text, first, text.count), false));
}

/* Only with empty fields, {}. */
value tk_jinja_format(renderer *r, const invocation *in)
{
    value text = in->self, given = in->call.given;
    size_t mark = r->text.size, used = 0;
    tk_jinja_require_text(r, text, "format");
    for (size_t at = 0; at < text.count && !r->has_failed; at++) {
        char c = text.text[at];
        bool is_brace = c == '{' || c == '}';
        int next = is_brace && ++at < text.count ? text.text[at] : 0;
        if (!is_brace || next == c)
            tk_jinja_put(r, &c, 1);
        else if (c != '{' || next != '}')
            tk_jinja_refuse(r, "format with a field other than {}");
        else if (used == given.count)
            tk_jinja_raise(r, "format has too few arguments");
        else
            tk_jinja_print(r, given.items[used++]);
    }
    return tk_jinja_take_text(r, mark);
}

value tk_jinja_indentation(renderer *r, value width)
{
    return is(width, STRING) ? width : tk_jinja_operate(r, OP_MULTIPLY, word_of(" "), width);
}

value tk_jinja_indent(renderer *r, const invocation *in)
{
    static const char *const other_line_ends[] = {"\r",   "\v",       "\f",     "\x1C",  "\x1D",
                                                  "\x1E", "\xC2\x85", "\u2028", "\u2029"};
    value text = in->self;
    value margin =
        tk_jinja_indentation(r, in->args[0].kind == ABSENT ? integer_of(4) : in->args[0]);
    if (!tk_jinja_require_text(r, text, "indent") || !tk_jinja_require_text(r, margin, "indent"))
        return tk_jinja_stop(r);
    for (size_t i = 0; i < TK_COUNT(other_line_ends); i++)
        if (tk_jinja_find(r, text, word_of(other_line_ends[i]), 0) != TK_ABSENT)
            return tk_jinja_refuse(r, "indent on line ends other than LF");
    size_t mark = r->text.size;
    for (size_t at = 0, end = 0; at <= text.count && !r->has_failed; at = end + 1) {
        end = tk_min(tk_jinja_find(r, text, word_of("\n"), at), text.count);
        if (at == 0 ? tk_jinja_is_true(in->args[1]) : end > at || tk_jinja_is_true(in->args[2]))
            tk_jinja_print(r, margin);
        tk_jinja_print(r, part_of(text, at, tk_min(end + 1, text.count)));
    }
    return tk_jinja_take_text(r, mark);
}

/* A string with no digit is plainly no number. Between that and a plain integer, Python's rules
 * for underscores, exponents and other scripts' digits would decide. */
static value parse_integer(renderer *r, value text, value fallback)
{
    const char *copy = tk_jinja_keep(r, text.text, text.count);
    bool may_be_number = false;
    for (size_t i = 0; i < text.count; i++)
        may_be_number |= (text.text[i] >= '0' && text.text[i] <= '9') || (text.text[i] & 0x80);
    if (!copy || !may_be_number)
        return fallback;
    char *end;
    errno = 0;
    int64_t number = strtoll(copy, &end, 10);
    if (errno || end == copy || end + strspn(end, " \n") != copy + text.count)
        return tk_jinja_refuse(r, "int on the string '%.20s'", copy);
    return integer_of(number);
}

value tk_jinja_to_int(renderer *r, const invocation *in)
{
    value v = in->self, fallback = in->args[0].kind == ABSENT ? integer_of(0) : in->args[0];
    if (is(v, STRING))
        return parse_integer(r, v, fallback);
    if (is(v, REAL))
        return v.real > -9e18 && v.real < 9e18 ? integer_of((int64_t)v.real)
                                               : tk_jinja_refuse(r, "an integer beyond 64 bits");
    if (is(v, UNDEFINED))
        tk_jinja_require(r, v, NUMBER, "int");
    return is(v, WHOLE) ? integer_of(v.integer) : fallback;
}

/* The directives that every C library has. The first few are numbers. GCC objects to %y, so
 * that is the end of a second %Y. */
enum { DATE_NUMBERS = 7 };
#define DATE_LETTERS "dHIjmMSYyaAbBp%"
#define DATE_FIELDS "%d|%H|%I|%j|%m|%M|%S|%Y|%Y|%a|%A|%b|%B|%p|%%|"

static void put_date_field(renderer *r, size_t index, bool drops_zeros)
{
    char fields[128];
    const char *field = fields;
    strftime(fields, sizeof fields, DATE_FIELDS, r->now);
    for (size_t i = 0; i < index; i++)
        field += strcspn(field, "|") + 1;
    field += DATE_LETTERS[index] == 'y' ? strcspn(field, "|") - 2 : 0;
    while (drops_zeros && field[0] == '0' && field[1] != '|')
        field++;
    tk_jinja_put(r, field, strcspn(field, "|"));
}

value tk_jinja_strftime(renderer *r, const invocation *in)
{
    static const char letters[] = DATE_LETTERS;
    value format = in->args[0];
    size_t mark = r->text.size;
    tk_jinja_require(r, format, STRING, in->row->name);
    for (size_t at = 0; !r->has_failed && at < format.count; at++) {
        const char *c = format.text + at;
        if (*c != '%' && *c != '\0') {
            tk_jinja_put(r, c, 1);
            continue;
        }
        bool is_bare = at + 1 < format.count && c[1] == '-';
        at += 1 + is_bare;
        const char *letter =
            *c && at < format.count
                ? memchr(letters, format.text[at], is_bare ? DATE_NUMBERS : sizeof letters - 1)
                : NULL;
        if (letter)
            put_date_field(r, (size_t)(letter - letters), is_bare);
        else
            tk_jinja_refuse(r, "the date format '%.*s'", (int)tk_min(format.count, 40),
                            format.text);
    }
    return tk_jinja_take_text(r, mark);
}
