/* Which types ternkit can write, and the methods by which it quantizes floats to a low-bit type. */
#ifndef TERNKIT_QUANT_CODEC_H
#define TERNKIT_QUANT_CODEC_H

#include <ternkit/gguf/types.h>

TK_BEGIN_API

/* Whether a conversion can produce tensors of this type. */
bool tk_can_encode(tk_type type);

/* A low-bit type stores a group of weights as small integers, the levels, times one scale. The
 * method says how both are chosen. Every method gives the same bytes on every CPU. */
typedef enum tk_method {
    /* For weights that are already ternary, apart from float rounding: recovers their levels. A
     * group that fits no levels and is negligible beside its row becomes zeros. */
    TK_METHOD_EXACT,
    TK_METHOD_BEST,       /* the least-squares fit with -1, 0 and +1 */
    TK_METHOD_ABSMAX,     /* ggml's reference encoder, byte for byte */
    TK_METHOD_FOUR_LEVEL, /* the least-squares fit with +2 too, and a scale of either sign */
    /* BitNet's rounding of master weights: the one scale is the tensor's mean magnitude. */
    TK_METHOD_ABSMEAN
} tk_method;

TK_END_API

#endif
