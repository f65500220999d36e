/* Saying what a step met with. */
#ifndef TK_CONVERT_ENGINE_REFUSAL_H
#define TK_CONVERT_ENGINE_REFUSAL_H

#include "convert/plan/plan.h"

void tk_refuse_blocks(const tk_step *step, const tk_misfits *misfits, tk_report *report);
void tk_refuse_rows(const tk_step *step, uint64_t count, uint64_t first_row, tk_report *report);

/* For the source's `weights` from `first` on, whose encoding was not finite: one of them is not,
 * or else they are too large for the type. */
void tk_refuse_values(const tk_step *step, const float *weights, size_t count, uint64_t first,
                      tk_report *report);

#endif
