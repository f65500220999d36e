/* The part of a plan that only this folder sees. */
#ifndef TK_CONVERT_STORE_H
#define TK_CONVERT_STORE_H

#include "core/memory.h"
#include "ternkit/convert/plan.h"
#include "ternkit/core/output.h"

typedef struct tk_plan_store {
    tk_plan plan; /* first, so that a pointer to it is a pointer to the store */
    tk_buffer steps;
    tk_buffer inputs;    /* const char * */
    tk_buffer rotations; /* tk_rotation * */
    bool keeps_split;
    tk_arena arena; /* for whatever must last as long as the plan */
} tk_plan_store;

static inline tk_plan_store *tk_store_of(const tk_plan *plan)
{
    return (tk_plan_store *)plan;
}

/* How to create the plan's files, so that they replace none of its inputs. */
tk_output_options tk_plan_output_options(const tk_plan *plan, const tk_write_options *options);

/* Makes room for plan->paths, and fails unless `only_shard` is 0 or one of the shards. */
bool tk_plan_start_paths(tk_plan *plan, size_t only_shard, tk_report *report);

/* The header of one output file, whose tensors are made by the steps from `first_step` on. */
tk_header *tk_plan_shard_header(const tk_plan *plan, size_t shard, size_t first_step,
                                tk_report *report);

#endif
