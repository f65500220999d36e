/* The least-squares scale of a group, found exactly. ggml's make_qx_quants tries a few scales near
 * absmax; with so few levels, every possible rounding can be tried instead.
 *
 * For a given scale d, the best level of each weight is the nearest one. As d falls from infinity,
 * all levels start at 0, and the weights then step away from it one at a time, in order of falling
 * magnitude. So only n sets of levels can be optimal for n ternary weights, and at most 2n if there
 * is a level +2.
 *
 * For fixed levels l, the best scale is Σwl / Σl², and it leaves a squared error of Σw² - (Σwl)² /
 * Σl². The last term is called the gain. Each step updates both sums in constant time, so one pass
 * over the sorted weights finds the greatest gain. Level +2 has no negative counterpart, so with it
 * the pass is made for each sign of d.
 *
 * Most of the time goes on sorting, which search/sorting.h does for several groups at once. That
 * file also has the commonest case, ternary with no importance, entirely in vectors. */
#include "quant/codec/fit.h"

#include "quant/codec/kernels.h"

#include <assert.h>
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

/* A weight reaches ±1 at d = |w| / 0.5 and, if it has the sign of the scale, +2 at d = |w| / 1.5.
 * Both sequences of steps are in sorted order, so they are merged. From 1 to 2, l² grows by 3. */
static search search_four_levels(const sorted_group *g, float sign)
{
    uint8_t same_sign[TK_MAX_GROUP] = {0};
    size_t same_sign_count = 0;
    for (size_t i = 0; i < g->count; i++) {
        same_sign[same_sign_count] = (uint8_t)i;
        same_sign_count += sign * g->weights[i] > 0;
    }
    search s = {0};
    for (size_t one = 0, two = 0; one < g->count || two < same_sign_count;) {
        bool to_two =
            one == g->count || (two < same_sign_count &&
                                fabsf(g->weights[same_sign[two]]) > 3 * fabsf(g->weights[one]));
        size_t i = to_two ? same_sign[two++] : one++;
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
    assert(group == 64 || group == 128 || group == 256);
    assert(groups <= TK_FIT_BATCH && (top == 1 || top == 2));
    if (top == 1 && !importance) {
        tk_codecs_get()->fit_ternary(weights, group, groups, scales);
        return;
    }
    uint8_t indices[TK_FIT_BATCH * TK_MAX_GROUP];
    tk_codecs_get()->argsort(weights, group, groups, indices);
    sorted_group sorted;
    sorted.count = group;
    for (size_t g = 0; g < groups; g++) {
        for (size_t i = 0; i < group; i++) {
            size_t at = g * group + indices[g * group + i];
            sorted.weights[i] = weights[at];
            sorted.importance[i] = importance ? importance[at] : 1;
        }
        scales[g] = fit_sorted(&sorted, top);
    }
}
