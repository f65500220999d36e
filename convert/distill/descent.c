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

/* Turns each gradient into its step, in units of the rate. */
static void normalize(tk_scales *s, size_t step)
{
    float unbias = (float)(1 / (1 - pow(DECAY, (double)step + 1)));
    for (size_t i = 0; i < s->count; i++) {
        float g = s->gradients[i];
        s->squares[i] = (float)DECAY * s->squares[i] + (float)(1 - DECAY) * g * g;
        g /= sqrtf(s->squares[i] * unbias) + 1e-20F;
        s->gradients[i] = g > LONGEST_STEP ? LONGEST_STEP : g < -LONGEST_STEP ? -LONGEST_STEP : g;
    }
}

/* What the blocks of a row agree on is less noisy than what each says alone, so they also take a
 * step together. */
static void descend_tensor(const tk_scaled *s, float rate)
{
    size_t blocks = s->base->dims[0] / tk_type_about(s->base->type)->group;
    float together = tk_type_is_float(s->base->type) ? 0 : 1 / sqrtf((float)blocks);
    for (size_t row = 0; row < s->count; row += blocks) {
        float sum = 0;
        for (size_t i = row; i < row + blocks; i++)
            sum += s->gradients[i];
        for (size_t i = row; i < row + blocks; i++)
            s->factors[i] *= expf(-rate * (s->gradients[i] + together * sum));
    }
}

bool tk_scales_descend(tk_scales *scales, double rate, size_t step)
{
    bool is_finite = tk_codecs_get()->all_finite(scales->gradients, scales->count);
    if (is_finite)
        normalize(scales, step);
    for (size_t i = 0; is_finite && i < scales->tensor_count; i++)
        descend_tensor(&scales->tensors[i], (float)rate);
    memset(scales->gradients, 0, scales->count * sizeof *scales->gradients);
    return is_finite;
}
