/* A group whose levels are all 0 has no use for its scale, and some encoders leave 0/0 there. */
#ifndef TK_QUANT_CODEC_IDLE_H
#define TK_QUANT_CODEC_IDLE_H

#include "gguf/types.h"

/* Counts such groups of a low-bit type whose scale is not finite. Unless `copy` is NULL, it sets
 * their scales to 0 in that copy of the blocks. */
size_t tk_clear_idle_scales(tk_type type, const void *blocks, size_t count, void *copy);

#endif
