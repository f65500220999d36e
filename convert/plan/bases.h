/* The basis that each tensor's bytes are in, against the one that the final keys declare. */
#ifndef TK_CONVERT_PLAN_BASES_H
#define TK_CONVERT_PLAN_BASES_H

#include "convert/plan/plan.h"

/* Records what a planner has found out about the step's source. The signs must last as the plan
 * does. */
bool tk_step_know_basis(tk_plan *plan, tk_step *step, const tk_basis *basis, tk_report *report);

/* A difference is an error where the plan knows the basis: it rotates the tensor, or has recorded
 * one. Where only the input's keys speak for it, they may be what is wrong, so it is a warning. */
void tk_check_bases(const tk_plan *plan, const tk_header *planned, tk_report *report);

/* The errors alone, unless the plan allows them: the last check before any GGUF file is written. */
bool tk_require_known_bases(const tk_plan *plan, tk_report *report);

#endif
