/* Planners that change the basis. They leave the types alone: follow them with tk_plan_quantize. */
#ifndef TERNKIT_CONVERT_FOLD_H
#define TERNKIT_CONVERT_FOLD_H

#include <ternkit/convert/plan.h>
#include <ternkit/convert/select.h>

TK_BEGIN_API

/* Unfolds every folded tensor, and removes the prism.hadamard keys. Refuses a plain model. */
bool tk_plan_unfold(tk_plan *plan, tk_report *report);

/* All zeros gives the defaults. */
typedef struct tk_fold_options {
    uint32_t block; /* 0 for the largest up to 1024 that divides the widths */
    uint64_t seed;  /* of the signs */
    bool identity;  /* no signs */
    /* Take the block, the signs and the lists from this model instead. It outlives the plan. */
    const tk_model *like;
    tk_selection exclude;
} tk_fold_options;

/* Folds what runtimes can unfold, declares it, and notes what it leaves. Refuses a model that is
 * folded already, or whose architecture runtimes do not rotate. */
bool tk_plan_fold(tk_plan *plan, const tk_fold_options *options, tk_report *report);

TK_END_API

#endif
