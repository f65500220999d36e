/* Whether a lossy conversion leaves a model that talks sense. */
#ifndef TK_CONVERT_ENGINE_SENSE_H
#define TK_CONVERT_ENGINE_SENSE_H

#include "convert/plan/plan.h"

/* Whether the steps that have run rounded any weights to levels that they did not lie on. */
bool tk_plan_was_lossy(const tk_plan *plan);

/* Scores the built-in passage with the plan's sources and with `results`, which has a readable
 * tensor for each step, and keeps both figures in the plan. It objects if sense has become
 * nonsense. `results` is NULL where other runs write some of them. A model that the forward pass
 * cannot run passes, with no figures. */
bool tk_judge_sense(tk_plan *plan, const tk_tensor *results, tk_work *work, tk_report *report);

#endif
