/* How PEFT's config names modules: by a regular expression, or a plain name, for the last parts of
 * a path.
 *
 * A config may have a pattern for each of a model's thousands of modules. Nearly all are names
 * whose dots happen to be wildcards, and those are found by hashing. */
#ifndef TK_FORMATS_CHECKPOINT_ADAPTER_PATTERNS_H
#define TK_FORMATS_CHECKPOINT_ADAPTER_PATTERNS_H

#include "core/index.h"
#include "core/memory.h"

/* All zeros is empty. */
typedef struct tk_module_patterns {
    tk_buffer entries;     /* const void *: what each stands for, in order */
    tk_index names;        /* to positions in that */
    tk_index known_shapes; /* where the wildcards of some name are... */
    tk_buffer shapes;      /* ...and one such name for each */
    tk_buffer expressions; /* the rest, compiled */
    tk_arena arena;
} tk_module_patterns;

typedef enum tk_module_syntax {
    TK_PLAIN_ENDING,
    TK_REGULAR_ENDING,
    TK_REGULAR_WHOLE, /* it must match all of the path */
} tk_module_syntax;

/* `entry` is not NULL. It fails with "usage.pattern" for what is no regular expression. */
bool tk_module_patterns_add(tk_module_patterns *patterns, const char *text, tk_module_syntax syntax,
                            const void *entry, tk_report *report);

/* The entry of the first that matches, or NULL. */
const void *tk_module_patterns_find(const tk_module_patterns *patterns, const char *path);

void tk_module_patterns_free(tk_module_patterns *patterns);

#endif
