/* Which tensors a user's REGEX=TYPE rules take. */
#ifndef TK_CONVERT_QUANTIZE_TYPE_RULES_H
#define TK_CONVERT_QUANTIZE_TYPE_RULES_H

#include "convert/quantize/quantize.h"
#include "core/memory.h"

/* For each tensor, the type from the first rule that takes it, or TK_UNKNOWN. A rule takes norms
 * and other delicate matrices only if it matches no ordinary one. It warns of a rule that takes
 * none. */
const tk_type *tk_apply_type_rules(tk_arena *arena, const tk_quantize_options *options,
                                   const tk_header *header, tk_report *report);

#endif
