/* The planner that sets a key. */
#ifndef TERNKIT_CONVERT_ASSIGN_H
#define TERNKIT_CONVERT_ASSIGN_H

#include <ternkit/convert/plan.h>

TK_BEGIN_API

/* "KEY=VALUE" keeps the key's type, and "KEY=TYPE:VALUE" gives one: "u32", "bool", "string",
 * "i32[]"... A list is JSON. A new key needs a type, unless it is well known, or its value can
 * only be text and its name looks like no other's. llama-quantize's types work too: "int" and
 * "float" keep the type of a key of that kind, and are otherwise u32 (i32 below zero) and f32. */
bool tk_plan_assign(tk_plan *plan, const char *assignment, tk_report *report);

TK_END_API

#endif
