/* Merging LoRA adapters into a model. docs/adapters.md has the rules. */
#ifndef TERNKIT_CONVERT_ADAPTER_H
#define TERNKIT_CONVERT_ADAPTER_H

#include <ternkit/convert/plan.h>

TK_BEGIN_API

/* Opens an adapter for `base`, which must outlive it: a GGUF file, or a folder of PEFT or mlx-lm.
 * Close it with tk_model_close. */
tk_model *tk_adapter_open(const char *path, const tk_model *base, tk_work *work, tk_report *report);

/* Adds the adapter's update, times `scale`, in the basis that each tensor is stored in. Call it
 * before any other planner, and tk_plan_quantize after: that refuses a type in which most of the
 * update would be rounded away. The adapter must outlive the plan. */
bool tk_plan_merge(tk_plan *plan, const tk_model *adapter, double scale, tk_report *report);

TK_END_API

#endif
