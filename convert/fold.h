/* The private part of ternkit/convert/fold.h. */
#ifndef TK_CONVERT_FOLD_H
#define TK_CONVERT_FOLD_H

#include "convert/plan/plan.h"
#include "convert/plan/select.h"
#include "ternkit/convert/fold.h"

/* The float type that most of the rotated weights come in, or F16 if they are not floats. */
tk_type tk_plan_float_type(const tk_plan *plan);

#endif
