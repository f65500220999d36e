/* The private part of ternkit/convert/edit.h. */
#ifndef TK_CONVERT_EDIT_EDIT_H
#define TK_CONVERT_EDIT_EDIT_H

#include "convert/plan/plan.h"
#include "convert/plan/select.h"
#include "model/runtimes/builds.h"
#include "ternkit/convert/edit.h"

/* Replaces the prism.hadamard keys with those of `pack`, and changes no weight. */
bool tk_plan_declare_like(tk_plan *plan, const tk_model *pack, tk_report *report);

/* Checks the planned header, and reports the faults that the input does not have. A new error
 * fails, unless `allow_errors` makes it a warning. */
bool tk_plan_vet(const tk_plan *plan, bool allow_errors, tk_report *report);

/* Sets `*renamed` to what OLD=NEW makes of a name, or to NULL if it is not OLD. One "*" in OLD
 * matches any text, which one in NEW stands for. */
bool tk_rename(tk_arena *arena, const char *name, const char *old, const char *new,
               const char **renamed, tk_report *report);

/* Renames the tensors that "OLD=NEW" matches, as in tk_rename, and updates the rotation's lists. */
bool tk_plan_rename_tensors(tk_plan *plan, const char *assignment, tk_report *report);

/* Stores every norm, bias and convolution as F32. */
bool tk_plan_widen(tk_plan *plan, tk_report *report);

/* Replaces a NaN or infinite scale with 0 in each low-bit group whose levels are all 0. */
void tk_plan_clear_scales(tk_plan *plan);

#endif
