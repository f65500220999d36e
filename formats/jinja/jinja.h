/* The part of Jinja that chat templates use, set up as transformers has it: a sandbox with
 * trim_blocks, lstrip_blocks, break and continue, and its own tojson.
 *
 * A template either gives the text that transformers gives, or fails. It sees nothing but its
 * variables and the time that it is told.
 *
 *     lexer.c, expressions.c, statements.c   text to a tree (syntax.h)
 *     evaluate.c, render.c                   the tree to text (runtime.h)
 *     values.c, operators.c, members.c,      Python's values
 *     print.c, unicode.c
 *     builtins.c, strings.c, sequences.c     filters, tests, methods and global functions
 *     llama_cpp.c                            what llama.cpp's own engine lacks */
#ifndef TK_FORMATS_JINJA_JINJA_H
#define TK_FORMATS_JINJA_JINJA_H

#include "core/text/json.h"
#include "model/runtimes/builds.h"

#include <time.h>

/* Past any of these, the error is "limit.template". Real templates have up to 51 KB. */
enum {
    TK_MAX_TEMPLATE_BYTES = 1 << 20,
    TK_MAX_TEMPLATE_NAME = 128,       /* bytes of a name, and arguments of a call */
    TK_MAX_TEMPLATE_DEPTH = 400,      /* of blocks, expressions, calls and values, together */
    TK_MAX_TEMPLATE_STEPS = 50000000, /* each is one node, one item, or 32 bytes of text */
    TK_MAX_TEMPLATE_OUTPUT = 64 << 20,
    TK_MAX_TEMPLATE_MEMORY = 256 << 20, /* for all the values that one rendering makes */
};

typedef struct tk_jinja tk_jinja;

/* Fails with "template.syntax" for what is no Jinja, and for the statements that chat runtimes
 * lack, such as "include". Anything else that this engine lacks fails only when it is rendered. */
tk_jinja *tk_jinja_parse(const char *text, size_t size, tk_report *report);
void tk_jinja_free(tk_jinja *template);

/* Whether the name occurs anywhere as a variable. */
bool tk_jinja_mentions(const tk_jinja *template, const char *name);

/* The time for a rendering that is only a trial. */
extern const struct tm tk_any_day;

/* Gives valid UTF-8, which may hold NULs, and lasts as long as the arena. `variables` is an object.
 * The errors are "template.raised" if the template calls raise_exception, "template.fails" where
 * Python would raise, and "template.unsupported" for what this engine lacks. */
char *tk_jinja_render(const tk_jinja *template, const json_t *variables, const struct tm *now,
                      size_t *size, tk_arena *arena, tk_report *report);

/* Renders as far as the engine of one build of llama.cpp would get. Besides the errors above, it
 * fails with "template.lacking", whose message is a clause: "line 3 uses the filter 'center'". */
char *tk_jinja_try_in(tk_builds build, const tk_jinja *template, const json_t *variables,
                      tk_arena *arena, tk_report *report);

#endif
