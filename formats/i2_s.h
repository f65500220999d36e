/* BitNet's I2_S. Its one scale follows the whole tensor, so no block can be decoded alone. */
#ifndef TK_FORMATS_I2_S_H
#define TK_FORMATS_I2_S_H

#include "core/memory.h"
#include "gguf/header.h"

/* Gives each I2_S tensor an F32 view in its `values`. No weight is read yet. */
bool tk_provide_i2_s(tk_header *header, bool is_arm, tk_report *report);

/* Makes a provided F32 tensor, whose weights are all 0 or ± one number, into an I2_S tensor with
 * the original as its `values`. If its size does not allow that, it stays as it is. */
bool tk_present_as_i2_s(tk_arena *arena, tk_tensor *tensor, tk_report *report);

#endif
