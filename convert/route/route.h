/* The planners that take a model to a runtime: prepare, choose the types, and check.
 * docs/runtimes.md has the rules. */
#ifndef TK_CONVERT_ROUTE_INTERNAL_H
#define TK_CONVERT_ROUTE_INTERNAL_H

#include "convert/quantize.h"
#include "core/text.h"
#include "ternkit/convert/route.h"

/* Does all that the runtime needs apart from types: edits, plain rows and unfolding. */
bool tk_plan_prepare_for(tk_plan *plan, const tk_runtime *runtime, tk_report *report);

typedef struct tk_goal {
    const tk_runtime *runtime;
    uint64_t most_bytes; /* 0 for no limit */
    bool reads_all;      /* and not just a sample, to tell what is exact */
    tk_recipe recipe;    /* the user's types for single tensors; it has no type of its own */
} tk_goal;

/* One way to type a model. */
typedef struct tk_way {
    tk_label name; /* "Q4_K_M", "Q2_K, and Q6_K for other matrices" */
    uint64_t size;
    double error; /* relative, going by what the types usually lose */
    bool is_exact;
} tk_way;

typedef struct tk_choice {
    tk_way way;
    tk_label reason; /* a clause */
    tk_way smaller;  /* one worth knowing of, unless its size is 0 */
} tk_choice;

/* For a prepared plan. It takes the smallest exact form that the runtime runs, or else Q4_K_M; or
 * under a limit the most faithful way that fits. */
bool tk_plan_choose_types(tk_plan *plan, const tk_goal *goal, tk_work *work, tk_choice *choice,
                          tk_report *report);

/* Fails unless the runtime runs what the plan would write, and warns if that is not certain. */
bool tk_plan_check_for(tk_plan *plan, const tk_runtime *runtime, tk_report *report);

/* tk_find_route, which also names the types. */
bool tk_find_named_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                         tk_label *name, tk_report *report);

#endif
