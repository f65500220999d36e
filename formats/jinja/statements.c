/* Parsing statements, and the template as a whole. */
#include "formats/jinja/syntax.h"

#include <stdlib.h>

static node *statements(parser *p, const char *opener, bool has_else);

static void end_header(parser *p)
{
    if (tk_jinja_accept(p, ":"))
        tk_jinja_note_quirk(p, false, "a colon at the end of a tag");
    tk_jinja_expect(p, "%}");
}

/* An expression, or several with commas. */
static node *bare_tuple(parser *p, bool with_if)
{
    node *parsed = tk_jinja_tuple(p, with_if);
    if (!p->has_failed && parsed->kind == NODE_TUPLE && strcmp(p->at[-1].word, ")") != 0)
        tk_jinja_note_quirk(p, false, "a tuple without brackets");
    return parsed;
}

/* Starts a frame, and gives the one to return to. */
static frame enter_frame(parser *p, bool is_in_loop)
{
    frame outer = p->frame;
    p->frame = (frame){++p->frames, .is_in_loop = is_in_loop};
    return outer;
}

static node *leave_frame(parser *p, frame outer, node *contents)
{
    node *block = tk_jinja_node(p, (node){NODE_BLOCK, .frame = p->frame.number, .a = contents});
    p->frame = outer;
    return block;
}

static void expect_end(parser *p, const char *opener)
{
    tk_jinja_expect(p, tk_label_format("end%s", opener).text);
}

/* The rest of the header, the statements up to "endOPENER", and that word. */
static node *body(parser *p, const char *opener)
{
    end_header(p);
    node *contents = statements(p, opener, false);
    expect_end(p, opener);
    return contents;
}

static node *capture(parser *p, const char *opener)
{
    frame outer = enter_frame(p, false);
    node *block = leave_frame(p, outer, body(p, opener));
    return tk_jinja_node(p, (node){NODE_CAPTURE, .a = block});
}

static node *targets(parser *p, bool takes_members);

static node *target(parser *p, bool takes_members)
{
    if (tk_jinja_accept(p, "(") && tk_jinja_descend(p)) {
        node *inner = targets(p, false);
        tk_jinja_expect(p, ")");
        p->depth--;
        return inner;
    }
    node *variable = tk_jinja_atom(p);
    if (variable->kind != NODE_NAME)
        tk_jinja_reject(p, "a constant stands where a variable belongs");
    if (!takes_members || !tk_jinja_accept(p, "."))
        return variable;
    const char *member = tk_jinja_expect_name(p);
    return tk_jinja_node(p, (node){NODE_ATTRIBUTE, .name = member, .a = variable});
}

/* What is assigned to: a name, a namespace's member, or a tuple of these. */
static node *targets(parser *p, bool takes_members)
{
    node *first = target(p, takes_members);
    if (!tk_jinja_sees(p, ","))
        return first;
    for (node *last = first; tk_jinja_accept(p, ",") && !tk_jinja_sees(p, ")");) {
        node *item = target(p, takes_members);
        last->next = item;
        last = item;
    }
    return tk_jinja_node(p, (node){NODE_TUPLE, .a = first});
}

static void note_targets(parser *p, const node *n)
{
    if (p->has_failed)
        return;
    if (n->kind != NODE_TUPLE)
        tk_jinja_note_name(p, n->kind == NODE_NAME ? n->name : n->a->name, n->kind == NODE_NAME);
    else
        for (const node *item = n->a; item; item = item->next)
            note_targets(p, item);
}

static node *parse_set(parser *p)
{
    node *variables = targets(p, true), *given;
    if (tk_jinja_accept(p, "=")) {
        given = tk_jinja_tuple(p, true);
    } else {
        while (tk_jinja_accept(p, "|")) {
            tk_jinja_lack(p, "a filter on a 'set' block");
            tk_jinja_filter(p, NULL);
        }
        given = capture(p, "set");
    }
    note_targets(p, variables);
    return tk_jinja_node(p, (node){NODE_SET, .a = variables, .b = given});
}

static node *parse_if(parser *p)
{
    node *first = NULL, **otherwise = &first;
    p->frame.open_ifs++;
    do {
        node *condition = bare_tuple(p, false);
        node *branch = *otherwise = tk_jinja_node(p, (node){NODE_IF, .a = condition});
        end_header(p);
        branch->b = statements(p, "if", true);
        otherwise = &branch->c;
    } while (tk_jinja_accept(p, "elif"));
    if (tk_jinja_accept(p, "else"))
        *otherwise = body(p, "if");
    else
        expect_end(p, "if");
    p->frame.open_ifs--;
    return first;
}

static node *parse_for(parser *p)
{
    node *variables = targets(p, false);
    tk_jinja_expect(p, "in");
    node *items = bare_tuple(p, false);
    node *loop = tk_jinja_node(p, (node){NODE_FOR, .a = variables, .b = items});
    if (tk_jinja_accept(p, "if")) {
        frame outer = enter_frame(p, false);
        loop->condition = leave_frame(p, outer, tk_jinja_expression(p));
    }
    if (tk_jinja_accept(p, "recursive"))
        tk_jinja_lack(p, "a recursive loop");
    end_header(p);
    frame outer = enter_frame(p, true);
    note_targets(p, variables);
    loop->body = leave_frame(p, outer, statements(p, "for", true));
    if (tk_jinja_accept(p, "else")) {
        enter_frame(p, outer.is_in_loop);
        loop->c = leave_frame(p, outer, body(p, "for"));
    } else {
        expect_end(p, "for");
    }
    return loop;
}

static node *parameters(parser *p)
{
    node *all = NULL, *last = NULL;
    tk_jinja_expect(p, "(");
    while (!tk_jinja_accept(p, ")") && !p->has_failed) {
        if (all)
            tk_jinja_expect(p, ",");
        const char *name = tk_jinja_expect_name(p);
        tk_jinja_check_argument(p, all, name);
        tk_jinja_note_name(p, name, true);
        node *fallback = tk_jinja_accept(p, "=") ? tk_jinja_expression(p) : NULL;
        if (last && last->a && !fallback)
            tk_jinja_reject(p, "the parameter '%s' follows one with a default, and has none", name);
        node **end = last ? &last->next : &all;
        last = *end = tk_jinja_node(p, (node){NODE_KEYWORD, .name = name, .a = fallback});
    }
    return all;
}

static node *parse_macro(parser *p)
{
    const char *name = tk_jinja_expect_name(p);
    tk_jinja_note_name(p, name, true);
    frame outer = enter_frame(p, false);
    node *signature = parameters(p);
    node *block = leave_frame(p, outer, body(p, "macro"));
    return tk_jinja_node(p, (node){NODE_MACRO, .name = name, .a = signature, .body = block});
}

/* It is parsed only so that the rest of the template is checked. */
static node *parse_call(parser *p)
{
    tk_jinja_lack(p, "the statement 'call'");
    if (tk_jinja_sees(p, "("))
        parameters(p);
    tk_jinja_expression(p);
    return capture(p, "call");
}

static node *parse_filter(parser *p)
{
    size_t names_read = p->names_read;
    unsigned open_ifs = p->frame.open_ifs;
    p->frame.open_ifs = 0; /* the filters belong to the block's own frame */
    node *first = tk_jinja_filter(p, NULL), *last = first;
    while (tk_jinja_accept(p, "|"))
        last = tk_jinja_filter(p, last);
    p->frame.open_ifs = open_ifs;
    if (p->names_read > names_read)
        tk_jinja_lack(p, "a variable in the header of a 'filter' block");
    first->a = capture(p, "filter");
    return tk_jinja_node(p, (node){NODE_FILTERED, .a = last});
}

/* transformers' mark for the assistant's text, which changes nothing in the output. */
static node *parse_generation(parser *p)
{
    node *text = capture(p, "generation");
    return tk_jinja_node(p, (node){NODE_OUTPUT, .a = text});
}

static node *jump(parser *p, node_kind kind)
{
    if (!p->frame.is_in_loop)
        tk_jinja_lack(p, "a 'break' or 'continue' that is not directly in a loop");
    return tk_jinja_node(p, (node){kind});
}

static node *parse_break(parser *p)
{
    return jump(p, NODE_BREAK);
}

static node *parse_continue(parser *p)
{
    return jump(p, NODE_CONTINUE);
}

/* After "{%". Each parser leaves the last "%}" to be taken here. */
static node *statement(parser *p)
{
    static const struct {
        const char *word;
        node *(*parse)(parser *p);
    } kinds[] = {
        {"if", parse_if},       {"for", parse_for},           {"set", parse_set},
        {"macro", parse_macro}, {"call", parse_call},         {"filter", parse_filter},
        {"break", parse_break}, {"continue", parse_continue}, {"generation", parse_generation},
    };
    const char *word = tk_jinja_expect_name(p);
    for (size_t i = 0; i < TK_COUNT(kinds); i++) {
        if (strcmp(word, kinds[i].word) == 0) {
            node *parsed = kinds[i].parse(p);
            tk_jinja_expect(p, "%}");
            return parsed;
        }
    }
    if (tk_starts_with(word, "end") || strcmp(word, "else") == 0 || strcmp(word, "elif") == 0)
        tk_jinja_reject(p, "an '%s' belongs to no open block", word);
    else
        tk_jinja_reject(p, "'%s' is no statement that chat templates may have", word);
    return &p->dummy;
}

static node *output(parser *p)
{
    node *shown;
    if (tk_jinja_accept(p, "{{")) {
        shown = bare_tuple(p, true);
        tk_jinja_expect(p, "}}");
    } else {
        value text = tk_jinja_take(p)->constant;
        shown = tk_jinja_node(p, (node){NODE_CONSTANT, .constant = text});
    }
    return tk_jinja_node(p, (node){NODE_OUTPUT, .a = shown});
}

/* Stops after the "{%" of a tag that ends a part of the block, or at the end if `opener` is NULL.
 */
static node *statements(parser *p, const char *opener, bool has_else)
{
    unsigned line = p->line;
    if (!tk_jinja_descend(p))
        return NULL;
    node *all = NULL;
    for (node **end = &all; p->at->kind != TOKEN_END; end = &(*end)->next) {
        bool is_statement = tk_jinja_accept(p, "{%");
        bool is_else = tk_jinja_sees(p, "else") || tk_jinja_sees(p, "elif");
        if (is_statement && opener && (tk_starts_with(p->at->word, "end") || (has_else && is_else)))
            break;
        *end = is_statement ? statement(p) : output(p);
    }
    if (opener && p->at->kind == TOKEN_END) {
        p->line = line;
        tk_jinja_reject(p, "the '%s' has no 'end%s'", opener, opener);
    }
    p->depth--;
    return all;
}

tk_jinja *tk_jinja_parse(const char *text, size_t size, tk_report *report)
{
    parser p = {tk_alloc(1, sizeof(tk_jinja), report), report, .line = 1};
    if (!p.template)
        return NULL;
    if (size > TK_MAX_TEMPLATE_BYTES)
        tk_jinja_exceed(&p, "bytes", TK_MAX_TEMPLATE_BYTES);
    else
        tk_jinja_lex(&p, text, size);
    if (!p.has_failed) {
        p.at = p.tokens.data;
        p.line = 1;
        frame outside = enter_frame(&p, false);
        p.template->root = leave_frame(&p, outside, statements(&p, NULL, false));
    }
    tk_buffer_free(&p.tokens);
    if (!p.has_failed)
        return p.template;
    tk_jinja_free(p.template);
    return NULL;
}

void tk_jinja_free(tk_jinja *template)
{
    if (!template)
        return;
    tk_index_free(&template->mentions);
    tk_arena_free(&template->arena);
    free(template);
}
