/* Which runtimes run a file, going by its types, layouts, wrapping, rotation, architecture and
 * vocabulary. Ask only of a file in which tk_check_model finds no error. */
#ifndef TK_VERIFY_RUNTIMES_RUNTIMES_H
#define TK_VERIFY_RUNTIMES_RUNTIMES_H

#include "gguf/header.h"
#include "verify/runtimes/obstacles.h"

enum { TK_RUNTIME_COUNT = 6 };

typedef struct tk_runtime {
    const char *name;
    const char *title;
    const char *aliases[5]; /* with a NULL after the last */

    /* The library's own: what it can do; and which of that only its later builds can, in words. */
    unsigned abilities, late;
    const char *caveat;
    tk_type late_type;
    const char *type_caveat;
    unsigned builds;    /* the measured ones that it is, or lies between */
    const char *source; /* of what the row says */
} tk_runtime;

extern const tk_runtime tk_runtimes[TK_RUNTIME_COUNT];

/* By name or alias, ignoring case. If there is none it fails, and offers the nearest. */
const tk_runtime *tk_runtime_named(const char *name, tk_report *report);

typedef struct tk_support {
    tk_outcome outcome;
    char reason[200]; /* goes on from the runtime's title: ", which lacks ...". May be empty. */
} tk_support;

/* The header may be a model's, or a plan's. */
tk_support tk_runtime_support(const tk_runtime *runtime, const tk_header *header);

bool tk_runtime_has_type(const tk_runtime *runtime, tk_type type);

/* Whether the keys declare a rotation that the runtime would not apply. */
bool tk_runtime_ignores_rotation(const tk_runtime *runtime, const tk_header *keys);

tk_obstacle tk_runtime_obstacle(const tk_runtime *runtime, const tk_header *header);

#endif
