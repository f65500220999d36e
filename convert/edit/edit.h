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

#endif
