/* Merging LoRA adapters into a model. */
#ifndef TK_CONVERT_LORA_LORA_H
#define TK_CONVERT_LORA_LORA_H

#include "convert/plan/plan.h"

/* Adds the adapter's update, times `scale`, in the basis that each tensor is stored in. Call it
 * before any planner that rotates or converts. The adapter must outlive the plan. */
bool tk_plan_merge(tk_plan *plan, const tk_model *adapter, double scale, tk_report *report);

/* Once the types are chosen: estimates what share of the updates they keep, or NaN if there are
 * none. It warns where that is little, and refuses to take a tensor off its levels unasked. */
bool tk_plan_judge_merge(tk_plan *plan, double *survival, tk_report *report);

/* Refuses an adapter whose updates are all zero. A merge calls it. */
bool tk_require_trained(const tk_header *adapter, bool allows_errors, tk_report *report);

#endif
