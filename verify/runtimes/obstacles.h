/* What keeps some builds of a runtime from running a model that has no fault. */
#ifndef TK_VERIFY_RUNTIMES_OBSTACLES_H
#define TK_VERIFY_RUNTIMES_OBSTACLES_H

#include "core/text/text.h"
#include "gguf/header.h"
#include "model/runtimes/builds.h"

typedef enum tk_outcome {
    TK_OUTCOME_RUNS,
    TK_OUTCOME_REFUSED,
    TK_OUTCOME_NONSENSE,
    TK_OUTCOME_UNKNOWN, /* nothing is known to stop it, but not all was checked */
    TK_OUTCOME_COUNT
} tk_outcome;

/* An edit that removes an obstacle. convert/route/route.c carries it out. */
typedef enum tk_remedy {
    TK_REMEDY_NONE,
    TK_REMEDY_SET_KEY,
    TK_REMEDY_REMOVE_KEY,
    TK_REMEDY_LIST_END_TOKENS, /* set `key` to the list of all tokens that end a chat turn */
    TK_REMEDY_DROP_MTP,
} tk_remedy;

typedef struct tk_obstacle {
    tk_label reason; /* follows the runtime's name: "lacks the tokenizer 'x'" */
    tk_remedy remedy;
    tk_label key;
    tk_label value;      /* for TK_REMEDY_SET_KEY: one number, as "TYPE:VALUE" */
    tk_outcome outcome;  /* TK_OUTCOME_RUNS if there is no obstacle */
    bool harms_quietly;  /* the model would run, but worse, so a quick test would not show it */
    tk_label tools_fail; /* why chats with tools fail, in the manner of `reason`; or empty */
} tk_obstacle;

/* The most severe obstacle for a runtime that is one of `builds`, or lies between them. Tensor
 * types and the rotation are left to tk_runtime_support. Only a lack of memory is reported. */
tk_obstacle tk_find_obstacle(const tk_header *header, tk_builds builds, const char *fork,
                             tk_report *report);

/* server.c. What keeps one build of llama.cpp from chatting by the model's template. */
tk_obstacle tk_find_template_obstacle(const tk_header *header, tk_builds build, tk_report *report);

#endif
