/* Attributes, items and slices. As in Jinja, a.b tries Python's attribute and then the item, and
 * a['b'] the other way round. So schema.items is the dict's method, even if it has such a key. */
#include "formats/jinja/builtins.h"

static value loop_item(renderer *r, loop *l, size_t index, const char *name)
{
    return tk_jinja_loop_reaches(r, l, index) ? l->taken[index] : undefined(name);
}

static value loop_member(renderer *r, loop *l, const char *name)
{
    int64_t index = (int64_t)l->index;
    bool is_from_1 = !tk_ends_with(name, "0");
    if (strcmp(name, "index") == 0 || strcmp(name, "index0") == 0)
        return integer_of(index + is_from_1);
    if (strcmp(name, "depth") == 0 || strcmp(name, "depth0") == 0)
        return integer_of(is_from_1);
    if (strcmp(name, "first") == 0)
        return boolean_of(index == 0);
    if (strcmp(name, "last") == 0)
        return boolean_of(!tk_jinja_loop_reaches(r, l, l->index + 1));
    if (strcmp(name, "previtem") == 0)
        return index > 0 ? l->taken[index - 1] : undefined(name);
    if (strcmp(name, "nextitem") == 0)
        return loop_item(r, l, l->index + 1, name);
    bool is_reversed = strcmp(name, "revindex") == 0 || strcmp(name, "revindex0") == 0;
    if (!is_reversed && strcmp(name, "length") != 0)
        return tk_jinja_refuse(r, "loop.%.60s", name);
    tk_jinja_loop_reaches(r, l, SIZE_MAX);
    return integer_of((int64_t)l->count - (is_reversed ? index + !is_from_1 : 0));
}

/* Python's attribute alone, or an absent value. */
static value own_attribute(renderer *r, value object, const char *name)
{
    if (is(object, LOOP))
        return loop_member(r, object.loop, name);
    bool is_global = is(object, FUNCTION) && is(object.function->self, NONE);
    if (tk_starts_with(name, "__") || is_global || is(object, RANGE | VIEW | MACRO))
        return tk_jinja_refuse(r, "the attribute '%.60s' of %s", name, tk_jinja_kind_name(object));
    if (!is(object, NAMESPACE))
        return tk_jinja_method(r, object, name);
    const binding *member = tk_jinja_binding(r, object.members, name);
    return member ? member->value : (value){ABSENT};
}

value tk_jinja_attribute(renderer *r, value object, const char *name)
{
    if (is(object, UNDEFINED))
        return tk_jinja_raise(r, "'%.60s' is undefined, so it has no '%.60s'", object.text, name);
    value found = own_attribute(r, object, name);
    if (found.kind == ABSENT && is(object, DICT))
        found = tk_jinja_lookup(r, object, word_of(name));
    return found.kind == ABSENT ? undefined(name) : found;
}

static value item_at(renderer *r, value object, int64_t index)
{
    value items = tk_jinja_items(r, object);
    int64_t count = (int64_t)items.count;
    if (index >= count || index < -count)
        return undefined("an item past the end");
    value item = items.items[index < 0 ? index + count : index];
    item.is_markup |= object.is_markup;
    return item;
}

value tk_jinja_item(renderer *r, value object, value key)
{
    if (is(object, UNDEFINED))
        return tk_jinja_raise(r, "'%.60s' is undefined, so it has no items", object.text);
    if (is(object, INDEXED) && is(key, WHOLE))
        return item_at(r, object, key.integer);
    value found = is(object, DICT) ? tk_jinja_lookup(r, object, key) : (value){ABSENT};
    if (found.kind != ABSENT)
        return found;
    const char *name = is(key, STRING) && !memchr(key.text, '\0', key.count)
                           ? tk_jinja_keep(r, key.text, key.count)
                           : NULL;
    found = name ? own_attribute(r, object, name) : found;
    return found.kind == ABSENT ? undefined(name ? name : "an item") : found;
}

/* A bound as an index from `least` to `most`. */
static int64_t clamp_bound(value bound, int64_t fallback, int64_t count, int64_t least,
                           int64_t most)
{
    if (is(bound, NONE))
        return fallback;
    int64_t index = bound.integer < 0 ? bound.integer + count : bound.integer;
    return index < least ? least : index > most ? most : index;
}

value tk_jinja_slice(renderer *r, value object, const value bounds[3])
{
    bool ok = tk_jinja_require(r, object, INDEXED, "a slice");
    for (size_t i = 0; i < 3; i++)
        ok = ok && tk_jinja_require(r, bounds[i], WHOLE | NONE, "a slice's bound");
    if (!ok)
        return tk_jinja_stop(r);
    int64_t step = is(bounds[2], NONE) ? 1 : bounds[2].integer;
    if (step == 0)
        return tk_jinja_raise(r, "a slice with the step 0");
    value items = tk_jinja_items(r, object);
    int64_t count = (int64_t)items.count, least = step > 0 ? 0 : -1, most = count + least;
    int64_t at = clamp_bound(bounds[0], step > 0 ? least : most, count, least, most);
    int64_t stop = clamp_bound(bounds[1], step > 0 ? most : least, count, least, most);
    step = step > count ? count + 1 : step < -count ? -count - 1 : step;
    size_t mark = is(object, STRING) ? r->text.size : r->items.size;
    for (; step > 0 ? at < stop : at > stop; at += step) {
        if (is(object, STRING))
            tk_jinja_put(r, items.items[at].text, items.items[at].count);
        else
            tk_jinja_push(r, items.items[at]);
    }
    value part = is(object, STRING) ? tk_jinja_take_text(r, mark)
                                    : tk_jinja_take_items(r, mark, object.kind);
    part.is_markup = object.is_markup;
    return part;
}
