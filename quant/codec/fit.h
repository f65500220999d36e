/* The least-squares scale of a group: the exact optimum, not an iteration towards it. */
#ifndef TK_QUANT_CODEC_FIT_H
#define TK_QUANT_CODEC_FIT_H

#include "ternkit/core/api.h"

enum { TK_FIT_BATCH = 16 };

/* For each of up to TK_FIT_BATCH consecutive groups of finite weights, the scale d that minimizes
 * the sum of importance × (weight - d × level)², with levels from -1 to `top`. With a `top` of 2
 * the scale may be negative. `importance` may be NULL. `group` is 64, 128 or 256. */
void tk_fit_scales(const float *weights, const float *importance, size_t group, size_t groups,
                   int top, float *scales);

#endif
