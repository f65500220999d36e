/* Which of a plan's tensors lie on levels, and the smallest type of a runtime that holds them. */
#ifndef TK_CONVERT_ROUTE_SURVEY_H
#define TK_CONVERT_ROUTE_SURVEY_H

#include "convert/plan/plan.h"
#include "verify/runtimes/runtimes.h"

typedef enum tk_level_fit {
    TK_ORDINARY,    /* on no levels; so is every tensor that the plan rotates */
    TK_NEAR_LEVELS, /* within TK_ROW_TOLERANCE, as where the scales are not fp16 numbers */
    TK_ON_LEVELS,
} tk_level_fit;

typedef struct tk_survey {
    const tk_level_fit *weights; /* for each step */
    tk_type smallest;            /* TK_UNKNOWN if all are ordinary */
} tk_survey;

/* Goes by a few rows of each tensor, unless `reads_all` is set. The result lasts as long as the
 * plan. */
bool tk_survey_plan(tk_plan *plan, const tk_runtime *runtime, bool reads_all, tk_work *work,
                    tk_survey *survey, tk_report *report);

/* Whether the runtime takes the tensor as it is, and `type` is no smaller. */
bool tk_is_small_already(const tk_runtime *runtime, const tk_step *step, tk_type type);

#endif
