/* The private part of ternkit/convert/adapter.h. */
#ifndef TK_CONVERT_LORA_LORA_H
#define TK_CONVERT_LORA_LORA_H

#include "convert/plan/plan.h"
#include "ternkit/convert/adapter.h"

/* As tk_adapter_open, but for a runtime to load beside the base, so that a folder is refused if it
 * holds what no GGUF adapter can. */
tk_model *tk_adapter_open_unmerged(const char *path, const tk_model *base, tk_work *work,
                                   tk_report *report);

/* Sets plan->survival; call it once the types are chosen. It objects if little of the update
 * survives, and refuses to take a tensor off its levels unless the user has accepted a loss. */
bool tk_plan_judge_merge(tk_plan *plan, tk_report *report);

/* Refuses an adapter whose updates are all zero. tk_plan_merge calls this itself. */
bool tk_require_trained(const tk_header *adapter, bool allows_errors, tk_report *report);

#endif
