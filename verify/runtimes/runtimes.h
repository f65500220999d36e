/* Which runtimes run a file, going by its types, layouts, wrapping, rotation, architecture and
 * vocabulary. Ask only of a file in which tk_check_model finds no error. */
#ifndef TK_VERIFY_RUNTIMES_RUNTIMES_H
#define TK_VERIFY_RUNTIMES_RUNTIMES_H

#include "gguf/header.h"
#include "verify/runtimes/obstacles.h"

enum { TK_RUNTIME_COUNT = 8 };

/* An ability that only a runtime's later builds have. */
typedef struct tk_caveat {
    unsigned ability;
    const char *text; /* follows the runtime's title */
} tk_caveat;

typedef struct tk_runtime {
    const char *name;
    const char *title;
    bool names_several;
    const char *aliases[5]; /* with a NULL after the last */
    /* Of a program that has two rows: the first version of the later one, and the name of the
     * other. */
    const char *since, *older;
    unsigned abilities;   /* bits that runtimes.c defines */
    unsigned doubts;      /* abilities that it may or may not have */
    tk_caveat caveats[2]; /* only the first that applies to a file is printed */
    tk_builds builds;     /* the measured builds that it is, or lies between */
    const char *fork;     /* as tk_fork_with names it, or NULL */
    bool takes_modelfile;
    const char *source; /* how all this is known */
} tk_runtime;

extern const tk_runtime tk_runtimes[TK_RUNTIME_COUNT];

/* Looks a runtime up by name or alias, ignoring case, or as NAME@VERSION. An unknown name is a
 * usage error. */
const tk_runtime *tk_runtime_named(const char *name, tk_report *report);

typedef struct tk_support {
    tk_outcome outcome;
    tk_label
        reason; /* follows the title and a comma: "which lacks ...". Empty if it simply runs. */
    tk_label tools_fail; /* as in tk_obstacle */
} tk_support;

/* Whether the runtime runs a file with this header, which may be a model's or a planned one. */
tk_support tk_runtime_support(const tk_runtime *runtime, const tk_header *header,
                              tk_report *report);

/* Says which texts and chats the runtime gets wrong, though it runs the file. */
void tk_warn_of_limits(const tk_runtime *runtime, const tk_header *header,
                       const tk_support *support, tk_report *report);

bool tk_runtime_has_type(const tk_runtime *runtime, tk_type type);

/* Whether the keys declare a rotation that the runtime would not apply. */
bool tk_runtime_ignores_rotation(const tk_runtime *runtime, const tk_header *keys);

/* tk_find_obstacle, for the builds of this runtime. */
tk_obstacle tk_runtime_obstacle(const tk_runtime *runtime, const tk_header *header,
                                tk_report *report);

#endif
