/* The builds that ternkit's verdicts are measured against, and the names that each knows. The peer
 * tests try every name in them. */
#ifndef TK_MODEL_RUNTIMES_BUILDS_H
#define TK_MODEL_RUNTIMES_BUILDS_H

#include "core/text/text.h"
#include "gguf/value.h"

/* A set of the bits below. */
typedef unsigned tk_builds;

enum {
    TK_BUILD_B9222 = 1 << 0, /* of llama.cpp */
    TK_BUILD_V0_9 = 1 << 1,
    TK_BUILD_OLLAMA = 1 << 2, /* 0.24; later ones run on llama.cpp */
    TK_ALL_BUILDS = (1 << 3) - 1,
};

typedef enum tk_catalog { TK_ARCHITECTURES, TK_TOKENIZERS, TK_PRETOKENIZERS } tk_catalog;

/* The builds that know this name. Ollama's architectures are taken to be b9222's. */
tk_builds tk_builds_knowing(tk_catalog catalog, const tk_value *name);

/* A known name that `name` may be a slip for, or nothing. */
tk_label tk_nearest_known(tk_catalog catalog, const tk_value *name);

/* Who has an architecture that llama.cpp lacks, or NULL. */
const char *tk_fork_with(const tk_value *architecture);

#endif
