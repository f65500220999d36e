/* The keys that follow when tensors come, go or change their names. These work on the keys as
 * they are, sound or not, since an edit may be on its way to mend them. */
#ifndef TK_CONVERT_FOLLOW_H
#define TK_CONVERT_FOLLOW_H

#include "core/memory.h"
#include "ternkit/convert/plan.h"

typedef struct tk_listing {
    const char *name;
    const char *becomes; /* NULL takes it off its list */
    bool adds;           /* it is listed even if it was not */
} tk_listing;

/* Applies a buffer of tk_listing to the rotation's lists, and mends what depends on them. The
 * steps are final. */
bool tk_follow_lists(tk_plan *plan, const tk_buffer *listings, tk_report *report);

/* Sets ARCH.block_count, if there is one, and ARCH.nextn_predict_layers. */
bool tk_follow_blocks(tk_plan *plan, uint64_t blocks, uint64_t mtp_blocks, tk_report *report);

/* The name that a tensor of a block has in the block `number`. It lasts as long as the plan. */
const char *tk_move_to_block(tk_plan *plan, const char *name, uint64_t number, tk_report *report);

#endif
