/* Arithmetic between a group's floats and its levels, in plain C. kernels.h has the contracts. */
#include "quant/codec/kernels.h"

#include "quant/codec/half.h"

#include <math.h>

static void expand(const int8_t *levels, const uint16_t *scales, size_t group, size_t groups,
                   float *weights)
{
    for (size_t g = 0; g < groups; g++, levels += group, weights += group) {
        float scale = tk_half_to_float(scales[g]);
        for (size_t j = 0; j < group; j++)
            weights[j] = (float)levels[j] * scale;
    }
}

static void tally(const int8_t *levels, size_t count, uint64_t counts[4])
{
    for (size_t j = 0; j < count; j++)
        counts[levels[j] + 1]++;
}

static size_t take_ternary(const float *weights, size_t group, size_t groups, int8_t *levels,
                           uint16_t *scales, double *signal)
{
    for (size_t g = 0; g < groups; g++, weights += group, levels += group) {
        float top = 0;
        for (size_t j = 0; j < group; j++)
            top = fabsf(weights[j]) > top ? fabsf(weights[j]) : top;
        scales[g] = tk_half_from_float(top);
        bool exact = tk_half_is_finite(scales[g]) && tk_half_to_float(scales[g]) == top;
        int nonzero = 0;
        for (size_t j = 0; j < group; j++) {
            exact &= weights[j] == 0 || fabsf(weights[j]) == top;
            levels[j] = (int8_t)((weights[j] > 0) - (weights[j] < 0));
            nonzero += levels[j] != 0;
        }
        if (!exact)
            return g;
        *signal += (double)top * top * nonzero;
    }
    return groups;
}

static float peak(const float *weights, size_t count)
{
    float high = 0, low = 0;
    for (size_t j = 0; j < count; j++) {
        high = weights[j] > high ? weights[j] : high;
        low = weights[j] < low ? weights[j] : low;
    }
    return high >= -low ? high : low;
}

tk_moments tk_moments_from_lanes(const float cross[TK_LANES], const float levels[TK_LANES],
                                 const float weights[TK_LANES])
{
    tk_moments sums = {0};
    for (size_t lane = 0; lane < TK_LANES; lane++) {
        sums.cross += cross[lane];
        sums.levels += levels[lane];
        sums.weights += weights[lane];
    }
    return sums;
}

static tk_moments assign(const float *weights, size_t count, float inverse, int top, int8_t *levels)
{
    float cross[TK_LANES] = {0}, level_squares[TK_LANES] = {0}, squares[TK_LANES] = {0};
    for (size_t j = 0; j < count; j++) {
        float t = weights[j] * inverse;
        int level = (t >= 0.5F) + (top == 2 && t >= 1.5F) - (t <= -0.5F);
        levels[j] = (int8_t)level;
        cross[j % TK_LANES] += t * (float)level;
        level_squares[j % TK_LANES] += (float)(level * level);
        squares[j % TK_LANES] += t * t;
    }
    return tk_moments_from_lanes(cross, level_squares, squares);
}

void tk_codecs_add_groups(tk_codecs *codecs)
{
    codecs->expand = expand;
    codecs->tally = tally;
    codecs->take_ternary = take_ternary;
    codecs->peak = peak;
    codecs->assign = assign;
}
