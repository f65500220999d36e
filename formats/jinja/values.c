/* What all values have: a truth, an equality, perhaps an order and items. Also dicts and scopes. */
#include "formats/jinja/runtime.h"

const char *tk_jinja_kind_name(value v)
{
    static const struct {
        unsigned kinds;
        const char *name;
    } names[] = {
        {NONE, "none"},
        {BOOL, "a boolean"},
        {INTEGER, "an integer"},
        {REAL, "a float"},
        {STRING, "a string"},
        {LIST, "a list"},
        {TUPLE, "a tuple"},
        {DICT, "a dict"},
        {RANGE, "a range"},
        {VIEW, "a dict's view"},
        {GENERATOR, "a generator"},
        {NAMESPACE, "a namespace"},
        {LOOP, "the loop object"},
        {MACRO | FUNCTION, "a function"},
    };
    for (size_t i = 0; i < TK_COUNT(names); i++)
        if (is(v, names[i].kinds))
            return names[i].name;
    return "an undefined value";
}

bool tk_jinja_require(renderer *r, value v, unsigned kinds, const char *user)
{
    if (is(v, kinds))
        return !r->has_failed;
    if (is(v, UNDEFINED))
        tk_jinja_raise(r, "'%.60s' is undefined, and %s needs it", v.text, user);
    else
        (is(v, LOOP) ? tk_jinja_refuse : tk_jinja_raise)(r, "%s on %s", user,
                                                         tk_jinja_kind_name(v));
    return false;
}

bool tk_jinja_require_text(renderer *r, value v, const char *user)
{
    if (v.is_markup)
        tk_jinja_refuse(r, "%s on a string that is marked safe", user);
    return tk_jinja_require(r, v, STRING, user);
}

bool tk_jinja_is_true(value v)
{
    return is(v, WHOLE)   ? v.integer != 0
           : is(v, REAL)  ? v.real != 0
           : is(v, SIZED) ? v.count > 0
                          : v.kind != NONE && v.kind != ABSENT;
}

double tk_jinja_real(renderer *r, value number)
{
    const int64_t exact = (int64_t)1 << 53;
    if (is(number, REAL))
        return number.real;
    if (number.integer > exact || number.integer < -exact)
        tk_jinja_refuse(r, "an integer beyond 53 bits as a float");
    return (double)number.integer;
}

int tk_jinja_order(renderer *r, value a, value b)
{
    if (is(a, WHOLE) && is(b, WHOLE))
        return (a.integer > b.integer) - (a.integer < b.integer);
    if (is(a, NUMBER) && is(b, NUMBER)) {
        double x = tk_jinja_real(r, a), y = tk_jinja_real(r, b);
        return (x > y) - (x < y);
    }
    if (is(a, STRING) && is(b, STRING)) { /* UTF-8 sorts as its code points do */
        size_t shared = tk_min(a.count, b.count);
        int order = tk_jinja_spend_on_text(r, shared) ? memcmp(a.text, b.text, shared) : 0;
        return order ? order : (a.count > b.count) - (a.count < b.count);
    }
    bool python_may = a.kind == b.kind || (is(a, VIEW) && is(b, VIEW));
    (python_may ? tk_jinja_refuse : tk_jinja_raise)(r, "a comparison of %s with %s",
                                                    tk_jinja_kind_name(a), tk_jinja_kind_name(b));
    return 0;
}

static bool have_equal_items(renderer *r, value a, value b)
{
    if (a.count != b.count || !tk_jinja_enter(r))
        return false;
    bool same = true;
    for (size_t i = 0; same && i < a.count; i++)
        same = is(a, DICT) ? tk_jinja_equal(r, a.items[i].items[1],
                                            tk_jinja_lookup(r, b, a.items[i].items[0]))
                           : tk_jinja_equal(r, a.items[i], b.items[i]);
    r->depth--;
    return same;
}

bool tk_jinja_equal(renderer *r, value a, value b)
{
    if (!tk_jinja_spend(r, 1))
        return false;
    if (is(a, NUMBER) && is(b, NUMBER))
        return tk_jinja_order(r, a, b) == 0;
    if (a.kind != b.kind)
        return false;
    if (is(a, STRING))
        return a.count == b.count && tk_jinja_order(r, a, b) == 0;
    if (is(a, LIST | TUPLE | RANGE | DICT))
        return have_equal_items(r, a, b);
    if (!is(a, NONE | UNDEFINED))
        tk_jinja_refuse(r, "== on %s", tk_jinja_kind_name(a));
    return true;
}

value tk_jinja_items(renderer *r, value v)
{
    if (!tk_jinja_require(r, v, ITERABLE, "iteration") || is(v, UNDEFINED))
        return (value){LIST};
    if (is(v, GENERATOR)) {
        if (v.generator->is_spent)
            tk_jinja_refuse(r, "a generator for a second time");
        v.generator->is_spent = true;
        return v.generator->items;
    }
    if (!is(v, STRING | DICT))
        return (value){LIST, .count = v.count, .items = v.items};
    size_t mark = r->items.size;
    for (size_t at = 0, size = 1; at < v.count && !r->has_failed; at += size) {
        size = is(v, STRING) ? tk_jinja_character_size(v.text + at) : 1;
        tk_jinja_push(r, is(v, STRING) ? string_of(v.text + at, size) : v.items[at].items[0]);
    }
    return tk_jinja_take_items(r, mark, LIST);
}

value tk_jinja_pair(renderer *r, value key, value member)
{
    static const value nothing[] = {{NONE}, {NONE}};
    const value *both = tk_jinja_keep(r, (value[]){key, member}, 2 * sizeof key);
    return (value){TUPLE, .count = 2, .items = both ? both : nothing};
}

static size_t position_of(renderer *r, const value *pairs, size_t count, value key)
{
    for (size_t i = 0; i < count && !r->has_failed; i++)
        if (tk_jinja_equal(r, pairs[i].items[0], key))
            return i;
    return TK_ABSENT;
}

value tk_jinja_lookup(renderer *r, value dict, value key)
{
    size_t at = position_of(r, dict.items, dict.count, key);
    return at == TK_ABSENT ? (value){ABSENT} : dict.items[at].items[1];
}

value tk_jinja_take_dict(renderer *r, size_t mark)
{
    value given = tk_jinja_take_items(r, mark, LIST);
    value *pairs = tk_jinja_keep(r, NULL, given.count * sizeof *pairs);
    size_t count = 0;
    for (size_t i = 0; pairs && i < given.count; i++) {
        const value *pair = given.items[i].items;
        if (!is(pair[0], SCALAR))
            tk_jinja_refuse(r, "%s as a key", tk_jinja_kind_name(pair[0]));
        size_t at = position_of(r, pairs, count, pair[0]);
        if (at == TK_ABSENT)
            pairs[count++] = given.items[i];
        else
            pairs[at] = tk_jinja_pair(r, pairs[at].items[0], pair[1]);
    }
    return (value){DICT, .count = count, .items = pairs};
}

value tk_jinja_from_json(renderer *r, const json_t *json)
{
    if (json_is_string(json))
        return string_of(json_string_value(json), json_string_length(json));
    if (json_is_number(json))
        return json_is_real(json) ? (value){REAL, .real = json_real_value(json)}
                                  : integer_of(json_integer_value(json));
    if (json_is_boolean(json))
        return boolean_of(json_is_true(json));
    if (json_is_null(json) || !tk_jinja_enter(r))
        return (value){NONE};
    size_t mark = r->items.size;
    const char *name;
    json_t *member;
    for (size_t i = 0; i < json_array_size(json); i++)
        tk_jinja_push(r, tk_jinja_from_json(r, json_array_get(json, i)));
    json_object_foreach((json_t *)json, name, member)
        tk_jinja_push(r, tk_jinja_pair(r, word_of(name), tk_jinja_from_json(r, member)));
    r->depth--;
    return tk_jinja_take_items(r, mark, json_is_array(json) ? LIST : DICT);
}

binding *tk_jinja_binding(renderer *r, const scope *s, const char *name)
{
    for (binding *b = s->bindings; b && tk_jinja_spend(r, 1); b = b->next)
        if (strcmp(b->name, name) == 0)
            return b;
    return NULL;
}

void tk_jinja_bind(renderer *r, scope *s, const char *name, value v)
{
    binding *b = tk_jinja_binding(r, s, name);
    if (b)
        b->value = v;
    else if ((b = tk_jinja_keep(r, &(binding){name, v, s->bindings}, sizeof *b)))
        s->bindings = b;
}
