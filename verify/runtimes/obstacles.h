/* What keeps some builds from running a model that has no fault. */
#ifndef TK_VERIFY_RUNTIMES_OBSTACLES_H
#define TK_VERIFY_RUNTIMES_OBSTACLES_H

#include "core/report/commands.h"
#include "gguf/header.h"
#include "model/runtimes/builds.h"

typedef enum tk_outcome {
    TK_OUTCOME_RUNS,
    TK_OUTCOME_REFUSED,
    TK_OUTCOME_NONSENSE,
    TK_OUTCOME_UNKNOWN, /* nothing is known to stop it, but not all was checked */
    TK_OUTCOME_COUNT
} tk_outcome;

typedef struct tk_obstacle {
    tk_outcome outcome; /* TK_OUTCOME_RUNS if there is none */
    tk_label reason;    /* goes on from "which" */

    /* An edit that takes it away, if `subject` is not empty. */
    tk_action action;
    tk_label subject, value;

    bool harms_quietly; /* a doubt that a test in the runtime would not settle */
} tk_obstacle;

/* The gravest, for a runtime that is or lies between `builds`. Types are no part of this. */
tk_obstacle tk_find_obstacle(const tk_header *header, tk_builds builds, bool is_prism);

#endif
