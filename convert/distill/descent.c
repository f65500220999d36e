/* The optimizer is Adam without momentum. A step of one chunk is mostly noise, which momentum would
 * only delay, at the price of more state. */
#include "convert/distill/scales.h"

#include "quant/codec/kernels.h"

#include <math.h>
#include <string.h>

/* The share of a gradient's mean square that the next step keeps. */
#define DECAY 0.98

/* No step is longer than this many times the rate. That bounds those of a block that is seldom
 * used, whose mean square says little. */
#define LONGEST_STEP 3.0F

bool tk_scales_descend(tk_scales *scales, double rate, size_t step)
{
    bool is_finite = tk_codecs_get()->all_finite(scales->gradients, scales->count);
    float unbias = (float)(1 / (1 - pow(DECAY, (double)step + 1)));
    for (size_t i = 0; is_finite && i < scales->count; i++) {
        float g = scales->gradients[i], *square = &scales->squares[i];
        *square = (float)DECAY * *square + (float)(1 - DECAY) * g * g;
        g /= sqrtf(*square * unbias) + 1e-20F;
        g = g > LONGEST_STEP ? LONGEST_STEP : g < -LONGEST_STEP ? -LONGEST_STEP : g;
        scales->factors[i] *= expf(-(float)rate * g);
    }
    memset(scales->gradients, 0, scales->count * sizeof *scales->gradients);
    return is_finite;
}
