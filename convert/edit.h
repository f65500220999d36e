/* Planners that add, drop and spread tensors. convert/assign.h changes keys. */
#ifndef TK_CONVERT_EDIT_H
#define TK_CONVERT_EDIT_H

#include "convert/plan.h"
#include "core/pattern.h"

TK_BEGIN_API

/* Replaces the prism.hadamard keys with those of `pack`, and changes no weight. */
bool tk_plan_declare_like(tk_plan *plan, const tk_model *pack, tk_report *report);

/* A limit of 0 is none. */
typedef struct tk_split_options {
    uint64_t most_bytes; /* of a file, with its header; a larger tensor gets one to itself */
    uint64_t most_tensors;
    bool bare_first; /* the first shard holds only the keys */
} tk_split_options;

/* Spreads the steps over shards. Call it once keys and types are settled. */
bool tk_plan_split(tk_plan *plan, const tk_split_options *options, tk_report *report);

/* Checks the planned header, and reports what the input's does not have. It fails for a new
 * error, unless `allow_errors` makes that a warning. */
bool tk_plan_vet(const tk_plan *plan, bool allow_errors, tk_report *report);

TK_END_API

#endif
