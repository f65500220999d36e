/* Parsing expressions, by recursive descent. From the loosest to the tightest:
 *
 *     if else,  or,  and,  not,  comparisons,  + -,  ~,  * / // %,  **,  filters and tests,  signs,
 *     . [] ()
 *
 * Unlike in Python, ** goes from left to right, and a sign binds tighter than it. */
#include "formats/jinja/syntax.h"

enum { LEVEL_COMPARISON, LEVEL_SUM, LEVEL_CONCATENATION, LEVEL_PRODUCT, LEVEL_POWER, LEVEL_UNARY };

static const struct binary {
    const char *word;
    int level;
    operation op;
} binaries[] = {
    {"==", LEVEL_COMPARISON, OP_EQUAL},  {"!=", LEVEL_COMPARISON, OP_UNEQUAL},
    {"<", LEVEL_COMPARISON, OP_LESS},    {"<=", LEVEL_COMPARISON, OP_AT_MOST},
    {">", LEVEL_COMPARISON, OP_GREATER}, {">=", LEVEL_COMPARISON, OP_AT_LEAST},
    {"in", LEVEL_COMPARISON, OP_IN},     {"+", LEVEL_SUM, OP_ADD},
    {"-", LEVEL_SUM, OP_SUBTRACT},       {"~", LEVEL_CONCATENATION, OP_CONCATENATE},
    {"*", LEVEL_PRODUCT, OP_MULTIPLY},   {"/", LEVEL_PRODUCT, OP_DIVIDE},
    {"%", LEVEL_PRODUCT, OP_REMAINDER},  {"//", LEVEL_PRODUCT, OP_FLOOR_DIVIDE},
    {"**", LEVEL_POWER, OP_POWER},
};

const char *tk_jinja_operator_name(operation op)
{
    const struct binary *b = binaries;
    while (b->op != (op == OP_NOT_IN ? OP_IN : op))
        b++;
    return b->word;
}

static node *constant(parser *p, value v)
{
    return tk_jinja_node(p, (node){NODE_CONSTANT, .constant = v});
}

/* Whether another item comes before `closer`, which is taken if not. A comma may trail. */
static bool has_item(parser *p, const node *so_far, const char *closer)
{
    if (so_far && !tk_jinja_accept(p, ",")) {
        tk_jinja_expect(p, closer);
        return false;
    }
    return !tk_jinja_accept(p, closer) && !p->has_failed;
}

static node *list_or_dict(parser *p, node_kind kind)
{
    node *items = NULL;
    for (node **end = &items; has_item(p, items, kind == NODE_LIST ? "]" : "}");
         end = &(*end)->next) {
        node *item = tk_jinja_expression(p);
        if (kind == NODE_DICT) {
            if (item->kind == NODE_LIST ||
                item->kind == NODE_DICT) /* Jinja may fail as it compiles */
                tk_jinja_reject(p, "a list or a dict is a key");
            tk_jinja_expect(p, ":");
            item->next = tk_jinja_expression(p);
            item = tk_jinja_node(p, (node){NODE_TUPLE, .a = item});
        }
        *end = item;
    }
    return tk_jinja_node(p, (node){kind, .a = items});
}

static node *name_or_constant(parser *p, const char *name)
{
    static const struct {
        const char *names[2];
        value value;
    } constants[] = {{{"true", "True"}, {BOOL, .integer = 1}},
                     {{"false", "False"}, {BOOL}},
                     {{"none", "None"}, {NONE}}};
    for (size_t i = 0; i < TK_COUNT(constants); i++)
        if (strcmp(name, constants[i].names[0]) == 0 || strcmp(name, constants[i].names[1]) == 0)
            return constant(p, constants[i].value);
    return tk_jinja_node(p, (node){NODE_NAME, .name = name});
}

static bool is_string(const token *t)
{
    return t->kind == TOKEN_LITERAL && t->constant.kind == STRING;
}

/* Strings that follow each other are one. */
static node *strings(parser *p)
{
    size_t size = 0, at = 0;
    for (const token *t = p->at; is_string(t); t++)
        size += t->constant.count;
    char *text = tk_arena_alloc(&p->template->arena, size, 1, p->report);
    if (!text)
        tk_jinja_abandon(p);
    for (; text && is_string(p->at); at += tk_jinja_take(p)->constant.count)
        memcpy(text + at, p->at->constant.text, p->at->constant.count);
    return constant(p, string_of(text, size));
}

node *tk_jinja_atom(parser *p)
{
    if (p->at->kind == TOKEN_NAME)
        return name_or_constant(p, tk_jinja_take(p)->word);
    if (p->at->kind == TOKEN_LITERAL)
        return is_string(p->at) ? strings(p) : constant(p, tk_jinja_take(p)->constant);
    tk_jinja_unexpected(p, "a value");
    return &p->dummy;
}

static node *primary(parser *p)
{
    if (tk_jinja_accept(p, "["))
        return list_or_dict(p, NODE_LIST);
    if (tk_jinja_accept(p, "{"))
        return list_or_dict(p, NODE_DICT);
    if (tk_jinja_accept(p, "(")) {
        node *inner =
            tk_jinja_sees(p, ")") ? tk_jinja_node(p, (node){NODE_TUPLE}) : tk_jinja_tuple(p, true);
        if (!p->has_failed && p->at[-1].kind == TOKEN_SYMBOL && strchr("(,", *p->at[-1].word))
            tk_jinja_note_quirk(p, false, "a tuple that is empty or ends in a comma");
        tk_jinja_expect(p, ")");
        return inner;
    }
    node *atom = tk_jinja_atom(p);
    if (atom->kind == NODE_NAME)
        tk_jinja_note_name(p, atom->name, false);
    return atom;
}

void tk_jinja_check_argument(parser *p, const node *earlier, const char *keyword)
{
    int count = 1;
    for (; earlier && !p->has_failed; earlier = earlier->next, count++) {
        if (earlier->kind == NODE_KEYWORD && !keyword)
            tk_jinja_reject(p, "an argument with no name follows a named one");
        else if (earlier->kind == NODE_KEYWORD && strcmp(earlier->name, keyword) == 0)
            tk_jinja_reject(p, "the argument '%s' comes twice", keyword);
    }
    if (count > TK_MAX_TEMPLATE_NAME)
        tk_jinja_exceed(p, "arguments in a call", TK_MAX_TEMPLATE_NAME);
}

/* After the opening bracket. */
static node *arguments(parser *p)
{
    node *all = NULL;
    for (node **end = &all; has_item(p, all, ")"); end = &(*end)->next) {
        const char *keyword = NULL;
        if (tk_jinja_accept(p, "*") || tk_jinja_accept(p, "**")) {
            tk_jinja_lack(p, "an argument with * or **");
        } else {
            if (p->at->kind == TOKEN_NAME && strcmp(p->at[1].word, "=") == 0) {
                keyword = tk_jinja_take(p)->word;
                tk_jinja_take(p);
            }
            tk_jinja_check_argument(p, all, keyword);
        }
        node *given = tk_jinja_expression(p);
        *end =
            keyword ? tk_jinja_node(p, (node){NODE_KEYWORD, .name = keyword, .a = given}) : given;
    }
    return all;
}

/* One that is left out is a none with a name. */
static node *bound(parser *p)
{
    return tk_jinja_sees(p, ":") || tk_jinja_sees(p, "]")
               ? tk_jinja_node(p, (node){NODE_CONSTANT, .name = "", .constant = {NONE}})
               : tk_jinja_expression(p);
}

/* After the opening bracket. */
static node *subscript(parser *p, node *object)
{
    node *first = tk_jinja_sees(p, ":") ? bound(p) : tk_jinja_expression(p);
    bool is_slice = tk_jinja_accept(p, ":");
    if (is_slice) {
        node *stop = bound(p);
        if (!tk_jinja_sees(p, "]"))
            tk_jinja_expect(p, ":");
        stop->next = bound(p);
        first->next = stop;
    }
    tk_jinja_expect(p, "]");
    return tk_jinja_node(p, (node){is_slice ? NODE_SLICE : NODE_ITEM, .a = object, .b = first});
}

static node *call_of(parser *p, node *callee)
{
    node *given = arguments(p);
    return tk_jinja_node(p, (node){NODE_CALL, .a = callee, .b = given});
}

static node *after_dot(parser *p, node *object)
{
    if (p->at->kind == TOKEN_LITERAL && p->at->constant.kind == INTEGER) {
        tk_jinja_note_quirk(p, true, "an index after a dot");
        node *index = tk_jinja_atom(p);
        return tk_jinja_node(p, (node){NODE_ITEM, .a = object, .b = index});
    }
    const char *name = tk_jinja_expect_name(p);
    return tk_jinja_node(p, (node){NODE_ATTRIBUTE, .name = name, .a = object});
}

static node *postfix(parser *p, node *n)
{
    for (;;) {
        if (tk_jinja_accept(p, "."))
            n = after_dot(p, n);
        else if (tk_jinja_accept(p, "["))
            n = subscript(p, n);
        else if (tk_jinja_accept(p, "("))
            n = call_of(p, n);
        else
            return n;
    }
}

/* Jinja refuses a whole template for an unknown filter or test, unless that is in a condition or
 * directly under one; then it fails only if it is reached. */
static node *builtin(parser *p, node_kind kind, node *input)
{
    const char *name = tk_jinja_expect_name(p);
    struct obstacle *unknown = &p->template->unknown_builtin;
    if (p->frame.open_ifs == 0 && !unknown->line && !tk_jinja_has_builtin(kind, name))
        *unknown = (struct obstacle){p->line, tk_jinja_no_builtin(kind, name)};
    if (tk_jinja_sees(p, "."))
        tk_jinja_unexpected(p, "a bracket around the filter or the test");
    return tk_jinja_node(p, (node){kind, .name = name, .a = input});
}

node *tk_jinja_filter(parser *p, node *input)
{
    node *filter = builtin(p, NODE_FILTER, input);
    filter->b = tk_jinja_accept(p, "(") ? arguments(p) : NULL;
    return filter;
}

/* A test may have one argument without brackets: x is divisibleby 3. */
static node *test(parser *p, node *input)
{
    bool is_negated = tk_jinja_accept(p, "not");
    node *tested = builtin(p, NODE_TEST, input);
    bool has_name = p->at->kind == TOKEN_NAME && !tk_jinja_sees(p, "else") &&
                    !tk_jinja_sees(p, "or") && !tk_jinja_sees(p, "and");
    if (tk_jinja_accept(p, "("))
        tested->b = arguments(p);
    else if (tk_jinja_sees(p, "is"))
        tk_jinja_reject(p, "one test follows another");
    else if (has_name || p->at->kind == TOKEN_LITERAL || tk_jinja_sees(p, "[") ||
             tk_jinja_sees(p, "{")) {
        tk_jinja_note_quirk(p, true, "a test's argument without brackets");
        tested->b = postfix(p, primary(p));
    }
    return is_negated ? tk_jinja_node(p, (node){NODE_NOT, .a = tested}) : tested;
}

static node *signed_value(parser *p)
{
    bool is_negative = tk_jinja_accept(p, "-");
    if (!is_negative && !tk_jinja_accept(p, "+"))
        return postfix(p, primary(p));
    if (!p->at[-1].constant.integer)
        tk_jinja_note_quirk(p, true, "a sign before what is no number");
    else if (p->at[-2].kind == TOKEN_NAME)
        tk_jinja_note_quirk(p, false, "a signed number straight after a word");
    if (!tk_jinja_descend(p))
        return &p->dummy;
    node *operand = signed_value(p);
    p->depth--;
    return tk_jinja_node(p, (node){NODE_SIGN, is_negative ? OP_SUBTRACT : OP_ADD, .a = operand});
}

static node *unary(parser *p)
{
    for (node *n = signed_value(p);;) {
        if (tk_jinja_accept(p, "|"))
            n = tk_jinja_filter(p, n);
        else if (tk_jinja_accept(p, "is"))
            n = test(p, n);
        else if (tk_jinja_accept(p, "("))
            n = call_of(p, n);
        else
            return n;
    }
}

static bool accept_operator(parser *p, int level, operation *op)
{
    if (level == LEVEL_COMPARISON && tk_jinja_sees(p, "not") && strcmp(p->at[1].word, "in") == 0) {
        tk_jinja_take(p);
        tk_jinja_take(p);
        *op = OP_NOT_IN;
        return true;
    }
    for (const struct binary *b = binaries; b < binaries + TK_COUNT(binaries); b++) {
        if (b->level == level && tk_jinja_accept(p, b->word)) {
            *op = b->op;
            return true;
        }
    }
    return false;
}

static node *arithmetic(parser *p, int level)
{
    if (level == LEVEL_UNARY)
        return unary(p);
    node *left = arithmetic(p, level + 1);
    for (operation op; accept_operator(p, level, &op);) {
        node *right = arithmetic(p, level + 1);
        left = tk_jinja_node(p, (node){NODE_BINARY, op, .a = left, .b = right});
    }
    return left;
}

static node *comparison(parser *p)
{
    node *first = arithmetic(p, LEVEL_SUM), *chain = NULL, **end = &chain;
    for (operation op; accept_operator(p, LEVEL_COMPARISON, &op); end = &(*end)->next) {
        node *right = arithmetic(p, LEVEL_SUM);
        *end = tk_jinja_node(p, (node){NODE_BINARY, op, .b = right});
    }
    return chain ? tk_jinja_node(p, (node){NODE_COMPARE, .a = first, .b = chain}) : first;
}

static node *negation(parser *p)
{
    size_t count = 0;
    while (tk_jinja_accept(p, "not"))
        count++;
    node *n = comparison(p);
    for (; count > 0; count--)
        n = tk_jinja_node(p, (node){NODE_NOT, .a = n});
    return n;
}

static node *logic(parser *p, node_kind kind)
{
    node *left = NULL;
    do {
        node *right = kind == NODE_OR ? logic(p, NODE_AND) : negation(p);
        left = left ? tk_jinja_node(p, (node){kind, .a = left, .b = right}) : right;
    } while (tk_jinja_accept(p, kind == NODE_OR ? "or" : "and"));
    return left;
}

static node *expression(parser *p, bool with_if)
{
    if (!tk_jinja_descend(p))
        return &p->dummy;
    unsigned first_unknown = p->template->unknown_builtin.line;
    node *n = logic(p, NODE_OR);
    while (with_if && tk_jinja_accept(p, "if")) {
        p->template->unknown_builtin.line = first_unknown; /* `n` is under a condition after all */
        p->frame.open_ifs++;
        node *condition = logic(p, NODE_OR);
        node *otherwise = tk_jinja_accept(p, "else") ? expression(p, true) : NULL;
        p->frame.open_ifs--;
        n = tk_jinja_node(p, (node){NODE_CHOICE, .a = condition, .b = n, .c = otherwise});
    }
    p->depth--;
    return n;
}

node *tk_jinja_expression(parser *p)
{
    return expression(p, true);
}

node *tk_jinja_tuple(parser *p, bool with_if)
{
    node *first = expression(p, with_if);
    if (!tk_jinja_sees(p, ","))
        return first;
    for (node *last = first; tk_jinja_accept(p, ",") && !tk_jinja_sees(p, "}}") &&
                             !tk_jinja_sees(p, "%}") && !tk_jinja_sees(p, ")");) {
        node *item = expression(p, with_if);
        last->next = item;
        last = item;
    }
    return tk_jinja_node(p, (node){NODE_TUPLE, .a = first});
}
