/* What a faulty rotation might have been meant to be. */
#ifndef TK_VERIFY_RUN_REPAIR_H
#define TK_VERIFY_RUN_REPAIR_H

#include "infer/score.h"

typedef struct tk_repair {
    const char *options; /* of gguf-edit, each after a space; NULL if there was nothing to try */
    double surprisal;
} tk_repair;

/* Mends what the keys plainly get wrong, scores that with every combination of at most three
 * guesses at what they leave out, and gives the best. It lasts as long as the arena. */
bool tk_find_repair(const tk_network *network, const tk_prompt *prompt, tk_repair *best,
                    tk_arena *arena, tk_work *work, tk_report *report);

#endif
