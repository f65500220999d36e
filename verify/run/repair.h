/* A rotation as runtimes apply it, faults included, and what it might have been meant to be. */
#ifndef TK_VERIFY_RUN_REPAIR_H
#define TK_VERIFY_RUN_REPAIR_H

#include "verify/run/score.h"

/* Sign tables that runtimes ignore are left out. Any other error gives no rotation and a note,
 * since a runtime then refuses the file or ignores the keys. `is_suspect` says whether
 * tk_rotation_read finds anything; those findings are not repeated here. */
tk_rotation *tk_rotation_as_run(const tk_header *header, bool *is_suspect, tk_report *report);

typedef struct tk_repair {
    const char *options; /* of gguf-edit, each after a space; NULL if there was nothing to try */
    double surprisal;
} tk_repair;

/* Mends what the keys plainly get wrong, scores that with every combination of at most three
 * guesses at what they leave out, and gives the best. It lasts as long as the arena. */
bool tk_find_repair(const tk_network *network, const tk_prompt *prompt, tk_repair *best,
                    tk_arena *arena, tk_work *work, tk_report *report);

#endif
