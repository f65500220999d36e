/* What the Jinja engine of llama.cpp lacks. It has built-ins for each kind of value, so a filter
 * may be there for lists and not for strings. In a branch that is not taken, none of this matters;
 * what its parser refuses is noted by ours, with tk_jinja_note_quirk.
 *
 * The rows were measured in both builds, and tests/peers/test_server_templates.py holds them to
 * that. They leave out much that this engine lacks too, and so refuses by itself. */
#include "formats/jinja/runtime.h"
#include "gguf/names.h"

enum { OLD = TK_BUILD_B9222, BOTH = TK_BUILD_B9222 | TK_BUILD_V0_9 };
enum { NO_ARGUMENT = 1 << 30, SEQUENCE = LIST | TUPLE | RANGE | VIEW | GENERATOR };

#define ANY_BUT(kinds) (~(unsigned)(kinds) & ~(unsigned)NO_ARGUMENT)

/* A use is lacking if it meets all that the row says. */
typedef struct lack {
    tk_builds builds;
    const char *noun, *names; /* each name has a space after it */
    unsigned subjects;        /* the kinds that it is applied to; 0 for any */
    unsigned arguments;       /* the kinds of its first argument or right operand; 0 for any */
    size_t least;             /* of the arguments */
    const char *keywords;     /* one of these is given */
} lack;

/* clang-format off */
static const lack lacks[] = {
    {BOTH, "filter", "attr batch center e escape filesizeformat forceescape groupby pprint random "
                     "round slice striptags truncate urlencode urlize wordcount wordwrap xmlattr "},
    {OLD,  "filter", "count format max min unique "},
    {OLD,  "filter", "d "},
    {BOTH, "filter", "d default ", 0, NO_ARGUMENT},
    {BOTH, "filter", "first join last map max min reject rejectattr reverse select selectattr sort unique ",
           ANY_BUT(SEQUENCE | UNDEFINED | NONE)},
    {BOTH, "filter", "list ", STRING},
    {OLD,  "filter", "list ", DICT},
    {BOTH, "filter", "float int ", NONE | SEQUENCE | DICT},
    {BOTH, "filter", "items ", NUMBER | STRING | SEQUENCE},
    {BOTH, "filter", "safe ", SEQUENCE | DICT},
    {OLD,  "filter", "replace ", ANY_BUT(STRING | UNDEFINED)},
    {BOTH, "filter", "replace ", 0, ANY_BUT(STRING)},
    {BOTH, "filter", "replace ", .least = 3},
    {OLD,  "filter", "map ", SEQUENCE, STRING},
    {BOTH, "filter", "join ", .least = 2},
    {BOTH, "filter", "join ", .keywords = "attribute "},
    {BOTH, "filter", "int ", 0, ANY_BUT(INTEGER)},
    {OLD,  "filter", "trim ", SEQUENCE | DICT, STRING},
    {OLD,  "filter", "reject select ", SEQUENCE, NO_ARGUMENT},
    {BOTH, "filter", "tojson ", .keywords = "sort_keys "},
    {BOTH, "test", "!= < <= == > >= escaped filter le "},
    {OLD,  "test", "sameas "},
    {BOTH, "test", "divisibleby even odd ", ANY_BUT(INTEGER)},
    {BOTH, "test", "ge greaterthan gt lessthan lt ", ANY_BUT(INTEGER | REAL | STRING)},
    {BOTH, "method", "casefold center copy count encode expandtabs find format_map fromkeys index "
                     "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric "
                     "isprintable isspace istitle isupper join ljust maketrans partition "
                     "removeprefix removesuffix rfind rindex rjust rpartition splitlines swapcase "
                     "translate zfill "},
    {OLD,  "method", "format "},
    {BOTH, "method", "endswith get startswith ", 0, ANY_BUT(STRING)},
    {BOTH, "method", "replace ", .least = 3},
    {BOTH, "method", "split ", .keywords = "maxsplit sep "},
    {BOTH, "function", "cycler joiner lipsum "},
    {OLD,  "function", "dict "},
    {OLD,  "function", "namespace ", .least = 1},
    {BOTH, "function", "range ", 0, BOOL},
    {BOTH, "member", "changed cycle depth depth0 ", LOOP},
    {BOTH, "operator", "chained "},
    {BOTH, "operator", "sign ", BOOL},
    {BOTH, "operator", "[:] ", 0, ANY_BUT(INTEGER)},
    {BOTH, "operator", "+ - * / % < <= > >= ", BOOL},
    {BOTH, "operator", "+ - * / % < <= > >= ", 0, BOOL},
    {BOTH, "operator", "< <= > >= ", STRING | SEQUENCE},
    {BOTH, "operator", "* ", SEQUENCE},
    {BOTH, "operator", "* ", 0, SEQUENCE},
    {BOTH, "operator", "% ", STRING},
    {BOTH, "operator", "~ ", ANY_BUT(STRING), ANY_BUT(STRING)},
    {BOTH, "operator", "in ", SEQUENCE, SEQUENCE},
    {BOTH, "operator", "in ", UNDEFINED, SEQUENCE | DICT},
    {OLD,  "operator", "in ", NONE, SEQUENCE | DICT},
    {BOTH, "operator", "[] ", NONE | NUMBER, ANY_BUT(STRING | UNDEFINED)},
    {BOTH, "operator", "[] ", 0, SEQUENCE | DICT},
    {OLD,  "operator", "[] ", SEQUENCE | STRING, ANY_BUT(INTEGER | STRING | UNDEFINED)},
    {BOTH, "statement", "for ", STRING},
    {BOTH, "statement", "macro ", 0, NO_ARGUMENT},
};
/* clang-format on */

static bool is_among(const char *name, const char *list)
{
    return tk_value_is_among(&(tk_value){TK_VALUE_STRING, .data = name, .size = strlen(name)},
                             list);
}

static bool has_keyword(value keywords, const char *list)
{
    for (size_t i = 0; i < keywords.count; i++)
        if (is_among(keywords.items[i].items[0].text, list))
            return true;
    return false;
}

static bool meets(const lack *row, call c)
{
    unsigned first = c.given.count > 0      ? c.given.items[0].kind
                     : c.keywords.count > 0 ? 0
                                            : NO_ARGUMENT;
    return (!row->subjects || is(c.self, row->subjects)) &&
           (!row->arguments || (first & row->arguments)) && c.given.count >= row->least &&
           (!row->keywords || has_keyword(c.keywords, row->keywords));
}

void tk_jinja_note_use(renderer *r, const char *noun, const char *name, call c)
{
    for (const lack *row = lacks; r->builds && row < lacks + TK_COUNT(lacks); row++) {
        if (r->has_failed || !(row->builds & r->builds) || strcmp(row->noun, noun) != 0 ||
            !is_among(name, row->names) || !meets(row, c))
            continue;
        bool is_partly = row->arguments || row->least || row->keywords;
        tk_jinja_report_lacking(r, r->line,
                                tk_label_format("the %s '%s'%s%s%s", noun, name,
                                                row->subjects ? " on " : "",
                                                row->subjects ? tk_jinja_kind_name(c.self) : "",
                                                is_partly ? " with such arguments" : "")
                                    .text);
    }
}

void tk_jinja_report_lacking(renderer *r, unsigned line, const char *what)
{
    tk_error(r->report, "template.lacking", (tk_place){.unit = "line", .index = line},
             "line %u uses %s", line, what);
    tk_jinja_stop(r);
}
