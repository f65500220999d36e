/* Long jobs: threads, progress and cancellation. */
#ifndef TK_CORE_WORK_H
#define TK_CORE_WORK_H

#include <ternkit/core/report.h>

TK_BEGIN_API

enum { TK_MAX_THREADS = 256 };

/* How to run a job. All zeros, or a NULL pointer to it, means every core and no callback. */
typedef struct tk_work {
    unsigned threads;
    /* Called often, by one thread at a time, and free to call the library. Return false to cancel
     * the job, which then fails with "system.interrupted". */
    bool (*progress)(void *user, const char *stage, uint64_t done, uint64_t total);
    void *user;

    /* The library's own. */
    const char *stage;
    uint64_t done;
    uint64_t total;
} tk_work;

/* How many workers tk_parallel uses at most, from 1 to TK_MAX_THREADS. */
unsigned tk_work_threads(const tk_work *work);

/* Starts a stage, named by a literal, that takes `total` bytes. */
void tk_work_begin(tk_work *work, const char *stage, uint64_t total);

/* Counts bytes as done, from any thread. Fails if the job is cancelled. */
bool tk_work_advance(tk_work *work, uint64_t bytes, tk_report *report);

/* One item of a parallel loop. No two running tasks have the same `worker`, so it can index
 * scratch space. `report` is the worker's own, and is kept only if the task fails. */
typedef bool tk_task(void *context, uint64_t item, unsigned worker, tk_report *report);

/* Runs items 0 to count - 1, handing them out in order to whichever worker is free. It stops
 * after a failure, and reports that of the lowest item, as one thread would. */
bool tk_parallel(const tk_work *work, uint64_t count, tk_task *task, void *context,
                 tk_report *report);

TK_END_API

#endif
