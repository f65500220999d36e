/* Filters, tests, methods and global functions. builtins.c has their tables. */
#ifndef TK_FORMATS_JINJA_BUILTINS_H
#define TK_FORMATS_JINJA_BUILTINS_H

#include "formats/jinja/runtime.h"

enum { MOST_PARAMETERS = 4, ANY_ARGUMENTS = UINT8_MAX };

typedef struct builtin builtin;

/* A call, with its arguments in the order of the row's parameters; one not given is absent. */
typedef struct invocation {
    const builtin *row;
    call call;
    value self, args[MOST_PARAMETERS];
} invocation;

typedef value builtin_function(renderer *r, const invocation *in);

struct builtin {
    const char *name;
    builtin_function *run;
    unsigned variant;    /* for a function that serves several rows */
    uint8_t least, most; /* arguments; with ANY_ARGUMENTS, the function reads `call` itself */
    const char *keywords[MOST_PARAMETERS]; /* NULL for a parameter that has no name */
};

/* A function as a value. `row` is NULL for one that Python has, and this engine lacks. */
typedef struct function {
    const builtin *row;
    const char *name;
    value self;
} function;

/* Calls a filter or a test by its name, or a function. */
value tk_jinja_apply(renderer *r, node_kind kind, const char *name, call c);
value tk_jinja_call_function(renderer *r, const function *f, call c);

/* Each gives an absent value if Python has none of that name. */
value tk_jinja_global(renderer *r, const char *name);
value tk_jinja_method(renderer *r, value object, const char *name);

void tk_jinja_set_member(renderer *r, value namespace, const char *name, value member);

/* strings.c */
enum { AT_START = 1, AT_END = 2 };
enum { TO_LOWER, TO_UPPER, TO_CAPITALIZED };

builtin_function tk_jinja_strip, tk_jinja_split, tk_jinja_has_affix, tk_jinja_replace,
    tk_jinja_recase, tk_jinja_format, tk_jinja_indent, tk_jinja_to_int, tk_jinja_strftime;

/* A string as it is, or that many spaces. */
value tk_jinja_indentation(renderer *r, value width);

/* sequences.c */
enum { REJECTS = 1, BY_ATTRIBUTE = 2 };
enum { KEYS, VALUES, PAIRS };

builtin_function tk_jinja_length, tk_jinja_end_item, tk_jinja_join, tk_jinja_map, tk_jinja_select,
    tk_jinja_sort, tk_jinja_dictsort, tk_jinja_extreme, tk_jinja_unique, tk_jinja_reverse,
    tk_jinja_view, tk_jinja_item_pairs, tk_jinja_range;

/* A dict's pairs in the order of their keys, as a list. */
value tk_jinja_sorted_pairs(renderer *r, value dict);

static inline bool is_given(value argument)
{
    return argument.kind != ABSENT && argument.kind != NONE;
}

#endif
