/* A template's tokens and its tree, and the parser that makes one from the other.
 *
 * The parser's failure is sticky. After its first error it sees only the end of the text, and
 * hands out a dummy node, so that only its loops need to test for failure. */
#ifndef TK_FORMATS_JINJA_SYNTAX_H
#define TK_FORMATS_JINJA_SYNTAX_H

#include "core/bytes.h"
#include "core/index.h"
#include "formats/jinja/jinja.h"
#include "formats/jinja/value.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_TEXT,    /* what lies between tags, with its white space already trimmed */
    TOKEN_LITERAL, /* a string or a number */
    TOKEN_NAME,
    TOKEN_SYMBOL, /* an operator, a bracket, or one of {{ }} {% %} */
} token_kind;

typedef struct token {
    token_kind kind;
    unsigned line;
    const char *word; /* of a name or a symbol; else what to call it in a message */
    value constant;   /* of text or a literal; for a symbol, whether a digit follows at once */
} token;

/* Each kind says what it has in a node. A plural is a list, linked by `next`. */
typedef enum node_kind {
    NODE_CONSTANT,  /* constant */
    NODE_NAME,      /* name */
    NODE_LIST,      /* a: items */
    NODE_TUPLE,     /* a: items */
    NODE_DICT,      /* a: tuples of a key and a value */
    NODE_ATTRIBUTE, /* a.name */
    NODE_ITEM,      /* a[b] */
    NODE_SLICE,     /* a[b], where b is three bounds */
    NODE_CALL,      /* a(b: arguments) */
    NODE_FILTER,    /* a | name(b: arguments) */
    NODE_TEST,      /* a is name(b: arguments) */
    NODE_KEYWORD,   /* name=a, as an argument; or as a parameter, where a may be NULL */
    NODE_NOT,       /* not a */
    NODE_SIGN,      /* op a */
    NODE_BINARY,    /* a op b */
    NODE_COMPARE,   /* a, then b: binary nodes that have only their op and b */
    NODE_AND,       /* a and b */
    NODE_OR,        /* a or b */
    NODE_CHOICE,    /* b if a else c; c may be NULL */
    NODE_CAPTURE,   /* the output of the block a, as a string */

    NODE_BLOCK,    /* a: statements, which have a scope of their own: `frame` */
    NODE_OUTPUT,   /* {{ a }}, or text */
    NODE_FILTERED, /* the same for {% filter %}, whose result must be a string */
    NODE_IF,       /* if a, b: statements, else c: statements; an elif is an if inside c */
    NODE_FOR,      /* for a in b, with the blocks body, condition and c for else */
    NODE_SET,      /* a = b */
    NODE_MACRO,    /* name(a: parameters), with the block body */
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

typedef struct node {
    node_kind kind;
    operation op;
    unsigned line, frame;
    const char *name;
    value constant;
    struct node *a, *b, *c, *body, *condition, *next;
} node;

struct tk_jinja {
    tk_arena arena;
    const node *root; /* a block */

    /* Jinja gives each block a frame. A name whose first mention in a frame is to set it, outside
     * any "if", starts undefined there, and so hides a variable of that name even before it is set.
     * The keys are from tk_jinja_mention, and the positions are 1 for such a name, and else 0. */
    tk_index mentions;

    /* The first of each that keeps the whole template from being rendered; line 0 if none does. */
    struct obstacle {
        unsigned line;
        tk_label what;
    } lack, unknown_builtin;
    struct obstacle old_quirk, new_quirk; /* that b9222 and v0.9.0 of llama.cpp cannot parse */
};

/* Every name is also entered under this frame. Those of blocks start at 1. */
enum { ANY_FRAME = 0 };

static inline tk_label tk_jinja_mention(unsigned frame, const char *name)
{
    return tk_label_format("%u %s", frame, name);
}

typedef struct frame {
    unsigned number;
    unsigned open_ifs;
    bool is_in_loop; /* so that "break" has a loop to leave */
} frame;

typedef struct parser {
    tk_jinja *template;
    tk_report *report;
    tk_buffer tokens;
    const token *at;
    unsigned line, depth, frames;
    size_t names_read;
    frame frame;
    node dummy;
    bool has_failed;
} parser;

/* lexer.c. Fills `tokens`, which end with TOKEN_END. */
void tk_jinja_lex(parser *p, const char *text, size_t size);

/* tokens.c. The first reports a syntax error at the current line, and the second a limit. */
void tk_jinja_reject(parser *p, const char *format, ...) TK_PRINTF(2);
void tk_jinja_exceed(parser *p, const char *what, int limit);

/* Stops the parser, after a failure that is already reported. */
void tk_jinja_abandon(parser *p);

/* Notes valid Jinja that this engine lacks. The parser goes on. */
void tk_jinja_lack(parser *p, const char *what);

/* Notes valid Jinja that llama.cpp cannot parse: b9222 alone, or v0.9.0 too. */
void tk_jinja_note_quirk(parser *p, bool is_old_only, const char *what);

/* These take the name or symbol `word`: only look, take it if it is there, or insist on it. */
bool tk_jinja_sees(const parser *p, const char *word);
bool tk_jinja_accept(parser *p, const char *word);
void tk_jinja_expect(parser *p, const char *word);
const char *tk_jinja_expect_name(parser *p);
const token *tk_jinja_take(parser *p);

/* Rejects the next token, in place of which `wanted` should stand. */
void tk_jinja_unexpected(parser *p, const char *wanted);

/* Goes a level deeper, unless that is too deep. If it does, the caller lowers `depth` after. */
bool tk_jinja_descend(parser *p);

node *tk_jinja_node(parser *p, node contents);

/* Records that the current frame reads or sets a variable. */
void tk_jinja_note_name(parser *p, const char *name, bool is_set);

/* expressions.c. A tuple is one expression, or several with commas; `with_if` is false where an
 * "if" belongs to the statement. */
node *tk_jinja_expression(parser *p);
node *tk_jinja_tuple(parser *p, bool with_if);

/* As it is written. "not in" gives "in". */
const char *tk_jinja_operator_name(operation op);

/* A name, a number, strings, or a constant such as "true". It records no name. */
node *tk_jinja_atom(parser *p);

/* Rejects an argument, whose `keyword` may be NULL, if it cannot follow the `earlier` ones. */
void tk_jinja_check_argument(parser *p, const node *earlier, const char *keyword);

/* One filter's name and arguments, applied to `input`. */
node *tk_jinja_filter(parser *p, node *input);

/* builtins.c. Whether transformers' Jinja has a filter or a test of this name, and words for a
 * message if not. */
bool tk_jinja_has_builtin(node_kind kind, const char *name);
tk_label tk_jinja_no_builtin(node_kind kind, const char *name);

#endif
