/* The conversion that gets a model to a runtime. */
#ifndef TK_CONVERT_ROUTE_ROUTE_H
#define TK_CONVERT_ROUTE_ROUTE_H

#include "convert/quantize/quantize.h"
#include "core/text/text.h"
#include "gguf/model.h"
#include "verify/runtimes/runtimes.h"

typedef struct tk_route {
    const char *tool; /* the command is TOOL IN OUT ARGUMENTS; NULL if there is no way */
    const char *arguments;
    bool is_exact;
    uint64_t size; /* of the output, to the byte if the sample is true to the whole */
} tk_route;

/* Finds the smallest exact form that the runtime runs, or else the usual rounded one. It plans, and
 * reads only a sample of the weights. A model that fails tk_model_check_data has no route. Fails
 * only if the system does. */
bool tk_find_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                   tk_report *report);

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
