/* Planners that add, drop and spread tensors. convert/assign.h changes keys. */
#ifndef TERNKIT_CONVERT_EDIT_H
#define TERNKIT_CONVERT_EDIT_H

#include <ternkit/convert/plan.h>
#include <ternkit/convert/select.h>

TK_BEGIN_API

typedef struct tk_graft_options {
    const tk_model *donor; /* it outlives the plan */
    tk_selection only;     /* with no pattern, the tensors that the plan lacks */
    tk_type type;          /* of those that are unfolded; TK_UNKNOWN for their float type, or F16 */
} tk_graft_options;

/* Adds tensors at the end, or in the place of those of the same name. One stays folded only if
 * the plan's rotation gives it the same basis, and is otherwise unfolded. An MTP layer is always
 * plain, and is numbered to follow the last ordinary layer. The rotation's lists, block_count and
 * nextn_predict_layers are updated. */
bool tk_plan_graft(tk_plan *plan, const tk_graft_options *options, tk_report *report);

/* Removes tensors. A pattern takes grafts only if it matches none of the model's own names. When a
 * whole layer goes, those after it move down. The keys are updated as for a graft. */
bool tk_plan_drop(tk_plan *plan, tk_selection selection, tk_report *report);

/* A limit of 0 is none. */
typedef struct tk_split_options {
    uint64_t most_bytes; /* of a file, with its header; a larger tensor gets one to itself */
    uint64_t most_tensors;
    bool bare_first; /* the first shard holds only the keys */
} tk_split_options;

/* Spreads the tensors over shards. Call it once keys and types are settled. */
bool tk_plan_split(tk_plan *plan, const tk_split_options *options, tk_report *report);

TK_END_API

#endif
