/* Parallel loops and progress. The public part is ternkit/core/work.h. */
#ifndef TK_CORE_COMPUTE_WORK_H
#define TK_CORE_COMPUTE_WORK_H

#include "core/report/report.h"
#include "ternkit/core/work.h"

enum { TK_MAX_THREADS = 256 };

/* How many workers tk_parallel uses at most, from 1 to TK_MAX_THREADS. */
unsigned tk_work_threads(const tk_work *work);

/* Starts a stage, named by a literal, that takes `total` bytes. */
void tk_work_begin(tk_work *work, const char *stage, uint64_t total);

/* Counts bytes as done, from any thread. Fails if the job is cancelled. */
bool tk_work_advance(tk_work *work, uint64_t bytes, tk_report *report);

/* For a part of a job whose own stages are not to be shown. It has the threads of `outer`, which
 * must outlive it, and heeds its cancellation. */
tk_work tk_work_within(tk_work *outer);

/* One item of a parallel loop. No two running tasks have the same `worker`, so it can index
 * scratch space. `report` is the worker's own, and is kept only if the task fails. */
typedef bool tk_task(void *context, uint64_t item, unsigned worker, tk_report *report);

/* Runs items 0 to count - 1, handing them out in order to whichever worker is free. It stops
 * after a failure, and reports that of the lowest item, as one thread would. */
bool tk_parallel(const tk_work *work, uint64_t count, tk_task *task, void *context,
                 tk_report *report);

#endif
