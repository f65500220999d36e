/* For any scale d, the best level of a weight is the nearest one. So as d falls from infinity,
 * the weights step up one at a time, in order of magnitude. After each step the levels l are
 * fixed, the best scale for them is Σwl / Σl², and it removes (Σwl)² / Σl² from the squared error.
 * Trying every step finds the optimum. What costs is the sorting, which search/sorting.h does. */
#include "quant/codec/fit.h"

#include "quant/codec/kernels.h"

#include <math.h>

typedef struct search {
    double cross, levels; /* Σwl and Σl², each term times its importance */
    double best_gain, best_cross, best_levels;
} search;

/* Raises a weight by one level, which adds `growth` to its l². */
static inline void step(search *s, double magnitude, double importance, double growth)
{
    s->cross += importance * magnitude;
    s->levels += importance * growth;
    double gain = s->cross * s->cross / s->levels;
    if (gain > s->best_gain) {
        s->best_gain = gain;
        s->best_cross = s->cross;
        s->best_levels = s->levels;
    }
}

static float best_scale(const search *s)
{
    return s->best_gain > 0 ? (float)(s->best_cross / s->best_levels) : 0;
}

typedef struct sorted_group {
    size_t count;
    float weights[TK_MAX_GROUP];
    float importance[TK_MAX_GROUP];
} sorted_group;

static search search_ternary(const sorted_group *g)
{
    search s = {0};
    for (size_t i = 0; i < g->count; i++)
        step(&s, fabsf(g->weights[i]), g->importance[i], 1);
    return s;
}

/* A weight reaches ±1 at d = |w| / 0.5 and, if it has the scale's sign, +2 at d = |w| / 1.5. */
static search search_four_levels(const sorted_group *g, float sign)
{
    uint8_t rising[TK_MAX_GROUP] = {0};
    size_t risers = 0;
    for (size_t i = 0; i < g->count; i++) {
        rising[risers] = (uint8_t)i;
        risers += sign * g->weights[i] > 0;
    }
    search s = {0};
    for (size_t one = 0, two = 0; one < g->count || two < risers;) {
        bool to_two = one == g->count ||
                      (two < risers && fabsf(g->weights[rising[two]]) > 3 * fabsf(g->weights[one]));
        size_t i = to_two ? rising[two++] : one++;
        step(&s, fabsf(g->weights[i]), g->importance[i], to_two ? 3 : 1);
    }
    return s;
}

static float fit_sorted(const sorted_group *g, int top)
{
    if (top == 1) {
        search s = search_ternary(g);
        return best_scale(&s);
    }
    search up = search_four_levels(g, 1), down = search_four_levels(g, -1);
    return up.best_gain >= down.best_gain ? best_scale(&up) : -best_scale(&down);
}

void tk_fit_scales(const float *weights, const float *importance, size_t group, size_t groups,
                   int top, float *scales)
{
    if (top == 1 && !importance) {
        tk_codecs_get()->fit_ternary(weights, group, groups, scales);
        return;
    }
    uint8_t places[TK_FIT_BATCH * TK_MAX_GROUP];
    tk_codecs_get()->rank(weights, group, groups, places);
    sorted_group sorted;
    sorted.count = group;
    for (size_t g = 0; g < groups; g++) {
        for (size_t i = 0; i < group; i++) {
            size_t at = g * group + places[g * group + i];
            sorted.weights[i] = weights[at];
            sorted.importance[i] = importance ? importance[at] : 1;
        }
        scales[g] = fit_sorted(&sorted, top);
    }
}
