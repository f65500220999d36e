/* Telling a rounded tensor from a changed one. */
#ifndef TK_CONVERT_ENGINE_LOSSES_H
#define TK_CONVERT_ENGINE_LOSSES_H

#include "convert/plan/plan.h"

/* Whether the step rounds to a low-bit type weights that need not lie on its levels. */
bool tk_step_is_lossy(const tk_step *step);

/* Objects, by name, to the steps that lost more than their types explain. An overall error hides
 * those, since it is that of the largest weights. */
bool tk_judge_losses(const tk_plan *plan, tk_report *report);

#endif
