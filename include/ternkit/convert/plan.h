/* The one way to write a file: make a plan, change it, and run it.
 *
 * A new plan copies its model. Planners, which the other headers of this folder declare, change its
 * keys and what is done to each tensor. tk_plan_run then does the work, on all threads and in
 * constant memory. Each planner goes by the plan as it stands, so two in one plan do what two runs
 * would, except that the weights are rounded only once. */
#ifndef TERNKIT_CONVERT_PLAN_H
#define TERNKIT_CONVERT_PLAN_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/model.h>
#include <ternkit/hadamard/rotation.h>
#include <ternkit/quant/codec.h>

TK_BEGIN_API

typedef struct tk_plan tk_plan;

/* Fails unless the model passes tk_model_check_data. The model must outlive the plan. */
tk_plan *tk_plan_new(const tk_model *model, tk_report *report);
void tk_plan_free(tk_plan *plan);

/* Turns into warnings the errors that may be meant: zeros in a pruned model, faults that the input
 * had, or a result that talks nonsense until it is trained. Call it before the planners. */
void tk_plan_allow_errors(tk_plan *plan);

/* Whether every value is carried over unchanged. A rotation rounds, so it never is. */
bool tk_plan_is_exact(const tk_plan *plan);

typedef struct tk_write_options {
    bool replace;
    bool no_sync;
    bool dry_run;      /* check, sample and estimate, but create nothing */
    size_t only_shard; /* from 1, to write just that one; 0 for all */
    bool strict;       /* write nothing if planning or running this plan gave a warning */
} tk_write_options;

/* Writes the file at `path`, or shards named after it. After a failure nothing has changed on
 * disk. `options` may be NULL. */
bool tk_plan_run(tk_plan *plan, const char *path, const tk_write_options *options, tk_work *work,
                 tk_report *report);

TK_END_API

#endif
