/* The names and fixed values of the prism.hadamard keys. */
#ifndef TK_HADAMARD_KEYS_H
#define TK_HADAMARD_KEYS_H

#include "hadamard/rotation.h"

#define TK_KEY_ROTATION_VERSION TK_ROTATION_PREFIX "version"
#define TK_KEY_BLOCK_SIZE TK_ROTATION_PREFIX "block_size"
#define TK_KEY_TRANSFORM TK_ROTATION_PREFIX "transform"
#define TK_KEY_AXIS TK_ROTATION_PREFIX "axis"
#define TK_KEY_SIGN_MODE TK_ROTATION_PREFIX "sign_mode"
#define TK_KEY_WEIGHT_NAMES TK_ROTATION_PREFIX "weight_names"
#define TK_KEY_INVERSE_NAMES TK_ROTATION_PREFIX "inverse_weight_names"
#define TK_KEY_SIGN_WIDTHS TK_ROTATION_PREFIX "sign_widths"
#define TK_KEY_SIGN_VALUES TK_ROTATION_PREFIX "sign_values"
#define TK_KEY_GROUPED TK_ROTATION_PREFIX "gdn_v_grouped"
#define TK_KEY_TIED TK_ROTATION_PREFIX "tied_output"

#define TK_TRANSFORM_NAME "normalized-sylvester-walsh-hadamard"
#define TK_AXIS_NAME "input-last-dimension"

/* Extends the last finding's command so that it sets the version and tied_output to match
 * `tied`. */
void tk_offer_tying(const tk_header *header, bool tied, tk_report *report);

/* Warns of declarations that runtimes accept, but that are probably mistakes. */
void tk_rotation_suspect(const tk_rotation *rotation, const tk_header *header, tk_report *report);

#endif
