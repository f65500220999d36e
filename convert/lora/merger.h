/* A merged tensor is a source like any other: a provider adds the update to the rows as they are
 * read. An adapter acts on the plain input, so on a folded tensor its update is folded first. */
#ifndef TK_CONVERT_LORA_MERGER_H
#define TK_CONVERT_LORA_MERGER_H

#include "convert/plan/plan.h"
#include "core/memory.h"
#include "hadamard/transform.h"

/* Whether the adapter has anything for the tensor of this name. */
bool tk_adapter_touches(const tk_header *adapter, const char *name);

/* The step's source with that merged, in F32. It has the rows of the adapter's whole tensor, if
 * there is one. */
const tk_tensor *tk_merged_tensor(tk_arena *arena, const tk_header *adapter, const char *name,
                                  double scale, const tk_step *step, tk_basis basis,
                                  tk_report *report);

/* keys.c. Gives the plan the adapter's own tokenizer, templates and sampling, as far as it has
 * them. */
bool tk_merge_keys(tk_plan *plan, const tk_header *adapter, tk_report *report);

#endif
