/* Digests that identify a job. Shards that separate runs write carry one as a mark, to show that
 * they belong together, and a calibration resumes only the job that it began. */
#ifndef TK_CONVERT_PLAN_JOB_H
#define TK_CONVERT_PLAN_JOB_H

#include "convert/plan/plan.h"

/* Gives the plan its mark, if it writes several shards and changes anything. It is a digest of the
 * plan and of a little of each source, so it is the same on every machine, whatever the paths. A
 * mere split has none, and stays llama-gguf-split's byte for byte. */
bool tk_plan_mark_job(tk_plan *plan, tk_report *report);

/* A digest of the keys, the steps and a sample of each source. With `is_local` it also covers
 * ternkit's version and the inputs' sizes and times, and so notices any change to them. */
bool tk_plan_digest(const tk_plan *plan, bool is_local, uint64_t *digest, tk_report *report);

#endif
