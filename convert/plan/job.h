/* The mark by which shards that were written apart show that they are of one job. */
#ifndef TK_CONVERT_PLAN_JOB_H
#define TK_CONVERT_PLAN_JOB_H

#include "convert/plan/plan.h"

/* Gives the plan its mark, if it writes several shards and changes anything. It is a digest of the
 * plan and of a little of each source, so it is the same on every machine, whatever the paths. A
 * mere split has none, and stays llama-gguf-split's byte for byte. */
bool tk_plan_mark_job(tk_plan *plan, tk_report *report);

/* Of the keys, the steps and a sample of each source. One that `is_local` also has our version and
 * the inputs' times, and so notices any change. */
bool tk_plan_digest(const tk_plan *plan, bool is_local, uint64_t *digest, tk_report *report);

#endif
