/* Telling a rounded tensor from a changed one. */
#ifndef TK_CONVERT_ENGINE_LOSSES_H
#define TK_CONVERT_ENGINE_LOSSES_H

#include "ternkit/convert/plan.h"

/* Warns, by name, of the steps that lost more than their types explain. An overall error hides
 * those, since it is that of the largest weights. */
void tk_judge_losses(const tk_plan *plan, tk_report *report);

#endif
