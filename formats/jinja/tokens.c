/* What all of the parser uses: the cursor in the tokens, errors, nodes, and the record of names. */
#include "formats/jinja/syntax.h"
#include "model/tokenizers.h"

#include <stdio.h>

static const token the_end = {TOKEN_END, .word = "the end of the template"};

void tk_jinja_abandon(parser *p)
{
    p->has_failed = true;
    p->at = &the_end;
}

void tk_jinja_reject(parser *p, const char *format, ...)
{
    tk_label why;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why.text, sizeof why.text, format, arguments);
    va_end(arguments);
    if (!p->has_failed)
        tk_error(p->report, "template.syntax",
                 (tk_place){NULL, TK_KEY_CHAT_TEMPLATE, "line", p->line},
                 "The chat template cannot be parsed, so runtimes cannot chat by it. In line %u, "
                 "%s." TK_CURE "Set the model's own template again with gguf-edit.",
                 p->line, why.text);
    tk_jinja_abandon(p);
}

void tk_jinja_exceed(parser *p, const char *what, int limit)
{
    if (!p->has_failed)
        tk_error(p->report, "limit.template", tk_nowhere(),
                 "The chat template has more than %d %s, which no real one has." TK_CURE
                 "Set the model's own template again with gguf-edit.",
                 limit, what);
    tk_jinja_abandon(p);
}

void tk_jinja_lack(parser *p, const char *what)
{
    if (!p->template->lack.line)
        p->template->lack = (struct obstacle){p->line, tk_label_format("%s", what)};
}

void tk_jinja_note_quirk(parser *p, bool is_old_only, const char *what)
{
    struct obstacle *quirks[] = {&p->template->old_quirk, &p->template->new_quirk};
    for (size_t i = 0; i < (is_old_only ? 1U : 2U); i++)
        if (!quirks[i]->line)
            *quirks[i] = (struct obstacle){p->line, tk_label_format("%s", what)};
}

const token *tk_jinja_take(parser *p)
{
    const token *taken = p->at;
    if (taken->kind != TOKEN_END) {
        p->line = taken->line;
        p->at++;
    }
    return taken;
}

bool tk_jinja_sees(const parser *p, const char *word)
{
    return (p->at->kind == TOKEN_NAME || p->at->kind == TOKEN_SYMBOL) &&
           strcmp(p->at->word, word) == 0;
}

bool tk_jinja_accept(parser *p, const char *word)
{
    return tk_jinja_sees(p, word) && tk_jinja_take(p);
}

void tk_jinja_unexpected(parser *p, const char *wanted)
{
    const token *found = tk_jinja_take(p);
    const char *quote = found->kind == TOKEN_NAME || found->kind == TOKEN_SYMBOL ? "'" : "";
    tk_jinja_reject(p, "%s%.40s%s stands where %s belongs", quote, found->word, quote, wanted);
}

void tk_jinja_expect(parser *p, const char *word)
{
    if (!tk_jinja_accept(p, word))
        tk_jinja_unexpected(p, tk_label_format("'%s'", word).text);
}

const char *tk_jinja_expect_name(parser *p)
{
    if (p->at->kind == TOKEN_NAME)
        return tk_jinja_take(p)->word;
    tk_jinja_unexpected(p, "a name");
    return "";
}

bool tk_jinja_descend(parser *p)
{
    if (p->depth == TK_MAX_TEMPLATE_DEPTH)
        tk_jinja_exceed(p, "levels of nesting", TK_MAX_TEMPLATE_DEPTH);
    p->depth += !p->has_failed;
    return !p->has_failed;
}

node *tk_jinja_node(parser *p, node contents)
{
    contents.line = p->line;
    node *made =
        p->has_failed ? NULL : tk_arena_alloc(&p->template->arena, 1, sizeof *made, p->report);
    if (!made) {
        tk_jinja_abandon(p);
        made = &p->dummy;
    }
    *made = contents;
    return made;
}

static void add_mention(parser *p, unsigned number, const char *name, bool hides)
{
    tk_jinja *t = p->template;
    tk_label key = tk_jinja_mention(number, name);
    size_t size = strlen(key.text);
    if (p->has_failed || tk_index_find(&t->mentions, key.text, size) != TK_ABSENT)
        return;
    const char *kept = tk_arena_copy(&t->arena, key.text, size, p->report);
    if (!kept || !tk_index_add(&t->mentions, kept, size, hides, p->report))
        tk_jinja_abandon(p);
}

void tk_jinja_note_name(parser *p, const char *name, bool is_set)
{
    static const char *const special[] = {"caller", "kwargs", "self", "varargs"};
    for (size_t i = 0; i < TK_COUNT(special); i++)
        if (strcmp(name, special[i]) == 0)
            tk_jinja_lack(p, tk_label_format("the variable '%s'", name).text);
    if (is_set && strcmp(name, "loop") == 0)
        tk_jinja_lack(p, "an assignment to 'loop'");
    p->names_read += !is_set;
    add_mention(p, ANY_FRAME, name, false);
    add_mention(p, p->frame.number, name, is_set && p->frame.open_ifs == 0);
}

bool tk_jinja_mentions(const tk_jinja *template, const char *name)
{
    tk_label key = tk_jinja_mention(ANY_FRAME, name);
    return tk_index_find(&template->mentions, key.text, strlen(key.text)) != TK_ABSENT;
}
