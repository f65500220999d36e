/* Which runtimes run a file, going by its types, layouts, wrapping, rotation, architecture and
 * vocabulary. Ask only of a file in which tk_check_model finds no error. */
#ifndef TK_VERIFY_RUNTIMES_H
#define TK_VERIFY_RUNTIMES_H

#include <ternkit/gguf/header.h>

TK_BEGIN_API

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

typedef enum tk_fate {
    TK_FATE_RUNS,
    TK_FATE_REFUSED,
    TK_FATE_NONSENSE,
    TK_FATE_UNKNOWN, /* nothing is known to stop it, but not all was checked */
    TK_FATE_COUNT
} tk_fate;

typedef struct tk_prospect {
    tk_fate fate;
    char reason[200]; /* goes on from the runtime's title: ", which lacks ...". May be empty. */
} tk_prospect;

/* The header may be a model's, or a plan's. */
tk_prospect tk_runtime_prospect(const tk_runtime *runtime, const tk_header *header);

TK_END_API

#endif
