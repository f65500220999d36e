/* An idle group is one whose levels are all 0. Its scale should not matter, but some encoders leave
 * 0/0 there, and 0 × NaN is NaN. */
#ifndef TK_QUANT_CODEC_IDLE_H
#define TK_QUANT_CODEC_IDLE_H

#include "gguf/types.h"

/* Counts the idle groups of a low-bit type whose scale is not finite. Unless `copy` is NULL, it is
 * a copy of the blocks, in which those scales are set to 0. */
size_t tk_clear_idle_scales(tk_type type, const void *blocks, size_t count, void *copy);

#endif
