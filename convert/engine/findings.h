/* What the engine tells the user about weights: those that a step cannot write, and those that it
 * has changed too much. */
#ifndef TK_CONVERT_ENGINE_FINDINGS_H
#define TK_CONVERT_ENGINE_FINDINGS_H

#include "convert/plan/plan.h"

/* refusal.c */

/* These add the errors for blocks, and for rows, that are not on the levels of the step's type. */
void tk_refuse_blocks(const tk_step *step, const tk_misfits *misfits, tk_report *report);
void tk_refuse_rows(const tk_step *step, uint64_t count, uint64_t first_row, tk_report *report);

/* Adds the error for source weights, from `first` on, whose encoding was not finite: either one of
 * them is not finite, or one is too large for the type. */
void tk_refuse_values(const tk_step *step, const float *weights, size_t count, uint64_t first,
                      tk_report *report);

/* losses.c */

/* Names the tensors that lost more than their types explain. Returns false for an error. */
bool tk_judge_losses(const tk_plan *plan, tk_report *report);

/* sense.c */

/* Whether the run has calibrated, or rounded any weights to levels that they did not lie on. */
bool tk_plan_needs_judging(const tk_plan *plan);

/* Scores the built-in passage with the plan's sources and with `results`, which has a readable
 * tensor for each step, and keeps both scores in the plan. It is an error if sense has become
 * nonsense. `results` is NULL where other runs write some of the shards. A model that the forward
 * pass cannot run is accepted, with no scores. */
bool tk_judge_sense(tk_plan *plan, const tk_tensor *results, tk_work *work, tk_report *report);

#endif
