/* The keys that follow when tensors come, go or change their names. These work on the keys as
 * they are, valid or not, since an edit may be on its way to repair them. */
#ifndef TK_CONVERT_EDIT_UPDATE_KEYS_H
#define TK_CONVERT_EDIT_UPDATE_KEYS_H

#include "convert/plan/plan.h"
#include "core/memory.h"

/* A change to one name in the rotation's lists. */
typedef struct tk_listing {
    const char *name;
    const char *becomes; /* NULL takes it off its list */
    bool adds;           /* it is listed even if it was not */
} tk_listing;

/* Applies a buffer of tk_listing to the rotation's lists, and updates the keys that depend on them.
 * Call it after the plan's steps have been changed. */
bool tk_update_lists(tk_plan *plan, const tk_buffer *listings, tk_report *report);

/* Sets ARCH.block_count, if there is one, and ARCH.nextn_predict_layers. */
bool tk_update_layer_counts(tk_plan *plan, uint64_t layers, uint64_t mtp_layers, tk_report *report);

/* The name that a tensor of a layer has in the layer `number`. It lasts as long as the plan. */
const char *tk_move_to_layer(tk_plan *plan, const char *name, uint64_t number, tk_report *report);

#endif
