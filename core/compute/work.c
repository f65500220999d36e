/* Parallel loops over OpenMP, and the reporting of progress. */
#include "core/compute/work.h"

#include "core/bytes.h"
#include "core/system/system.h"

#ifdef _OPENMP
#include <omp.h>
#endif

/* Each thread has about a mebibyte of scratch, and a disk is saturated well before this. */
enum { DEFAULT_THREADS_AT_MOST = 32 };

/* The tk_work whose progress callback this thread is running, if any. The callback may start
 * another job with the same tk_work. That job runs on this thread alone and reports no progress,
 * since it would otherwise deadlock on the callback or re-enter it. */
static _Thread_local const tk_work *in_callback_of;

unsigned tk_work_threads(const tk_work *work)
{
#ifdef _OPENMP
    if (work && work == in_callback_of)
        return 1;
    if (work && work->threads)
        return (unsigned)tk_min(work->threads, TK_MAX_THREADS);
    return (unsigned)tk_min((uint64_t)omp_get_max_threads(), DEFAULT_THREADS_AT_MOST);
#else
    (void)work;
    return 1;
#endif
}

void tk_work_begin(tk_work *work, const char *stage, uint64_t total)
{
    if (!work || work == in_callback_of)
        return;
    work->stage = stage;
    work->done = 0;
    work->total = total;
}

bool tk_work_advance(tk_work *work, uint64_t bytes, tk_report *report)
{
    if (!work || !work->progress || work == in_callback_of)
        return true;
    const tk_work *outer = in_callback_of;
    tk_lock lock;
    tk_lock_take(&lock, work);
    in_callback_of = work;
    work->done = tk_min(work->done + bytes, work->total);
    bool go_on = work->progress(work->user, work->stage, work->done, work->total);
    in_callback_of = outer;
    tk_unlock(&lock);
    return go_on || TK_FAIL(report, "system.interrupted", tk_nowhere(),
                            "Interrupted. No file was written or changed.");
}

typedef struct loop {
    tk_task *task;
    void *context;
    uint64_t count;
    _Atomic uint64_t next;
    struct {
        uint64_t item;
        tk_report *report; /* kept only after a failure */
        bool failed;
    } outcomes[TK_MAX_THREADS];
} loop;

static void run_worker(loop *shared, unsigned worker)
{
    tk_report *report = tk_report_new();
    uint64_t item = 0;
    bool ok = report != NULL;
    while (ok && (item = shared->next++) < shared->count)
        ok = shared->task(shared->context, item, worker, report);
    if (ok) {
        tk_report_free(report);
        return;
    }
    shared->next = shared->count;
    shared->outcomes[worker].item = item;
    shared->outcomes[worker].report = report;
    shared->outcomes[worker].failed = true;
}

static bool heed_cancellation(void *outer, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return tk_work_advance(outer, 0, NULL);
}

tk_work tk_work_within(tk_work *outer)
{
    return (tk_work){tk_work_threads(outer), heed_cancellation, outer};
}

bool tk_parallel(const tk_work *work, uint64_t count, tk_task *task, void *context,
                 tk_report *report)
{
    unsigned threads = tk_work_threads(work), first = threads;
    loop shared = {.task = task, .context = context, .count = count};

#ifdef _OPENMP
#pragma omp parallel num_threads(threads) if (count > 1)
    run_worker(&shared, (unsigned)omp_get_thread_num());
#else
    run_worker(&shared, 0);
#endif

    for (unsigned i = 0; i < threads; i++)
        if (shared.outcomes[i].failed &&
            (first == threads || shared.outcomes[i].item < shared.outcomes[first].item))
            first = i;
    if (first == threads)
        return true;
    if (shared.outcomes[first].report)
        tk_report_merge(report, shared.outcomes[first].report);
    else
        tk_out_of_memory(report);
    for (unsigned i = 0; i < threads; i++)
        tk_report_free(shared.outcomes[i].report);
    return false;
}
