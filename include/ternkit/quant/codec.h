/* Blocks in memory, to and from floats and levels.
 *
 * Every `count` is in weights, and is a multiple of the group of each type involved. No pointer
 * needs any alignment beyond its own type's. Results are the same at every CPU level. */
#ifndef TERNKIT_QUANT_CODEC_H
#define TERNKIT_QUANT_CODEC_H

#include <ternkit/gguf/types.h>

TK_BEGIN_API

bool tk_can_encode(tk_type type);

/* How to choose the levels and the scale of a group. */
typedef enum tk_method {
    /* Finds the levels that the weights lie on, give or take float rounding. A group of mere
     * noise, judged against all the weights given, becomes zeros: so give one row at a time. */
    TK_METHOD_EXACT,
    TK_METHOD_BEST,       /* the least-squares fit with -1, 0 and +1 */
    TK_METHOD_ABSMAX,     /* ggml's reference encoder, byte for byte */
    TK_METHOD_FOUR_LEVEL, /* the least-squares fit with +2 too, and a scale of either sign */
    /* BitNet's rounding of master weights, with the mean magnitude of all that are given as the one
     * scale. In a plan, that is the whole tensor's. */
    TK_METHOD_ABSMEAN
} tk_method;

TK_END_API

#endif
