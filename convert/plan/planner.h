/* What planners and the engine ask of a plan. */
#ifndef TK_CONVERT_PLAN_PLANNER_H
#define TK_CONVERT_PLAN_PLANNER_H

#include "convert/plan/plan.h"
#include "convert/plan/select.h"
#include "core/text/text.h"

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
