/* The private part of ternkit/convert/adapter.h. */
#ifndef TK_CONVERT_LORA_LORA_H
#define TK_CONVERT_LORA_LORA_H

#include "convert/plan/plan.h"
#include "hadamard/transform.h"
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

/* merger.c: what the parts of a LoRA merge share. */

/* Whether the adapter has anything for the tensor of this name. */
bool tk_adapter_touches(const tk_header *adapter, const char *name);

/* Returns an F32 tensor that reads as the step's source, with what the adapter has for `name`
 * merged into it. `basis` is the source's. If the adapter replaces the whole tensor, the result has
 * as many rows as the replacement. */
const tk_tensor *tk_merged_tensor(tk_arena *arena, const tk_header *adapter, const char *name,
                                  double scale, const tk_step *step, tk_basis basis,
                                  tk_report *report);

/* Gives the plan whatever tokenizer, chat templates and sampling keys the adapter has. */
bool tk_merge_keys(tk_plan *plan, const tk_header *adapter, tk_report *report);

#endif
