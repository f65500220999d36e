/* The part of a plan that only this folder and the tools see. */
#ifndef TK_CONVERT_PLANNER_H
#define TK_CONVERT_PLANNER_H

#include "core/text.h"
#include "ternkit/convert/plan.h"
#include "ternkit/convert/select.h"
#include "verify/run/passage.h"

/* Long work that a run does when its types are certain and its output has been checked. */
typedef struct tk_preparation {
    bool (*run)(void *context, const char *path, const tk_write_options *options,
                tk_report *report);
    void *context;
} tk_preparation;

typedef struct tk_plan_store {
    tk_plan plan; /* first, so that a pointer to it is a pointer to the store */
    tk_buffer steps;
    tk_buffer inputs;         /* const char * */
    tk_buffer adapters;       /* const tk_model *, that are merged */
    tk_buffer rotations;      /* tk_rotation * */
    const struct tk_mix *mix; /* that plan.target stands for, if any */
    tk_preparation preparation;
    bool keeps_split;
    bool has_runtime;          /* it is meant for one, so others are of no concern */
    uint64_t most_bytes;       /* of the output; 0 for no limit */
    tk_label job;              /* its mark, or nothing */
    bool unlisted_all_weights; /* of the rotation, by taking their tensors away */
    bool allows_errors;
    tk_passage_score before, after; /* of a lossy run, where the model could be run */
    bool has_warnings;              /* which a strict run refuses */
    tk_arena arena;                 /* for whatever must last as long as the plan */
} tk_plan_store;

static inline tk_plan_store *tk_store_of(const tk_plan *plan)
{
    return (tk_plan_store *)plan;
}

static inline bool tk_allows_errors(const tk_plan *plan)
{
    return tk_store_of(plan)->allows_errors;
}

/* A planner changes the plan. It goes by `planned`, the header that the plan would have written
 * before the call, whose tensor i is made by step i; never by the input. So planners compose. */
typedef bool tk_planner(tk_plan *plan, const tk_header *planned, const void *options,
                        tk_report *report);

/* Fails if the planner does, or adds an error. */
bool tk_plan_apply(tk_plan *plan, tk_planner *planner, const void *options, tk_report *report);

/* A copy to try planners on, but not to run. Free it before the plan. */
tk_plan *tk_plan_branch(const tk_plan *plan, tk_report *report);

/* Takes the report's warnings as the plan's own. */
void tk_plan_own_warnings(tk_plan *plan, const tk_report *report);

/* The input's, for messages. */
const char *tk_plan_path(const tk_plan *plan);

/* tk_selection_check, for the tensors of any header. */
bool tk_selection_check_in(tk_selection selection, const tk_header *header, const char *path,
                           tk_report *report);

/* Whether the step is a graft that replaced no tensor of the input. */
bool tk_step_is_new(const tk_plan *plan, const tk_step *step);

/* Whether a rotation or an adapter gives it other weights than the input has. */
static inline bool tk_step_makes_weights(const tk_step *step)
{
    return tk_step_rotates(step) || step->unmerged;
}

/* Whether the step carries levels and scales over, so that no weight becomes a float. */
bool tk_step_keeps_levels(const tk_step *step);

/* The general.file_type for a type in a layout, which may be NULL. */
int tk_file_type_in(tk_type type, const tk_layout *layout);

/* The header of one output file, whose tensors are made by the steps from `first_step` on. */
tk_header *tk_plan_shard_header(const tk_plan *plan, size_t shard, size_t first_step,
                                tk_report *report);

#endif
