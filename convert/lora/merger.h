/* What the parts of a LoRA merge share. */
#ifndef TK_CONVERT_LORA_MERGER_H
#define TK_CONVERT_LORA_MERGER_H

#include "convert/plan/plan.h"
#include "core/memory.h"
#include "hadamard/transform.h"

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
