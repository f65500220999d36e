#include "model/rope.h"

#include <math.h>

/* The pair that makes this many full cycles within the original context. */
static double pair_with_cycles(const tk_rope *rope, double cycles)
{
    return (double)rope->size / 2 * log((double)rope->context / (2 * M_PI * cycles)) /
           log(rope->base);
}

/* Linear scaling slows every pair; YaRN spares those that make 32 cycles or more, slows those that
 * make under one, and blends between. */
double tk_rope_frequency(const tk_rope *rope, uint64_t pair)
{
    double slowed = 1;
    if (rope->scaling == TK_SCALING_YARN) {
        double first = pair_with_cycles(rope, 32), last = pair_with_cycles(rope, 1);
        first = fmax(rope->rounds_ramp ? floor(first) : first, 0);
        last = fmin(rope->rounds_ramp ? ceil(last) : last, (double)rope->size - 1);
        slowed = fmin(fmax(((double)pair - first) / fmax(last - first, 0.001), 0), 1);
    }
    return pow(rope->base, -2 * (double)pair / (double)rope->size) *
           (1 - slowed + slowed / rope->factor);
}

double tk_yarn_boost(double factor)
{
    return 0.1 * log(fmax(factor, 1));
}
