/* Which runtimes run a file, going by its types, layouts, wrapping and rotation. The faults that
 * tk_check_model finds are another matter: they stop every runtime. */
#ifndef TK_VERIFY_RUNTIMES_H
#define TK_VERIFY_RUNTIMES_H

#include <ternkit/gguf/header.h>

TK_BEGIN_API

enum { TK_RUNTIME_COUNT = 5 };

typedef struct tk_runtime {
    const char *name;
    const char *title;
    const char *aliases[5]; /* with a NULL after the last */

    /* The library's own: what it can do; and which of that only its later builds can, in words. */
    unsigned abilities, late;
    const char *caveat;
} tk_runtime;

extern const tk_runtime tk_runtimes[TK_RUNTIME_COUNT];

/* By name or alias, ignoring case. If there is none it fails, and offers the nearest. */
const tk_runtime *tk_runtime_named(const char *name, tk_report *report);

typedef enum tk_fate { TK_FATE_RUNS, TK_FATE_REFUSED, TK_FATE_NONSENSE, TK_FATE_COUNT } tk_fate;

typedef struct tk_prospect {
    tk_fate fate;
    char reason[200]; /* goes on from the runtime's title: ", which lacks ...". May be empty. */
} tk_prospect;

/* The header may be a model's, or a plan's. */
tk_prospect tk_runtime_prospect(const tk_runtime *runtime, const tk_header *header);

TK_END_API

#endif
