/* The private part of ternkit/convert/quantize.h. */
#ifndef TK_CONVERT_QUANTIZE_QUANTIZE_H
#define TK_CONVERT_QUANTIZE_QUANTIZE_H

#include "convert/plan/plan.h"
#include "core/text/pattern.h"
#include "model/mixes.h"
#include "ternkit/convert/quantize.h"

/* A few words for a table: "not on the levels". */
const char *tk_reason_text(tk_reason reason);

/* Two more ways to say which tensors take which type. A type that is named for one comes first. */
typedef struct tk_recipe {
    tk_quantize_options options;
    const tk_mix *mix;   /* NULL, or one whose type is that of the options */
    bool has_importance; /* tk_plan_weigh follows, which some mixes count on */
    /* NULL, or each step's type, which is TK_UNKNOWN to leave it. The options' type is the label.
     */
    const tk_type *types;
} tk_recipe;

bool tk_plan_recipe(tk_plan *plan, const tk_recipe *recipe, tk_report *report);

/* What to call the result: the mix, the type, or COPY. */
const char *tk_recipe_name(const tk_recipe *recipe);

#endif
