/* Python's binary operators. Integers have 64 bits here, and a result beyond them is refused. */
#include "formats/jinja/runtime.h"

#include <math.h>

static const char *const symbols[] = {
    [OP_ADD] = "+",    [OP_SUBTRACT] = "-",      [OP_MULTIPLY] = "*",  [OP_POWER] = "**",
    [OP_DIVIDE] = "/", [OP_FLOOR_DIVIDE] = "//", [OP_REMAINDER] = "%",
};

static value on_integers(renderer *r, operation op, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool overflows = op == OP_ADD        ? __builtin_add_overflow(a, b, &result)
                     : op == OP_SUBTRACT ? __builtin_sub_overflow(a, b, &result)
                     : op == OP_MULTIPLY ? __builtin_mul_overflow(a, b, &result)
                                         : a == INT64_MIN;
    if (overflows)
        return tk_jinja_refuse(r, "an integer beyond 64 bits");
    if (op != OP_FLOOR_DIVIDE && op != OP_REMAINDER)
        return integer_of(result);
    if (b == 0)
        return tk_jinja_raise(r, "a division by zero");
    bool rounds_up = a % b != 0 && (a < 0) != (b < 0); /* as C does, where Python rounds down */
    return integer_of(op == OP_FLOOR_DIVIDE ? a / b - rounds_up : a % b + (rounds_up ? b : 0));
}

static value on_numbers(renderer *r, operation op, value a, value b)
{
    if (is(a, WHOLE) && is(b, WHOLE) && op != OP_DIVIDE && op != OP_POWER)
        return on_integers(r, op, a.integer, b.integer);
    if (op == OP_POWER || op == OP_FLOOR_DIVIDE || op == OP_REMAINDER)
        return tk_jinja_refuse(r, "the operator %s%s", symbols[op],
                               op == OP_POWER ? "" : " on a float");
    double x = tk_jinja_real(r, a), y = tk_jinja_real(r, b);
    if (op == OP_DIVIDE && y == 0)
        return tk_jinja_raise(r, "a division by zero");
    double z = op == OP_ADD ? x + y : op == OP_SUBTRACT ? x - y : op == OP_MULTIPLY ? x * y : x / y;
    return isfinite(z) ? (value){REAL, .real = z} : tk_jinja_refuse(r, "an infinite float");
}

static void put_as_html(renderer *r, value text)
{
    static const char specials[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    for (size_t i = 0; i < text.count && !r->has_failed; i++) {
        const char *special = memchr(specials, text.text[i], TK_COUNT(entities));
        if (special)
            tk_jinja_put_word(r, entities[special - specials]);
        else
            tk_jinja_put(r, text.text + i, 1);
    }
}

/* Strings, lists or tuples of one kind, end to end and `times` over. */
static value chain(renderer *r, const value *parts, size_t count, int64_t times)
{
    bool is_text = is(parts[0], STRING),
         is_markup = parts[0].is_markup || parts[count - 1].is_markup;
    size_t mark = is_text ? r->text.size : r->items.size;
    for (; times > 0 && tk_jinja_spend(r, 1); times--) {
        for (const value *part = parts; part < parts + count; part++) {
            if (is_markup && !part->is_markup)
                put_as_html(r, *part);
            else if (is_text)
                tk_jinja_put(r, part->text, part->count);
            for (size_t i = 0; !is_text && i < part->count; i++)
                tk_jinja_push(r, part->items[i]);
        }
    }
    value whole =
        is_text ? tk_jinja_take_text(r, mark) : tk_jinja_take_items(r, mark, parts[0].kind);
    whole.is_markup = is_markup;
    return whole;
}

static value arithmetic(renderer *r, operation op, value a, value b)
{
    const unsigned joinable = STRING | LIST | TUPLE;
    if (is(a, NUMBER) && is(b, NUMBER))
        return on_numbers(r, op, a, b);
    if (op == OP_ADD && a.kind == b.kind && is(a, joinable))
        return chain(r, (value[]){a, b}, 2, 1);
    if (op == OP_MULTIPLY && is(a, joinable) && is(b, WHOLE))
        return chain(r, &a, 1, b.integer);
    if (op == OP_MULTIPLY && is(b, joinable) && is(a, WHOLE))
        return chain(r, &b, 1, a.integer);
    if ((op == OP_REMAINDER && is(a, STRING)) || is(a, VIEW) || is(b, VIEW))
        return tk_jinja_refuse(r, "the operator %s on %s", symbols[op], tk_jinja_kind_name(a));
    if (is(a, UNDEFINED) || is(b, UNDEFINED))
        return tk_jinja_raise(r, "'%.60s' is undefined, and %s needs it",
                              is(a, UNDEFINED) ? a.text : b.text, symbols[op]);
    return tk_jinja_raise(r, "%s %s %s", tk_jinja_kind_name(a), symbols[op], tk_jinja_kind_name(b));
}

size_t tk_jinja_find(renderer *r, value text, value part, size_t start)
{
    if (part.count == 0)
        return start;
    for (size_t at = start; at + part.count <= text.count; at++) {
        size_t places = text.count - part.count + 1 - at;
        const char *next = memchr(text.text + at, part.text[0], places);
        size_t passed = next ? (size_t)(next - text.text) - at : places;
        at += passed;
        if (!tk_jinja_spend_on_text(r, passed + part.count) || !next)
            break;
        if (memcmp(next, part.text, part.count) == 0)
            return at;
    }
    return TK_ABSENT;
}

static bool contains(renderer *r, value whole, value part)
{
    if (is(whole, STRING))
        return tk_jinja_require(r, part, STRING, "a search of a string") &&
               tk_jinja_find(r, whole, part, 0) != TK_ABSENT;
    if (!tk_jinja_require(r, whole, ITERABLE, "'in'"))
        return false;
    if (is(whole, DICT | VIEW) && !is(part, SCALAR | UNDEFINED))
        tk_jinja_refuse(r, "%s as a key", tk_jinja_kind_name(part));
    if (is(whole, DICT))
        return tk_jinja_lookup(r, whole, part).kind != ABSENT;
    value items = tk_jinja_items(r, whole);
    for (size_t i = 0; i < items.count && !r->has_failed; i++)
        if (tk_jinja_equal(r, items.items[i], part))
            return true;
    return false;
}

static value concatenate(renderer *r, value a, value b)
{
    size_t mark = r->text.size;
    tk_jinja_print(r, a);
    tk_jinja_print(r, b);
    return tk_jinja_take_text(r, mark);
}

value tk_jinja_operate(renderer *r, operation op, value a, value b)
{
    switch (op) {
    case OP_CONCATENATE:
        return concatenate(r, a, b);
    case OP_EQUAL:
    case OP_UNEQUAL:
        return boolean_of(tk_jinja_equal(r, a, b) == (op == OP_EQUAL));
    case OP_LESS:
    case OP_AT_LEAST:
        return boolean_of((tk_jinja_order(r, a, b) < 0) == (op == OP_LESS));
    case OP_GREATER:
    case OP_AT_MOST:
        return boolean_of((tk_jinja_order(r, a, b) > 0) == (op == OP_GREATER));
    case OP_IN:
    case OP_NOT_IN:
        return boolean_of(contains(r, b, a) == (op == OP_IN));
    default:
        return arithmetic(r, op, a, b);
    }
}
