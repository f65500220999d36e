/* BitNet's I2_S. Its one scale follows the whole tensor, so no block can be decoded alone. */
#ifndef TK_FORMATS_I2_S_H
#define TK_FORMATS_I2_S_H

#include "ternkit/gguf/header.h"

/* Gives each I2_S tensor its `values`. It reads nothing. */
bool tk_provide_i2_s(tk_header *header, bool is_arm, tk_report *report);

#endif
