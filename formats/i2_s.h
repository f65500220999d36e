/* BitNet's I2_S. Its one scale follows the whole tensor, so no block can be decoded alone. */
#ifndef TK_FORMATS_I2_S_H
#define TK_FORMATS_I2_S_H

#include "core/memory.h"
#include "gguf/header.h"

/* Gives each I2_S tensor its `values`. It reads nothing. */
bool tk_provide_i2_s(tk_header *header, bool is_arm, tk_report *report);

/* The other way: makes a provided F32 tensor, whose weights are 0 and ± one number, the values of
 * an I2_S one. If its size does not allow that, it stays as it is. */
bool tk_present_as_i2_s(tk_arena *arena, tk_tensor *tensor, tk_report *report);

#endif
