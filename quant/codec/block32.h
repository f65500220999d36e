/* What the versions of the 32-weight formats share. */
#ifndef TK_QUANT_CODEC_BLOCK32_H
#define TK_QUANT_CODEC_BLOCK32_H

#include <math.h>
#include <stdint.h>

/* The values of IQ4_NL's and IQ4_XS's codes. */
#define TK_IQ4_VALUES -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
extern const int8_t tk_iq4_values[16];

/* Twice the values of MXFP4's and NVFP4's codes. */
#define TK_FP4_VALUES 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12

/* 1/scale, or 0 where that is not finite. Such a scale is stored as 0 in any case. */
static inline float tk_inverse_scale(float scale)
{
    return fabsf(scale) > 0x1p-128F ? 1 / scale : 0;
}

#endif
