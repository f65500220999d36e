/* A folded tensor looks like any other, so if the keys declare the wrong rotation for it, runtimes
 * silently compute nonsense. These checks compare the basis that each tensor's bytes are in with
 * the one that the output's keys declare. */
#ifndef TK_CONVERT_PLAN_BASES_H
#define TK_CONVERT_PLAN_BASES_H

#include "convert/plan/plan.h"

/* Records the basis that a planner has found the step's source to be in. The signs must last as
 * long as the plan. */
bool tk_step_know_basis(tk_plan *plan, tk_step *step, const tk_basis *basis, tk_report *report);

/* Reports every difference. The plan knows a tensor's basis if it rotates the tensor or has
 * recorded one. For any other tensor, it goes by the input's keys. */
void tk_check_bases(const tk_plan *plan, const tk_header *planned, tk_report *report);

/* Checks only the bases that the plan knows, and nothing if it allows errors. Every GGUF file
 * passes this before it is written. */
bool tk_require_known_bases(const tk_plan *plan, tk_report *report);

#endif
