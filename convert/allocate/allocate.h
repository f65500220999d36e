/* Choosing each tensor's type by what it would cost, within a size. docs/sizes.md has the method.
 */
#ifndef TK_CONVERT_ALLOCATE_ALLOCATE_H
#define TK_CONVERT_ALLOCATE_ALLOCATE_H

#include "convert/route/route.h"
#include "convert/route/survey.h"

/* Fills `types` for tk_type_request, and the choice's sizes and its divergence. If the goal has no
 * sensitivity, it takes every weight to matter alike, which gives a choice to rehearse with. If the
 * limit is too low, it gives the smallest choice. */
bool tk_allocate_types(tk_plan *plan, const tk_goal *goal, const tk_survey *survey, tk_type *types,
                       tk_choice *choice, tk_work *work, tk_report *report);

#endif
