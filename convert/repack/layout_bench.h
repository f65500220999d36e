/* Timing candidates fairly on a machine whose speed drifts. */
#ifndef TK_CONVERT_REPACK_LAYOUT_BENCH_H
#define TK_CONVERT_REPACK_LAYOUT_BENCH_H

#include "core/report/report.h"

enum { TK_MAX_CANDIDATES = 8 };

typedef struct tk_bench {
    size_t candidates; /* from 1 to TK_MAX_CANDIDATES */
    bool (*run)(void *context, size_t candidate, tk_report *report);
    double (*clock)(void *context); /* in seconds */
    void *context;
    double seconds; /* after this long, it ends once each has gone first equally often */

    /* The results. The first candidate wins a tie. */
    double medians[TK_MAX_CANDIDATES];
    size_t winner;
} tk_bench;

/* Runs each candidate once untimed, and then in rounds. Each goes first equally often. */
bool tk_bench_run(tk_bench *bench, tk_report *report);

#endif
