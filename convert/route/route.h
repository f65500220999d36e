/* A route is the conversion that gets a model to a runtime. Three planners make it: prepare for the
 * runtime, choose the types, and check the result. */
#ifndef TK_CONVERT_ROUTE_ROUTE_H
#define TK_CONVERT_ROUTE_ROUTE_H

#include "convert/quantize/quantize.h"
#include "core/text/text.h"
#include "gguf/model.h"
#include "verify/runtimes/runtimes.h"

typedef struct tk_route {
    tk_label name; /* of its types: "Q4_K_M", "Q2_K with Q6_K" */
    uint64_t size; /* of the output; 0 if there is no such route */
    double error;  /* relative, going by what the types usually lose */
    bool is_exact;
    double bits; /* of its tensors, for each weight */
} tk_route;

/* Predicts the route that those planners would take with no limit on size, from a sample of the
 * weights. A model that fails tk_model_check_data has no route. Fails only for a system error. */
bool tk_find_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                   tk_report *report);

/* Does all that the runtime needs apart from types: edits, plain rows and unfolding. */
bool tk_plan_prepare_for(tk_plan *plan, const tk_runtime *runtime, tk_report *report);

typedef struct tk_goal {
    const tk_runtime *runtime;
    uint64_t most_bytes;         /* 0 for no limit */
    bool reads_all;              /* read every weight to tell what is exact, not just a sample */
    tk_quantize_options options; /* the overrides for single tensors, with no type or mix */
    tk_weighing weighing;        /* in place of their `imatrix` */
    double bits;                 /* in place of `most_bytes`: of all tensors, for each weight */
    bool is_by_cost;             /* the limit is met by tk_allocate_types, and not by a mix */
    uint64_t more_bytes;         /* for that: what later planners add to the file */
} tk_goal;

typedef struct tk_choice {
    tk_route route;
    tk_label reason;  /* why it was chosen: "the most faithful that fits in 4G" */
    tk_route smaller; /* a much smaller alternative, unless its size is 0 */
    /* Of a choice by cost: the smallest that there is, and the sum of this one's costs. */
    tk_route smallest;
    double divergence;
} tk_choice;

/* Chooses the types of a plan that tk_plan_prepare_for has prepared. With no limit, that is the
 * smallest exact form that the runtime runs, or Q4_K_M if there is none. Under a limit, it is the
 * most faithful form that fits. */
bool tk_plan_types_for(tk_plan *plan, const tk_goal *goal, tk_work *work, tk_choice *choice,
                       tk_report *report);

static inline bool tk_has_limit(const tk_goal *goal)
{
    return goal->most_bytes > 0 || goal->bits > 0;
}

static inline bool tk_is_within(const tk_goal *goal, const tk_route *route)
{
    return goal->bits > 0 ? route->bits <= goal->bits : route->size <= goal->most_bytes;
}

/* "14G", or "3.5 bits a weight". */
tk_label tk_limit_of(const tk_goal *goal);

/* Adds the error that even this route is over the goal's limit. Returns false. */
bool tk_refuse_limit(const tk_goal *goal, const tk_route *smallest, tk_report *report);

/* For the ways of choosing: the request for a type for each step, labelled with the one that most
 * weights change to; and the header once a request is planned. */
tk_type_request tk_request_for_types(const tk_plan *plan, const tk_goal *goal,
                                     const tk_type *types);
tk_header *tk_plan_request(tk_plan *plan, const tk_type_request *request, tk_report *report);

/* Fails unless the runtime runs what the plan would write, and warns if that is not certain. */
bool tk_plan_check_for(tk_plan *plan, const tk_runtime *runtime, tk_report *report);

/* Whether the limit leaves a choice of types, which then rests on measured costs. */
static inline bool tk_rests_on_costs(const tk_goal *goal, const tk_choice *choice)
{
    return goal->is_by_cost && choice->divergence > 0;
}

#endif
