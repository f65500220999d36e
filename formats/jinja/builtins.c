/* The tables of filters, tests, methods and global functions, and the smallest of them.
 *
 * Beside each table stand the names that Python has and this engine lacks. They must be known, so
 * that using one is refused, and not taken for something undefined. */
#include "formats/jinja/builtins.h"

#include "gguf/names.h"

static value is_of_kind(renderer *r, const invocation *in)
{
    unsigned kinds = in->row->variant;
    bool is_unsure = (kinds & UNDEFINED) && kinds != UNDEFINED && is(in->self, LOOP | NAMESPACE);
    return is_unsure ? tk_jinja_refuse(r, "the test '%s' on %s", in->row->name,
                                       tk_jinja_kind_name(in->self))
                     : boolean_of(is(in->self, kinds));
}

/* true and false */
static value is_constant(renderer *r, const invocation *in)
{
    (void)r;
    return boolean_of(is(in->self, BOOL) && in->self.integer == in->row->variant);
}

static value is_same(renderer *r, const invocation *in)
{
    value a = in->self, b = in->args[0];
    if (a.kind == b.kind && !is(a, NONE | BOOL))
        return tk_jinja_refuse(r, "sameas on %s", tk_jinja_kind_name(a));
    return boolean_of(a.kind == b.kind && a.integer == b.integer);
}

static value compares(renderer *r, const invocation *in)
{
    return tk_jinja_operate(r, in->row->variant, in->self, in->args[0]);
}

/* odd, even and divisibleby */
static value has_remainder(renderer *r, const invocation *in)
{
    value rest =
        tk_jinja_operate(r, OP_REMAINDER, in->self, in->row->least ? in->args[0] : integer_of(2));
    return tk_jinja_operate(r, OP_EQUAL, rest, integer_of(in->row->variant));
}

/* string and safe */
static value as_string(renderer *r, const invocation *in)
{
    value text = tk_jinja_string(r, in->self);
    text.is_markup |= in->row->variant;
    return text;
}

static value as_list(renderer *r, const invocation *in)
{
    return tk_jinja_items(r, in->self);
}

static value or_default(renderer *r, const invocation *in)
{
    (void)r;
    if (tk_jinja_is_true(in->args[1]) ? tk_jinja_is_true(in->self) : !is(in->self, UNDEFINED))
        return in->self;
    return in->args[0].kind == ABSENT ? word_of("") : in->args[0];
}

/* The filters that are a string's method on whatever they are given, printed. */
static value on_string(renderer *r, const invocation *in)
{
    invocation printed = *in;
    printed.self = tk_jinja_string(r, in->self);
    return (in->row->most > 0 ? tk_jinja_strip : tk_jinja_recase)(r, &printed);
}

static value replace_in_string(renderer *r, const invocation *in)
{
    invocation printed = *in;
    printed.self = tk_jinja_string(r, in->self);
    printed.self.is_markup = false;
    printed.args[0] = tk_jinja_string(r, in->args[0]);
    printed.args[1] = tk_jinja_string(r, in->args[1]);
    printed.args[2] = is_given(in->args[2]) ? in->args[2] : (value){ABSENT};
    return tk_jinja_replace(r, &printed);
}

static value to_json(renderer *r, const invocation *in)
{
    value indent = in->args[1], separators = in->args[2];
    json_style style = {tk_jinja_is_true(in->args[0]), tk_jinja_is_true(in->args[3]),
                        .comma = word_of(is_given(indent) ? "," : ", "), .colon = word_of(": ")};
    if (is_given(indent))
        tk_jinja_require_text(r, style.indent = tk_jinja_indentation(r, indent), "tojson's indent");
    if (is_given(separators)) {
        if (!is(separators, LIST | TUPLE) || separators.count != 2)
            return tk_jinja_refuse(r, "separators that are no pair");
        tk_jinja_require_text(r, style.comma = separators.items[0], "tojson's separator");
        tk_jinja_require_text(r, style.colon = separators.items[1], "tojson's separator");
    }
    size_t mark = r->text.size;
    tk_jinja_print_json(r, in->self, &style, 0);
    return tk_jinja_take_text(r, mark);
}

static value get_member(renderer *r, const invocation *in)
{
    if (!is(in->args[0], SCALAR | UNDEFINED))
        return tk_jinja_refuse(r, "%s as a key", tk_jinja_kind_name(in->args[0]));
    value found = tk_jinja_lookup(r, in->self, in->args[0]);
    return found.kind != ABSENT ? found : in->args[1].kind != ABSENT ? in->args[1] : (value){NONE};
}

static value make_dict(renderer *r, const invocation *in)
{
    value given = in->call.given, first = given.count > 0 ? given.items[0] : (value){DICT};
    if (given.count > 1 || !is(first, DICT))
        return tk_jinja_refuse(r, "%s() on anything but a dict and keywords", in->row->name);
    size_t mark = r->items.size;
    for (size_t i = 0; i < first.count + in->call.keywords.count; i++)
        tk_jinja_push(r,
                      i < first.count ? first.items[i] : in->call.keywords.items[i - first.count]);
    return tk_jinja_take_dict(r, mark);
}

void tk_jinja_set_member(renderer *r, value namespace, const char *name, value member)
{
    if (*name == '_')
        tk_jinja_raise(r, "a namespace's member '%.60s' starts with _", name);
    else if (tk_jinja_require(r, namespace, NAMESPACE, "setting a member"))
        tk_jinja_bind(r, namespace.members, name, member);
}

static value make_namespace(renderer *r, const invocation *in)
{
    value dict = make_dict(r, in),
          made = {NAMESPACE, .members = tk_jinja_keep(r, NULL, sizeof(scope))};
    for (size_t i = 0; i < dict.count && !r->has_failed; i++) {
        value key = dict.items[i].items[0];
        const char *name = is(key, STRING) ? tk_jinja_keep(r, key.text, key.count) : NULL;
        if (name && strlen(name) == key.count)
            tk_jinja_set_member(r, made, name, dict.items[i].items[1]);
    }
    return r->has_failed ? tk_jinja_stop(r) : made;
}

static value raise_exception(renderer *r, const invocation *in)
{
    value why = tk_jinja_string(r, in->args[0]);
    if (!r->has_failed)
        tk_error(r->report, "template.raised", (tk_place){.unit = "line", .index = r->line},
                 "The chat template refuses this conversation: \"%.*s\"" TK_CURE
                 "Change the messages as it says.",
                 (int)tk_min(why.count, 1000), why.text);
    return tk_jinja_stop(r);
}

/* clang-format off */
static const builtin filters[] = {
    {"capitalize", on_string,           TO_CAPITALIZED},
    {"count",      tk_jinja_length},
    {"d",          or_default,          0, 0, 2, {"default_value", "boolean"}},
    {"default",    or_default,          0, 0, 2, {"default_value", "boolean"}},
    {"dictsort",   tk_jinja_dictsort,   0, 0, 3, {"case_sensitive", "by", "reverse"}},
    {"first",      tk_jinja_end_item,   AT_START},
    {"indent",     tk_jinja_indent,     0, 0, 3, {"width", "first", "blank"}},
    {"int",        tk_jinja_to_int,     0, 0, 1, {"default"}},
    {"items",      tk_jinja_item_pairs},
    {"join",       tk_jinja_join,       0, 0, 2, {"d", "attribute"}},
    {"last",       tk_jinja_end_item,   AT_END},
    {"length",     tk_jinja_length},
    {"list",       as_list},
    {"lower",      on_string,           TO_LOWER},
    {"map",        tk_jinja_map,        0, 0, ANY_ARGUMENTS},
    {"max",        tk_jinja_extreme,    OP_GREATER, 0, 2, {"case_sensitive", "attribute"}},
    {"min",        tk_jinja_extreme,    OP_LESS, 0, 2, {"case_sensitive", "attribute"}},
    {"reject",     tk_jinja_select,     REJECTS, 0, ANY_ARGUMENTS},
    {"rejectattr", tk_jinja_select,     REJECTS | BY_ATTRIBUTE, 0, ANY_ARGUMENTS},
    {"replace",    replace_in_string,   0, 2, 3, {"old", "new", "count"}},
    {"reverse",    tk_jinja_reverse},
    {"safe",       as_string,           true},
    {"select",     tk_jinja_select,     0, 0, ANY_ARGUMENTS},
    {"selectattr", tk_jinja_select,     BY_ATTRIBUTE, 0, ANY_ARGUMENTS},
    {"sort",       tk_jinja_sort,       0, 0, 3, {"reverse", "case_sensitive", "attribute"}},
    {"string",     as_string},
    {"tojson",     to_json,             0, 0, 4, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim",       on_string,           AT_START | AT_END, 0, 1, {"chars"}},
    {"unique",     tk_jinja_unique,     0, 0, 2, {"case_sensitive", "attribute"}},
    {"upper",      on_string,           TO_UPPER},
    {0},
};

static const builtin tests[] = {
    {"boolean",   is_of_kind, BOOL},         {"callable", is_of_kind, MACRO | FUNCTION | UNDEFINED},
    {"defined",   is_of_kind, ~(unsigned)UNDEFINED},       {"undefined", is_of_kind, UNDEFINED},
    {"float",     is_of_kind, REAL},         {"integer",  is_of_kind, INTEGER},
    {"iterable",  is_of_kind, ITERABLE},     {"mapping",  is_of_kind, DICT},
    {"none",      is_of_kind, NONE},         {"number",   is_of_kind, NUMBER},
    {"sequence",  is_of_kind, INDEXED | DICT | UNDEFINED}, {"string", is_of_kind, STRING},
    {"true",      is_constant, true},        {"false",    is_constant, false},
    {"odd",       has_remainder, 1},         {"even",     has_remainder, 0},
    {"divisibleby", has_remainder, 0, 1, 1}, {"sameas",   is_same, 0, 1, 1},
    {"==", compares, OP_EQUAL, 1, 1},    {"eq", compares, OP_EQUAL, 1, 1},    {"equalto", compares, OP_EQUAL, 1, 1},
    {"<",  compares, OP_LESS, 1, 1},     {"lt", compares, OP_LESS, 1, 1},     {"lessthan", compares, OP_LESS, 1, 1},
    {">",  compares, OP_GREATER, 1, 1},  {"gt", compares, OP_GREATER, 1, 1},  {"greaterthan", compares, OP_GREATER, 1, 1},
    {"!=", compares, OP_UNEQUAL, 1, 1},  {"ne", compares, OP_UNEQUAL, 1, 1},  {"in", compares, OP_IN, 1, 1},
    {"<=", compares, OP_AT_MOST, 1, 1},  {"le", compares, OP_AT_MOST, 1, 1},
    {">=", compares, OP_AT_LEAST, 1, 1}, {"ge", compares, OP_AT_LEAST, 1, 1},
    {0},
};

static const builtin globals[] = {
    {"dict",            make_dict,         0, 0, ANY_ARGUMENTS},
    {"namespace",       make_namespace,    0, 0, ANY_ARGUMENTS},
    {"raise_exception", raise_exception,   0, 1, 1, {"message"}},
    {"range",           tk_jinja_range,    0, 1, 3},
    {"strftime_now",    tk_jinja_strftime, 0, 1, 1, {"format"}},
    {0},
};

static const builtin string_methods[] = {
    {"capitalize", tk_jinja_recase,    TO_CAPITALIZED},
    {"endswith",   tk_jinja_has_affix, AT_END, 1, 1},
    {"format",     tk_jinja_format,    0, 0, ANY_ARGUMENTS},
    {"join",       tk_jinja_join,      true, 1, 1},
    {"lower",      tk_jinja_recase,    TO_LOWER},
    {"lstrip",     tk_jinja_strip,     AT_START, 0, 1},
    {"replace",    tk_jinja_replace,   0, 2, 3},
    {"rstrip",     tk_jinja_strip,     AT_END, 0, 1},
    {"split",      tk_jinja_split,     0, 0, 2, {"sep", "maxsplit"}},
    {"startswith", tk_jinja_has_affix, AT_START, 1, 1},
    {"strip",      tk_jinja_strip,     AT_START | AT_END, 0, 1},
    {"upper",      tk_jinja_recase,    TO_UPPER},
    {0},
};

static const builtin dict_methods[] = {
    {"get", get_member, 0, 1, 2},      {"items", tk_jinja_view, PAIRS},
    {"keys", tk_jinja_view, KEYS},     {"values", tk_jinja_view, VALUES},
    {0},
};
/* clang-format on */

static const builtin no_methods[] = {{0}};

/* Each name in a list has a space after it. */
typedef struct table {
    const builtin *rows;
    const char *lacking;
} table;

static const table filter_table = {
    filters,
    "abs attr batch center e escape filesizeformat float forceescape format groupby pprint "
    "random round slice striptags sum title truncate urlencode urlize wordcount wordwrap "
    "xmlattr "};
static const table test_table = {tests, "escaped filter lower test upper "};
static const table global_table = {globals, "cycler joiner lipsum "};

static const struct methods {
    unsigned kinds;
    table table;
    const char *forbidden; /* they change their object, so the sandbox makes them undefined */
} methods[] = {
    {STRING,
     {string_methods,
      "casefold center count encode expandtabs find format_map index isalnum isalpha isascii "
      "isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper ljust "
      "maketrans partition removeprefix removesuffix rfind rindex rjust rpartition rsplit "
      "splitlines swapcase title translate zfill "},
     ""},
    {DICT, {dict_methods, "copy fromkeys "}, "clear pop popitem setdefault update "},
    {LIST,
     {no_methods, "copy count index "},
     "append clear extend insert pop remove reverse sort "},
    {TUPLE, {no_methods, "count index "}, ""},
};

/* Attributes that this engine lacks, of which some are no methods. */
static const struct attributes {
    unsigned kinds;
    const char *names;
} attributes[] = {
    {NUMBER, "as_integer_ratio bit_count bit_length conjugate denominator from_bytes from_number "
             "fromhex hex imag is_integer numerator real to_bytes "},
    {GENERATOR, "close gi_code gi_frame gi_running gi_suspended gi_yieldfrom send throw "},
};

static bool is_listed(const char *name, const char *list)
{
    return tk_value_is_among(&(tk_value){TK_VALUE_STRING, .data = name, .size = strlen(name)},
                             list);
}

static const builtin *row_named(const table *t, const char *name)
{
    for (const builtin *row = t->rows; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

static const table *table_of(node_kind kind)
{
    return kind == NODE_FILTER ? &filter_table : &test_table;
}

bool tk_jinja_has_builtin(node_kind kind, const char *name)
{
    return row_named(table_of(kind), name) || is_listed(name, table_of(kind)->lacking);
}

tk_label tk_jinja_no_builtin(node_kind kind, const char *name)
{
    return tk_label_format("Jinja has no %s '%.60s'", kind == NODE_FILTER ? "filter" : "test",
                           name);
}

static value function_named(renderer *r, const table *t, const char *name, value self)
{
    function f = {row_named(t, name), name, self};
    if (!f.row && !is_listed(name, t->lacking))
        return (value){ABSENT};
    const function *kept = tk_jinja_keep(r, &f, sizeof f);
    return kept ? (value){FUNCTION, .function = kept} : tk_jinja_stop(r);
}

value tk_jinja_global(renderer *r, const char *name)
{
    return function_named(r, &global_table, name, (value){NONE});
}

value tk_jinja_method(renderer *r, value object, const char *name)
{
    if (object.is_markup)
        return tk_jinja_refuse(r, "the attribute '%.60s' of a string that is marked safe", name);
    for (const struct attributes *a = attributes; a < attributes + TK_COUNT(attributes); a++)
        if (is(object, a->kinds) && is_listed(name, a->names))
            return tk_jinja_refuse(r, "the attribute '%s' of %s", name, tk_jinja_kind_name(object));
    for (const struct methods *m = methods; m < methods + TK_COUNT(methods); m++)
        if (is(object, m->kinds))
            return is_listed(name, m->forbidden) ? undefined(name)
                                                 : function_named(r, &m->table, name, object);
    return (value){ABSENT};
}

/* Puts the arguments in the order of the parameters, and gives whether they fit. */
static bool bind_arguments(renderer *r, invocation *in)
{
    const builtin *row = in->row;
    value given = in->call.given;
    size_t named = 0;
    for (size_t i = 0; i < row->most; i++) {
        if (i < given.count)
            in->args[i] = given.items[i];
        else if (row->keywords[i])
            in->args[i] = tk_jinja_lookup(r, in->call.keywords, word_of(row->keywords[i]));
        if (i < row->least && in->args[i].kind == ABSENT)
            return false;
        named += i >= given.count && in->args[i].kind != ABSENT;
    }
    return given.count <= row->most && named == in->call.keywords.count;
}

static value invoke(renderer *r, const builtin *row, call c)
{
    invocation in = {row, c, c.self};
    if (row->most != ANY_ARGUMENTS && !bind_arguments(r, &in))
        return tk_jinja_refuse(r, "'%s' with these arguments", row->name);
    if (!tk_jinja_enter(r))
        return tk_jinja_stop(r);
    value result = row->run(r, &in);
    r->depth--;
    return result;
}

value tk_jinja_apply(renderer *r, node_kind kind, const char *name, call c)
{
    const builtin *row = row_named(table_of(kind), name);
    tk_jinja_note_use(r, kind == NODE_FILTER ? "filter" : "test", name, c);
    if (row)
        return invoke(r, row, c);
    if (tk_jinja_has_builtin(kind, name))
        return tk_jinja_refuse(r, "the %s '%s'", kind == NODE_FILTER ? "filter" : "test", name);
    return tk_jinja_raise(r, "%s", tk_jinja_no_builtin(kind, name).text);
}

value tk_jinja_call_function(renderer *r, const function *f, call c)
{
    const char *noun = is(f->self, NONE) ? "function" : "method";
    c.self = f->self;
    tk_jinja_note_use(r, noun, f->name, c);
    return f->row ? invoke(r, f->row, c) : tk_jinja_refuse(r, "the %s '%s'", noun, f->name);
}
