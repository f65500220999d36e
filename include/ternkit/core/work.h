/* Long jobs: threads, progress and cancellation. */
#ifndef TERNKIT_CORE_WORK_H
#define TERNKIT_CORE_WORK_H

#include <ternkit/core/report.h>

TK_BEGIN_API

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

TK_END_API

#endif
