/* The filters and methods of lists and dicts. Where Jinja gives a generator, its items are all
 * made at once here. That shows only if one that is never reached would fail. */
#include "formats/jinja/builtins.h"

#include <stdlib.h>

value tk_jinja_length(renderer *r, const invocation *in)
{
    value v = in->self;
    size_t count = tk_jinja_require(r, v, SIZED, "length") ? v.count : 0;
    if (is(v, STRING) && tk_jinja_spend_on_text(r, v.count))
        for (size_t i = 0; i < v.count; i++)
            count -= (v.text[i] & 0xC0) == 0x80;
    return integer_of((int64_t)count);
}

/* first and last */
value tk_jinja_end_item(renderer *r, const invocation *in)
{
    bool is_last = in->row->variant == AT_END;
    if (is_last && in->self.is_markup)
        return tk_jinja_refuse(r, "last on a string that is marked safe");
    tk_jinja_require(r, in->self, is_last ? SIZED : ITERABLE, in->row->name);
    value items = tk_jinja_items(r, in->self);
    return items.count > 0 ? items.items[is_last ? items.count - 1 : 0]
                           : undefined("an item of an empty list");
}

static value path_key(renderer *r, value part)
{
    const char *name = tk_jinja_keep(r, part.text, part.count);
    for (size_t i = 0; i < part.count; i++)
        if (part.text[i] & 0x80) /* Python would take other scripts' digits for numbers */
            return tk_jinja_refuse(r, "an attribute's name beyond ASCII");
    bool is_index = name && part.count > 0 && strspn(name, "0123456789") == part.count;
    return is_index ? integer_of(strtoll(name, NULL, 10)) : part;
}

/* Follows a path such as function.name or calls.0. A `fallback` that is given replaces what is
 * undefined. */
static value follow(renderer *r, value item, value path, value fallback)
{
    for (size_t at = 0, end; is_given(path) && at <= path.count && !r->has_failed; at = end + 1) {
        if (is(item, NAMESPACE | LOOP) || !is(path, STRING | INTEGER))
            return tk_jinja_refuse(r, "%s as an attribute of %s", tk_jinja_kind_name(path),
                                   tk_jinja_kind_name(item));
        end = is(path, STRING) ? tk_min(tk_jinja_find(r, path, word_of("."), at), path.count) : 0;
        item = tk_jinja_item(
            r, item, is(path, STRING) ? path_key(r, string_of(path.text + at, end - at)) : path);
        item = is(item, UNDEFINED) && is_given(fallback) ? fallback : item;
    }
    return item;
}

/* The filter prints each item; the method of a separator takes only strings. */
value tk_jinja_join(renderer *r, const invocation *in)
{
    bool is_method = in->row->variant;
    value separator = is_method ? in->self : in->args[0];
    value items = tk_jinja_items(r, is_method ? in->args[0] : in->self);
    separator = separator.kind == ABSENT ? word_of("") : separator;
    if (is_method)
        tk_jinja_require_text(r, separator, "join");
    size_t mark = r->text.size;
    for (size_t i = 0; i < items.count && tk_jinja_spend(r, 1); i++) {
        value item = follow(r, items.items[i], in->args[1], (value){ABSENT});
        if (i > 0)
            tk_jinja_print(r, separator);
        if (!is_method || tk_jinja_require(r, item, STRING, "join"))
            tk_jinja_print(r, item);
    }
    return tk_jinja_take_text(r, mark);
}

/* Applies the filter or the test that the argument `at` names, with the arguments after it. */
static value apply_named(renderer *r, node_kind kind, call c, size_t at, value item)
{
    value name = c.given.items[at];
    const char *text = tk_jinja_require(r, name, STRING, "a filter's or a test's name")
                           ? tk_jinja_keep(r, name.text, name.count)
                           : NULL;
    c.self = item;
    c.given.items += at + 1;
    c.given.count -= at + 1;
    return text ? tk_jinja_apply(r, kind, strlen(text) == name.count ? text : "", c)
                : tk_jinja_stop(r);
}

/* map, select and their kin take whatever is false, even none, for an empty list. */
static value items_if_any(renderer *r, value v)
{
    return tk_jinja_is_true(v) ? tk_jinja_items(r, v) : (value){LIST};
}

value tk_jinja_map(renderer *r, const invocation *in)
{
    value items = items_if_any(r, in->self), keywords = in->call.keywords;
    value path = tk_jinja_lookup(r, keywords, word_of("attribute"));
    value fallback = tk_jinja_lookup(r, keywords, word_of("default"));
    bool has_filter = in->call.given.count > 0;
    if (!has_filter && (path.kind == ABSENT || keywords.count != 1U + (fallback.kind != ABSENT)))
        return tk_jinja_refuse(r, "map with neither a filter nor just an attribute");
    size_t mark = r->items.size;
    for (size_t i = 0; i < items.count && !r->has_failed; i++)
        tk_jinja_push(r, has_filter ? apply_named(r, NODE_FILTER, in->call, 0, items.items[i])
                                    : follow(r, items.items[i], path, fallback));
    return tk_jinja_take_items(r, mark, GENERATOR);
}

/* select, reject, selectattr and rejectattr */
value tk_jinja_select(renderer *r, const invocation *in)
{
    value items = items_if_any(r, in->self), given = in->call.given;
    size_t test_at = in->row->variant & BY_ATTRIBUTE ? 1 : 0, mark = r->items.size;
    if (given.count < test_at)
        return tk_jinja_refuse(r, "%s with no attribute", in->row->name);
    for (size_t i = 0; i < items.count && tk_jinja_spend(r, 1); i++) {
        value tested =
            test_at ? follow(r, items.items[i], given.items[0], (value){ABSENT}) : items.items[i];
        if (given.count > test_at)
            tested = apply_named(r, NODE_TEST, in->call, test_at, tested);
        if (tk_jinja_is_true(tested) == !(in->row->variant & REJECTS))
            tk_jinja_push(r, items.items[i]);
    }
    return tk_jinja_take_items(r, mark, GENERATOR);
}

/* What the items are compared by. */
typedef struct sort_order {
    value path;
    bool heeds_case, is_reversed;
} sort_order;

/* Gives a list of pairs: a key, and its item. */
static value with_keys(renderer *r, value items, sort_order order)
{
    size_t mark = r->items.size;
    if (is(order.path, STRING) && memchr(order.path.text, ',', order.path.count))
        tk_jinja_refuse(r, "an order by several attributes");
    for (size_t i = 0; i < items.count && !r->has_failed; i++) {
        value key = follow(r, items.items[i], order.path, (value){ABSENT});
        if (!is(key, SCALAR | UNDEFINED))
            tk_jinja_refuse(r, "%s as what to sort or tell items by", tk_jinja_kind_name(key));
        key = is(key, STRING) && !order.heeds_case ? tk_jinja_change_case(r, key, false) : key;
        tk_jinja_push(r, tk_jinja_pair(r, key, items.items[i]));
    }
    return tk_jinja_take_items(r, mark, LIST);
}

/* An insertion sort. It is stable, as Python's is, and templates sort a tool's few parameters. */
static value sorted(renderer *r, value items, sort_order order)
{
    value keyed = with_keys(r, items, order);
    value *result = tk_jinja_keep(r, NULL, keyed.count * sizeof *result);
    int sign = order.is_reversed ? -1 : 1;
    for (size_t i = 0; result && i < keyed.count; i++) {
        size_t at = i;
        for (; at > 0 && tk_jinja_spend(r, 1) &&
               sign * tk_jinja_order(r, keyed.items[i].items[0], result[at - 1].items[0]) < 0;
             at--)
            result[at] = result[at - 1];
        result[at] = keyed.items[i];
    }
    for (size_t i = 0; result && i < keyed.count; i++)
        result[i] = result[i].items[1];
    return (value){LIST, .count = result ? keyed.count : 0, .items = result};
}

value tk_jinja_sorted_pairs(renderer *r, value dict)
{
    return sorted(r, dict, (sort_order){integer_of(0), true});
}

value tk_jinja_sort(renderer *r, const invocation *in)
{
    const value *args = in->args;
    return sorted(r, tk_jinja_items(r, in->self),
                  (sort_order){args[2], tk_jinja_is_true(args[1]), tk_jinja_is_true(args[0])});
}

value tk_jinja_dictsort(renderer *r, const invocation *in)
{
    const value *args = in->args;
    bool by_value = tk_jinja_equal(r, args[1], word_of("value"));
    if (!by_value && args[1].kind != ABSENT && !tk_jinja_equal(r, args[1], word_of("key")))
        return tk_jinja_raise(r, "dictsort by neither key nor value");
    if (!tk_jinja_require(r, in->self, DICT, "dictsort"))
        return tk_jinja_stop(r);
    return sorted(
        r, in->self,
        (sort_order){integer_of(by_value), tk_jinja_is_true(args[0]), tk_jinja_is_true(args[2])});
}

/* min and max */
value tk_jinja_extreme(renderer *r, const invocation *in)
{
    value keyed = with_keys(r, tk_jinja_items(r, in->self),
                            (sort_order){in->args[1], tk_jinja_is_true(in->args[0])});
    if (keyed.count == 0)
        return undefined("an item of an empty list");
    const value *best = keyed.items[0].items;
    for (size_t i = 1; i < keyed.count; i++)
        if (tk_jinja_is_true(
                tk_jinja_operate(r, in->row->variant, keyed.items[i].items[0], best[0])))
            best = keyed.items[i].items;
    return best[1];
}

value tk_jinja_unique(renderer *r, const invocation *in)
{
    value keyed = with_keys(r, tk_jinja_items(r, in->self),
                            (sort_order){in->args[1], tk_jinja_is_true(in->args[0])});
    size_t mark = r->items.size;
    for (size_t i = 0; i < keyed.count; i++) {
        value earlier = {DICT, .count = i, .items = keyed.items};
        if (tk_jinja_lookup(r, earlier, keyed.items[i].items[0]).kind == ABSENT)
            tk_jinja_push(r, keyed.items[i].items[1]);
    }
    return tk_jinja_take_items(r, mark, GENERATOR);
}

value tk_jinja_reverse(renderer *r, const invocation *in)
{
    if (is(in->self, STRING))
        return tk_jinja_slice(r, in->self, (value[]){{NONE}, {NONE}, integer_of(-1)});
    value items = tk_jinja_items(r, in->self);
    size_t mark = r->items.size;
    for (size_t i = items.count; i > 0; i--)
        tk_jinja_push(r, items.items[i - 1]);
    return tk_jinja_take_items(r, mark, is(in->self, GENERATOR) ? LIST : GENERATOR);
}

static value parts_of(renderer *r, value dict, unsigned part, value_kind kind)
{
    size_t mark = r->items.size;
    for (size_t i = 0; i < dict.count; i++)
        tk_jinja_push(r, part == PAIRS ? dict.items[i] : dict.items[i].items[part == VALUES]);
    return tk_jinja_take_items(r, mark, kind);
}

/* A dict's methods keys, values and items. */
value tk_jinja_view(renderer *r, const invocation *in)
{
    return parts_of(r, in->self, in->row->variant, VIEW);
}

/* The filter items. */
value tk_jinja_item_pairs(renderer *r, const invocation *in)
{
    return tk_jinja_require(r, in->self, DICT | UNDEFINED, "items")
               ? parts_of(r, in->self, PAIRS, GENERATOR)
               : tk_jinja_stop(r);
}

value tk_jinja_range(renderer *r, const invocation *in)
{
    enum { LONGEST = 100000 }; /* as in Jinja's sandbox */
    size_t count = in->call.given.count, mark = r->items.size, made = 0;
    for (size_t i = 0; i < count; i++)
        if (!tk_jinja_require(r, in->args[i], WHOLE, "range"))
            return tk_jinja_stop(r);
    int64_t at = count > 1 ? in->args[0].integer : 0, stop = in->args[count > 1].integer;
    int64_t step = count > 2 ? in->args[2].integer : 1;
    if (step == 0)
        return tk_jinja_raise(r, "a range with the step 0");
    while ((step > 0 ? at < stop : at > stop) && !r->has_failed) {
        if (made++ == LONGEST)
            tk_jinja_raise(r, "a range of more than %d", LONGEST);
        tk_jinja_push(r, integer_of(at));
        if (__builtin_add_overflow(at, step, &at))
            break;
    }
    return tk_jinja_take_items(r, mark, RANGE);
}
