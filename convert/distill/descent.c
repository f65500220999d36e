/* The optimizer is Adam without momentum. A step of one chunk is mostly noise, which momentum would
 * only delay, at the price of more state.
 *
 * Adam moves every factor equally far. But a gradient's mean square is also the loss's curvature,
 * and a few blocks, such as those that make a massive activation, have ten thousand times the usual
 * one. Their noise would undo what the others learn. So, as in Newton's method, a step is divided
 * by the root mean square once more, in units of the median one. */
#include "convert/distill/scales.h"

#include "quant/codec/kernels.h"

#include <math.h>
#include <string.h>

/* The share of a gradient's mean square that the next step keeps. */
#define DECAY 0.98

/* These bound the steps of a block that is seldom used, whose mean square says little: its gradient
 * over the root of that, and its rate over the median block's. */
#define LONGEST_STEP 3.0F
#define HIGHEST_RATE 2.0F

/* Most rows of an embedding or a head are those of rare tokens, beside which all others would seem
 * steep. So those two are left out of the median, and take Adam's own steps at this rate. */
#define END_RATE 0.4F

/* Of those that are not 0, to within an eighth: positive floats are ordered like their bits. */
static float median_of(const float *squares, size_t count)
{
    enum { SHIFT = 20, BINS = 1 << (32 - SHIFT) };
    size_t bins[BINS] = {0};
    uint32_t bits;
    for (size_t i = 0; i < count; i++) {
        memcpy(&bits, &squares[i], sizeof bits);
        bins[bits >> SHIFT]++;
    }
    uint32_t bin = 1;
    for (size_t left = (count - bins[0]) / 2; left > bins[bin]; bin++)
        left -= bins[bin];
    float median;
    bits = bin << SHIFT;
    memcpy(&median, &bits, sizeof median);
    return median;
}

static void descend(tk_scales *scales, float rate, float unbias)
{
    for (size_t i = 0; i < scales->count; i++) {
        float g = scales->gradients[i];
        scales->squares[i] = (float)DECAY * scales->squares[i] + (float)(1 - DECAY) * g * g;
    }
    float usual = sqrtf(median_of(scales->squares, scales->in_layers) * unbias);
    for (size_t i = 0; i < scales->count; i++) {
        float inverse = 1 / (sqrtf(scales->squares[i] * unbias) + 1e-20F);
        float g = scales->gradients[i] * inverse, share = usual * inverse;
        g = g > LONGEST_STEP ? LONGEST_STEP : g < -LONGEST_STEP ? -LONGEST_STEP : g;
        share = share < HIGHEST_RATE ? share : HIGHEST_RATE;
        g *= rate * (i < scales->in_layers ? share : END_RATE);
        scales->factors[i] *= 1 - g + g * g / 2; /* nearly exp(−g), and as positive */
    }
}

bool tk_scales_descend(tk_scales *scales, double rate, size_t step)
{
    bool is_finite = tk_codecs_get()->all_finite(scales->gradients, scales->count);
    if (is_finite)
        descend(scales, (float)rate, (float)(1 / (1 - pow(DECAY, (double)step + 1))));
    memset(scales->gradients, 0, scales->count * sizeof *scales->gradients);
    return is_finite;
}
