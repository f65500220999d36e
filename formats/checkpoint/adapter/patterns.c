/* A pattern that is only a name is kept in a hash table, with a marker for each wildcard. Its
 * "shape" is its length and the places of those markers, and a config has few shapes. To look a
 * path up, its end is masked with each shape in turn, and hashed. Only the other patterns are
 * compiled, and tried one by one. */
#include "formats/checkpoint/adapter/patterns.h"

#include "core/bytes.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

#include <assert.h>
#include <ctype.h>

/* In a name as it is kept, these stand for any character, and for the start of the path. */
enum { ANY = '\1', START = '\2' };

typedef struct expression {
    tk_pattern *compiled;
    size_t position;
} expression;

/* Rewrites an expression in place as a name with markers. Returns false if it is more than a name.
 */
static bool simplify(char *text)
{
    char *out = text;
    for (const char *at = text; *at; at++) {
        bool is_escaped = at[0] == '\\' && at[1] == '.';
        if (*at == '^' && at == text)
            *out++ = START;
        else if (is_escaped || isalnum((unsigned char)*at) || *at == '_')
            *out++ = *(at += is_escaped);
        else if (*at == '.')
            *out++ = ANY;
        else
            return false;
    }
    *out = '\0';
    return true;
}

static bool add_name(tk_module_patterns *p, const char *name, size_t position, tk_report *report)
{
    size_t length = strlen(name);
    char *shape = tk_arena_copy(&p->arena, name, length, report);
    for (size_t i = 0; shape && i < length; i++)
        shape[i] = (char)(shape[i] == ANY);
    return shape && tk_index_add(&p->names, name, length, position, report) &&
           (tk_index_find(&p->known_shapes, shape, length) != TK_ABSENT ||
            (tk_index_add(&p->known_shapes, shape, length, 0, report) &&
             tk_buffer_append(&p->shapes, &name, sizeof name, report)));
}

static bool add_expression(tk_module_patterns *p, const char *text, bool is_whole, size_t position,
                           tk_report *report)
{
    const char *anchored =
        tk_arena_format(&p->arena, report, "^%s(%s)$", is_whole ? "" : "(.*\\.)?", text);
    expression e = {anchored ? tk_pattern_regex(anchored, report) : NULL, position};
    if (e.compiled && tk_buffer_append(&p->expressions, &e, sizeof e, report))
        return true;
    tk_pattern_free(e.compiled);
    return false;
}

bool tk_module_patterns_add(tk_module_patterns *p, const char *text, tk_module_syntax syntax,
                            const void *entry, tk_report *report)
{
    assert(entry);
    size_t position = p->entries.size / sizeof entry;
    char *name = tk_arena_copy(&p->arena, text, strlen(text), report);
    if (!name || !tk_buffer_append(&p->entries, &entry, sizeof entry, report))
        return false;
    return syntax == TK_PLAIN_ENDING || (syntax == TK_REGULAR_ENDING && simplify(name))
               ? add_name(p, name, position, report)
               : add_expression(p, text, syntax == TK_REGULAR_WHOLE, position, report);
}

/* Of the names with the shape of `like`, the one that the path ends with. */
static size_t find_like(const tk_module_patterns *p, tk_label path, const char *like)
{
    size_t length = strlen(like), whole = strlen(path.text);
    if (length > whole)
        return TK_ABSENT;
    char *end = path.text + whole - length;
    if (length < whole && end[-1] != '.' && end[-1] != START)
        return TK_ABSENT;
    for (size_t i = 0; i < length; i++)
        if (like[i] == ANY && end[i] != START)
            end[i] = ANY;
    return tk_index_find(&p->names, end, length);
}

const void *tk_module_patterns_find(const tk_module_patterns *p, const char *path)
{
    tk_label marked = tk_label_format("%c%s", START, path);
    size_t first = TK_ABSENT;
    for (size_t i = 0; i < p->shapes.size / sizeof(char *); i++)
        first = tk_min(first, find_like(p, marked, ((const char **)p->shapes.data)[i]));
    const expression *e = p->expressions.data;
    for (size_t i = 0; i < p->expressions.size / sizeof *e && e[i].position < first; i++)
        if (tk_pattern_matches(e[i].compiled, path))
            first = e[i].position;
    return first == TK_ABSENT ? NULL : ((const void **)p->entries.data)[first];
}

void tk_module_patterns_free(tk_module_patterns *p)
{
    for (size_t i = 0; i < p->expressions.size / sizeof(expression); i++)
        tk_pattern_free(((expression *)p->expressions.data)[i].compiled);
    tk_buffer_free(&p->entries);
    tk_index_free(&p->names);
    tk_index_free(&p->known_shapes);
    tk_buffer_free(&p->shapes);
    tk_buffer_free(&p->expressions);
    tk_arena_free(&p->arena);
}
