/* This is no parser of Jinja. It scans the template for {% %}, {{ }} and {# #}, checks that each
 * closes and that its brackets pair, and keeps a stack of open blocks to match each "end". */
#include "formats/jinja.h"

#include "core/bytes.h"

#include <ctype.h>

enum { DEEPEST = 64 };

static const char *const blocks[] = {"if", "for", "macro", "call", "filter"};

/* Statements that open no block, or do so only in some of their forms. */
static const char *const statements[] = {"elif",  "else",     "set",        "endset",
                                         "break", "continue", "generation", "endgeneration"};

typedef struct parser {
    const char *at;
    size_t open[DEEPEST], depth; /* places in `blocks` */
} parser;

static size_t find(const char *const *words, size_t count, const char *word)
{
    size_t i = 0;
    while (i < count && strcmp(words[i], word) != 0)
        i++;
    return i;
}

/* What a tag holds outside its strings. */
typedef struct tag {
    bool is_closed, is_unbalanced;
    bool has_in, has_assignment; /* outside brackets */
    char last; /* character, not counting blanks and the + or - that controls them */
} tag;

static bool is_word_at(const char *at, const char *word)
{
    const char *after = at + strlen(word);
    return tk_starts_with(at, word) && !isalnum((unsigned char)at[-1]) && at[-1] != '_' &&
           !isalnum((unsigned char)*after) && *after != '_';
}

static const char *skip_string(const char *quote)
{
    const char *at = quote + 1;
    while (*at && *at != *quote)
        at += *at == '\\' && at[1] ? 2 : 1;
    return at - !*at;
}

/* Scans to the tag's `end`, which does not count inside a string or braces, and leaves `at`
 * after it. */
static tag read_tag(parser *p, const char *end)
{
    tag t = {0};
    long braces = 0, brackets = 0;
    for (; *p->at && !(braces <= 0 && tk_starts_with(p->at, end)); p->at++) {
        char c = *p->at;
        braces += (c == '{') - (c == '}');
        brackets += (c == '(' || c == '[') - (c == ')' || c == ']');
        t.is_unbalanced |= brackets < 0;
        t.has_in |= brackets == 0 && is_word_at(p->at, "in");
        t.has_assignment |=
            brackets == 0 && c == '=' && p->at[1] != '=' && !strchr("=!<>", p->at[-1]);
        if (!strchr(" \t\r\n+-", c))
            t.last = c;
        if (c == '"' || c == '\'')
            p->at = skip_string(p->at);
    }
    t.is_closed = *p->at != '\0';
    t.is_unbalanced |= brackets != 0;
    p->at += t.is_closed ? 2 : 0;
    return t;
}

/* What is wrong with the tag, or an empty label. `start` is how it begins, such as "{% if". */
static tk_label judge_tag(const tag *t, const char *start, const char *end)
{
    if (!t->is_closed)
        return tk_label_format("a '%s' has no '%s'", start, end);
    if (t->is_unbalanced)
        return tk_label_format("the brackets in a '%s' do not pair", start);
    if (t->last && strchr("|=~*/", t->last))
        return tk_label_format("a '%s' ends with '%c'", start, t->last);
    if (t->has_assignment && (strcmp(start, "{% if") == 0 || strcmp(start, "{% elif") == 0))
        return tk_label_format("a '%s' has '=' for '=='", start);
    return strcmp(start, "{% for") == 0 && !t->has_in ? (tk_label){"a '{% for' has no 'in'"}
                                                      : (tk_label){""};
}

static tk_label take_statement(parser *p)
{
    p->at += strspn(p->at, "-+ \t\r\n");
    int length = 0;
    while (length < 32 && isalpha((unsigned char)p->at[length]))
        length++;
    tk_label word = tk_label_format("%.*s", length, p->at);
    bool ends = tk_starts_with(word.text, "end");
    size_t block = find(blocks, TK_COUNT(blocks), word.text + (ends ? strlen("end") : 0));
    tag t = read_tag(p, "%}");
    tk_label fault = judge_tag(&t, tk_label_format("{%% %s", word.text).text, "%}");
    if (*fault.text)
        return fault;
    if (block == TK_COUNT(blocks))
        return find(statements, TK_COUNT(statements), word.text) < TK_COUNT(statements)
                   ? (tk_label){""}
                   : tk_label_format("llama.cpp has no statement '%s'", word.text);
    if (!ends)
        p->open[p->depth++] = block;
    else if (p->depth == 0 || p->open[--p->depth] != block)
        return tk_label_format("an '%s' ends no '%s'", word.text, blocks[block]);
    return (tk_label){""};
}

static tk_label take_expression(parser *p)
{
    tag t = read_tag(p, "}}");
    return judge_tag(&t, "{{", "}}");
}

tk_label tk_jinja_fault(const char *text)
{
    parser p = {text};
    tk_label fault = {""};
    while (!*fault.text && p.depth < DEEPEST && (p.at = strchr(p.at, '{'))) {
        char kind = *++p.at;
        p.at += kind && strchr("%{#", kind);
        if (kind == '%')
            fault = take_statement(&p);
        else if (kind == '{')
            fault = take_expression(&p);
        else if (kind == '#' && !(p.at = strstr(p.at, "#}")))
            fault = (tk_label){"a '{#' has no '#}'"};
    }
    return *fault.text || p.depth == 0 || p.depth == DEEPEST
               ? fault
               : tk_label_format("a '%s' has no 'end%s'", blocks[p.open[p.depth - 1]],
                                 blocks[p.open[p.depth - 1]]);
}
