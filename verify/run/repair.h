/* What a faulty rotation might have been meant to be. */
#ifndef TK_VERIFY_RUN_REPAIR_H
#define TK_VERIFY_RUN_REPAIR_H

#include "core/report/commands.h"
#include "infer/score.h"

typedef struct tk_key_edit {
    tk_action action;
    const char *key;
    tk_label value;
} tk_key_edit;

typedef struct tk_repair {
    const tk_key_edit *edits;
    size_t count; /* 0 if there was nothing to try */
    double perplexity;
} tk_repair;

/* Corrects what the keys plainly get wrong, scores that with every combination of at most three
 * guesses at what they leave out, and gives the best. It lasts as long as the arena. `scoring` says
 * what to score; the network gets its rotation back. */
bool tk_find_repair(tk_network *network, const tk_scoring *scoring, tk_repair *best,
                    tk_arena *arena, tk_work *work, tk_report *report);

#endif
