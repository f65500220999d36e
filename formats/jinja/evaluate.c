/* Evaluating expressions. */
#include "formats/jinja/builtins.h"

/* Whether the outermost open frame that mentions the name starts it undefined; see tk_jinja. */
static bool is_hidden(renderer *r, const char *name)
{
    bool hides = false;
    for (const scope *s = r->scope; s && tk_jinja_spend(r, 8); s = s->outer) {
        tk_label key = tk_jinja_mention(s->frame, name);
        size_t mention = tk_index_find(&r->template->mentions, key.text, strlen(key.text));
        hides = mention == TK_ABSENT ? hides : mention;
    }
    return hides;
}

static value variable(renderer *r, const char *name)
{
    for (const scope *s = r->scope; s && tk_jinja_spend(r, 1); s = s->outer) {
        const binding *found = tk_jinja_binding(r, s, name);
        if (found)
            return found->value;
    }
    value given = tk_jinja_lookup(r, r->variables, word_of(name));
    given = given.kind == ABSENT ? tk_jinja_global(r, name) : given;
    return given.kind == ABSENT || is_hidden(r, name) ? undefined(name) : given;
}

/* Evaluates nodes up to the first keyword argument. */
static value evaluate_all(renderer *r, const node *first, value_kind kind)
{
    size_t mark = r->items.size;
    for (const node *n = first; n && n->kind != NODE_KEYWORD && !r->has_failed; n = n->next)
        tk_jinja_push(r, tk_jinja_evaluate(r, n));
    return kind == DICT ? tk_jinja_take_dict(r, mark) : tk_jinja_take_items(r, mark, kind);
}

static call evaluate_arguments(renderer *r, value self, const node *arguments)
{
    value given = evaluate_all(r, arguments, LIST);
    size_t mark = r->items.size;
    for (const node *n = arguments; n; n = n->next)
        if (n->kind == NODE_KEYWORD)
            tk_jinja_push(r, tk_jinja_pair(r, word_of(n->name), tk_jinja_evaluate(r, n->a)));
    return (call){self, given, tk_jinja_take_items(r, mark, DICT)};
}

static value evaluate_call(renderer *r, const node *n, value a)
{
    call c = evaluate_arguments(r, a, n->b);
    r->line = n->line;
    if (r->has_failed ||
        (n->kind == NODE_CALL && !tk_jinja_require(r, a, MACRO | FUNCTION, "a call")))
        return tk_jinja_stop(r);
    if (n->kind != NODE_CALL)
        return tk_jinja_apply(r, n->kind, n->name, c);
    return is(a, MACRO) ? tk_jinja_call_macro(r, a.closure, c)
                        : tk_jinja_call_function(r, a.function, c);
}

/* llama.cpp adds nothing to a string where Python would fail for the lack of a value. */
static value operate(renderer *r, operation op, value a, value b)
{
    tk_jinja_note_use(r, "operator", tk_jinja_operator_name(op), call_on(a, &b));
    if (r->builds && op == OP_ADD && is(a, STRING) != is(b, STRING) &&
        is(is(a, STRING) ? b : a, NONE | UNDEFINED))
        return is(a, STRING) ? a : b;
    return tk_jinja_operate(r, op, a, b);
}

/* a < b < c is a < b and b < c. */
static value compare(renderer *r, value left, const node *chain)
{
    for (const node *link = chain; link; link = link->next) {
        value right = tk_jinja_evaluate(r, link->b);
        if (!tk_jinja_is_true(operate(r, link->op, left, right)))
            return boolean_of(false);
        if (link->next)
            tk_jinja_note_use(r, "operator", "chained", call_on(left, NULL));
        left = right;
    }
    return boolean_of(true);
}

static value slice(renderer *r, value object, const node *bound)
{
    value bounds[3];
    for (size_t i = 0; i < TK_COUNT(bounds); i++, bound = bound->next) {
        bounds[i] = tk_jinja_evaluate(r, bound);
        if (bound->kind != NODE_CONSTANT || !bound->name)
            tk_jinja_note_use(r, "operator", "[:]", call_on(object, &bounds[i]));
    }
    return r->has_failed ? tk_jinja_stop(r) : tk_jinja_slice(r, object, bounds);
}

static value with_sign(renderer *r, operation op, value number)
{
    tk_jinja_note_use(r, "operator", "sign", call_on(number, NULL));
    if (!tk_jinja_require(r, number, NUMBER, "a sign"))
        return tk_jinja_stop(r);
    return tk_jinja_operate(r, OP_MULTIPLY, number, integer_of(op == OP_ADD ? 1 : -1));
}

/* For the nodes that evaluate `a` first. */
static value evaluate_on(renderer *r, const node *n, value a)
{
    switch (n->kind) {
    case NODE_ATTRIBUTE:
        tk_jinja_note_use(r, "member", n->name, call_on(a, NULL));
        return tk_jinja_attribute(r, a, n->name);
    case NODE_ITEM: {
        value key = tk_jinja_evaluate(r, n->b);
        tk_jinja_note_use(r, "operator", "[]", call_on(a, &key));
        return tk_jinja_item(r, a, key);
    }
    case NODE_SLICE:
        return slice(r, a, n->b);
    case NODE_NOT:
        return boolean_of(!tk_jinja_is_true(a));
    case NODE_SIGN:
        return with_sign(r, n->op, a);
    case NODE_BINARY:
        return operate(r, n->op, a, tk_jinja_evaluate(r, n->b));
    case NODE_COMPARE:
        return compare(r, a, n->b);
    case NODE_AND:
    case NODE_OR:
        return tk_jinja_is_true(a) == (n->kind == NODE_AND) ? tk_jinja_evaluate(r, n->b) : a;
    case NODE_CHOICE: {
        const node *chosen = tk_jinja_is_true(a) ? n->b : n->c;
        return chosen ? tk_jinja_evaluate(r, chosen) : undefined("an 'if' with no 'else'");
    }
    default:
        return evaluate_call(r, n, a);
    }
}

static value evaluate(renderer *r, const node *n)
{
    switch (n->kind) {
    case NODE_CONSTANT:
        return n->constant;
    case NODE_NAME:
        return variable(r, n->name);
    case NODE_LIST:
        return evaluate_all(r, n->a, LIST);
    case NODE_TUPLE:
        return evaluate_all(r, n->a, TUPLE);
    case NODE_DICT:
        return evaluate_all(r, n->a, DICT);
    case NODE_CAPTURE:
        return tk_jinja_capture(r, n->a);
    default:
        return evaluate_on(r, n, tk_jinja_evaluate(r, n->a));
    }
}

value tk_jinja_evaluate(renderer *r, const node *n)
{
    if (!tk_jinja_enter(r))
        return tk_jinja_stop(r);
    r->line = n->line;
    value result = evaluate(r, n);
    r->depth--;
    return r->has_failed ? tk_jinja_stop(r) : result;
}
