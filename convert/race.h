/* Timing rivals fairly on a machine whose speed drifts. */
#ifndef TK_CONVERT_RACE_H
#define TK_CONVERT_RACE_H

#include "ternkit/core/report.h"

enum { TK_MAX_RIVALS = 8 };

typedef struct tk_race {
    size_t rivals; /* from 1 to TK_MAX_RIVALS */
    bool (*run)(void *context, size_t rival, tk_report *report);
    double (*clock)(void *context); /* in seconds */
    void *context;
    double seconds; /* after this long, it ends as soon as that is fair */

    /* The results. The first rival wins a tie. */
    double medians[TK_MAX_RIVALS];
    size_t winner;
} tk_race;

/* Runs each rival once untimed, and then in rounds. Each goes first equally often. */
bool tk_race_run(tk_race *race, tk_report *report);

#endif
