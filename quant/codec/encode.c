/* Encoding floats as blocks, a tile at a time, and measuring what that loses.
 *
 * Ternary models are often published as floats, and must come back with their own levels. So,
 * unless the method is absmax or absmean, each group is first tested for lying exactly on the
 * levels of the type. The other groups are treated according to the type:
 *
 * - A low-bit type follows the method. "Best" and "four-level" take the least-squares scale from
 *   fit.c. "Exact" expects weights that were ternary until float rounding blurred them, as
 *   unfolding does: it takes the largest magnitude as level ±1 or +2, rounds by that, and refits
 *   the scale. A group that was all zeros comes out of unfolding as faint noise, and is made zeros
 *   again.
 * - Q8_0 and Q4_0 use ggml's reference encoder, or for Q4_0 with importance, the search.
 * - K-quants and their relatives use the search of search/blocks.h, which has its own test for
 *   ternary weights. IQ2 and IQ3 use that of search/points.h, and cannot keep those.
 *
 * The loss is measured by decoding the result, unless the kernel that encoded it already knows. */
#include "quant/codec/kernels.h"

#include "quant/codec/block32.h"
#include "quant/codec/fit.h"
#include "quant/codec/half.h"
#include "quant/search/grids.h"

#include <assert.h>

/* Fractions of a sum of squares. A group that is ternary but for float rounding loses at most
 * MAX_ROUNDING_LOSS. A group is noise if its best levels lose at least MIN_NOISE_LOSS, and it holds
 * at most MAX_NOISE_ENERGY of its row. */
#define MAX_ROUNDING_LOSS 1e-4F
#define MIN_NOISE_LOSS 0.04F
#define MAX_NOISE_ENERGY 1e-4

/* Under this, a sum of squares in single precision may have lost terms to underflow. */
#define MIN_FLOAT_SQUARES 1e-20

/* BitNet's own lower limit. */
#define MIN_ABSMEAN_SCALE 1e-5F

typedef struct encoder {
    const tk_codecs *codecs;
    tk_type type;
    tk_method method;
    size_t group;
    const float *row; /* all the weights given */
    size_t row_count;
    double row_signal; /* the sum of their squares; negative until it is needed */
    float mean;        /* for absmean */
    _Alignas(64) int8_t levels[TK_TILE];
    uint16_t scales[TK_TILE_GROUPS];
} encoder;

/* One group's inputs, and where its levels and its fp16 scale go. */
typedef struct group_view {
    const float *weights;
    const float *importance;
    int8_t *levels;
    uint16_t *scale;
} group_view;

double tk_relative_error(tk_loss loss)
{
    return loss.error == 0 ? 0 : sqrt(loss.error / loss.signal);
}

static void make_zero(const encoder *e, group_view g)
{
    memset(g.levels, 0, e->group);
    *g.scale = 0;
}

static void round_to_scale(const encoder *e, group_view g, float scale, int top)
{
    *g.scale = tk_half_from_float(scale);
    e->codecs->assign(g.weights, e->group, tk_inverse_scale(tk_half_to_float(*g.scale)), top,
                      g.levels);
}

/* Rules out most groups from their first four weights: levels allow only two magnitudes besides
 * zero, and one is twice the other. */
static bool may_be_exact(const float *weights)
{
    float low = INFINITY, high = 0;
    for (size_t j = 0; j < 4; j++) {
        float magnitude = fabsf(weights[j]);
        low = magnitude > 0 && magnitude < low ? magnitude : low;
        high = magnitude > high ? magnitude : high;
    }
    return high <= low || high == 2 * low;
}

/* If a group lies exactly on the type's levels, sets its levels and scale and returns true. */
static bool try_exact(const encoder *e, group_view g)
{
    double signal = 0;
    if (!may_be_exact(g.weights))
        return false;
    if (e->codecs->take_ternary(g.weights, e->group, 1, g.levels, g.scale, &signal))
        return true;
    if (tk_top_level(e->type) < 2)
        return false;
    float decoded[TK_MAX_GROUP];
    round_to_scale(e, g, e->codecs->peak(g.weights, e->group) / 2, 2);
    e->codecs->expand(g.levels, g.scale, e->group, 1, decoded);
    return e->codecs->distance(g.weights, decoded, e->group).error == 0;
}

/* Rounds the weights by the scale `trial`, then sets the least-squares scale for those levels.
 * Returns the squared error as a fraction of the group's sum of squares. */
static float try_scale(const encoder *e, group_view g, float trial, int top)
{
    tk_moments m = e->codecs->assign(g.weights, e->group, 1 / trial, top, g.levels);
    *g.scale = tk_half_from_float(trial * (m.cross / m.levels));
    return 1 - m.cross * m.cross / (m.levels * m.weights);
}

static bool is_noise(encoder *e, group_view g, double lost)
{
    if (lost < MIN_NOISE_LOSS)
        return false;
    if (e->row_signal < 0)
        e->row_signal = e->codecs->distance(e->row, e->row, e->row_count).signal;
    return e->codecs->distance(g.weights, g.weights, e->group).signal <=
           MAX_NOISE_ENERGY * e->row_signal;
}

/* Finds the levels of a group that float rounding has blurred. Its peak is level ±1, or +2. */
static void recover_levels(encoder *e, group_view g)
{
    float peak = e->codecs->peak(g.weights, e->group);
    if (tk_half_from_float(fabsf(peak)) == 0) {
        make_zero(e, g);
        return;
    }
    float lost = try_scale(e, g, fabsf(peak), 1);
    if (lost > MAX_ROUNDING_LOSS && tk_top_level(e->type) == 2) {
        float with_two = try_scale(e, g, peak / 2, 2);
        lost = with_two < lost ? with_two : try_scale(e, g, fabsf(peak), 1);
    }
    if (is_noise(e, g, lost))
        make_zero(e, g);
}

/* Q1_0: the levels are the signs, and the mean magnitude is the least-squares scale. */
static void fit_signs(encoder *e, group_view g)
{
    float sum = 0, total = 0;
    double squares = 0;
    for (size_t j = 0; j < e->group; j++) {
        float importance = g.importance && e->method != TK_METHOD_ABSMAX ? g.importance[j] : 1;
        sum += importance * fabsf(g.weights[j]);
        total += importance;
        squares += (double)g.weights[j] * g.weights[j];
        g.levels[j] = g.weights[j] >= 0 ? 1 : -1;
    }
    *g.scale = tk_half_from_float(sum / total);
    if (e->method == TK_METHOD_EXACT && squares > 0 &&
        is_noise(e, g, 1 - (double)sum * sum / (total * squares)))
        make_zero(e, g);
}

static void fit_absmax(const encoder *e, group_view g)
{
    float scale = fabsf(e->codecs->peak(g.weights, e->group));
    *g.scale = tk_half_from_float(scale);
    e->codecs->assign(g.weights, e->group, tk_inverse_scale(scale), 1, g.levels);
}

/* BitNet rounds ties to even, so ±0.5 becomes level 0. */
static void fit_absmean(const encoder *e, group_view g)
{
    float scale = fmaxf(e->mean, MIN_ABSMEAN_SCALE), inverse = 1 / scale;
    *g.scale = tk_half_from_float(scale);
    for (size_t j = 0; j < e->group; j++)
        g.levels[j] = (int8_t)((g.weights[j] * inverse > 0.5F) - (g.weights[j] * inverse < -0.5F));
}

static group_view group_at(encoder *e, const float *weights, const float *importance, size_t index)
{
    size_t at = index * e->group;
    return (group_view){weights + at, importance ? importance + at : NULL, e->levels + at,
                        e->scales + index};
}

/* Fills the levels and scales of groups `first` to `groups - 1` of a tile. */
static void fit_groups(encoder *e, const float *weights, const float *importance, size_t first,
                       size_t groups)
{
    int top = e->method == TK_METHOD_FOUR_LEVEL ? tk_top_level(e->type) : 1;
    float fitted[TK_FIT_BATCH];
    size_t batch = 0, batch_end = 0; /* the groups that `fitted` covers */
    for (size_t i = first; i < groups; i++) {
        group_view g = group_at(e, weights, importance, i);
        if (e->type == TK_Q1_0) {
            fit_signs(e, g);
        } else if (e->method == TK_METHOD_ABSMAX) {
            fit_absmax(e, g);
        } else if (e->method == TK_METHOD_ABSMEAN) {
            fit_absmean(e, g);
        } else if (try_exact(e, g)) {
            continue;
        } else if (e->method == TK_METHOD_EXACT) {
            recover_levels(e, g);
        } else {
            if (i >= batch_end) {
                batch = i;
                batch_end = tk_min(groups, i + TK_FIT_BATCH);
                tk_fit_scales(g.weights, g.importance, e->group, batch_end - i, top, fitted);
            }
            round_to_scale(e, g, fitted[i - batch], top);
        }
    }
}

static tk_loss measure(const encoder *e, const float *weights, size_t count, const uint8_t *blocks)
{
    _Alignas(64) float decoded[TK_TILE];
    tk_decode(e->type, blocks, count, decoded);
    return e->codecs->distance(weights, decoded, count);
}

static tk_loss encode_low_bit(encoder *e, const float *weights, const float *importance,
                              size_t count, uint8_t *out)
{
    tk_loss loss = {0};
    size_t groups = count / e->group, taken = 0;
    if (e->type != TK_Q1_0 && e->method != TK_METHOD_ABSMEAN)
        taken =
            e->codecs->take_ternary(weights, e->group, groups, e->levels, e->scales, &loss.signal);
    if (taken < groups && !e->codecs->all_finite(weights, count))
        return (tk_loss){NAN, NAN};
    fit_groups(e, weights, importance, taken, groups);
    e->codecs->pack[e->type](e->levels, e->scales, groups, out);
    return taken < groups ? measure(e, weights, count, out) : loss;
}

static tk_loss search(const encoder *e, const float *weights, const float *importance, size_t count,
                      uint8_t *out)
{
    tk_codes codes;
    tk_loss loss = e->codecs->search(e->type, weights, importance, count, &codes);
    e->codecs->store[e->type](&codes, count / e->group, out);
    return loss.signal > MIN_FLOAT_SQUARES ? loss : measure(e, weights, count, out);
}

/* Like try_exact, for ternary weights whose scale must be rounded to fp16. */
static bool try_ternary_levels(const encoder *e, group_view g)
{
    return may_be_exact(g.weights) &&
           try_scale(e, g, fabsf(e->codecs->peak(g.weights, e->group)), 1) <= MAX_ROUNDING_LOSS;
}

/* For the quantized types that are not low-bit. ggml's reference encoders for Q8_0 and Q4_0 would
 * change ternary weights, so such groups are then overwritten with their own levels. */
static tk_loss encode_quantized(encoder *e, const float *weights, const float *importance,
                                size_t count, uint8_t *out)
{
    if (!e->codecs->all_finite(weights, count))
        return (tk_loss){NAN, NAN};
    bool is_weighted = importance && e->method != TK_METHOD_ABSMAX && e->codecs->store[e->type];
    if (!e->codecs->encode[e->type])
        return search(e, weights, importance, count, out);
    if (is_weighted)
        search(e, weights, importance, count, out);
    else
        e->codecs->encode[e->type](weights, count / e->group, out);
    for (size_t i = 0; e->method != TK_METHOD_ABSMAX && i < count / e->group; i++) {
        group_view g = group_at(e, weights, NULL, i);
        if ((try_exact(e, g) || (e->type == TK_Q4_0 && try_ternary_levels(e, g))) && *g.scale != 0)
            e->codecs->pack[e->type](g.levels, g.scale, 1,
                                     out + tk_type_size(e->type, i * e->group));
    }
    return measure(e, weights, count, out);
}

static tk_loss encode_tile(encoder *e, const float *weights, const float *importance, size_t count,
                           uint8_t *out)
{
    if (tk_type_is_low_bit(e->type))
        return encode_low_bit(e, weights, importance, count, out);
    if (!tk_type_is_float(e->type))
        return encode_quantized(e, weights, importance, count, out);
    tk_loss loss;
    if (e->type == TK_F16 && e->codecs->round_to_f16 && count % 16 == 0 &&
        e->codecs->round_to_f16(weights, count, out, &loss))
        return loss;
    e->codecs->encode[e->type](weights, count, out);
    return measure(e, weights, count, out);
}

bool tk_pack_ternary_16(tk_type from, const void *halves, size_t count, tk_type type, void *blocks,
                        double *signal)
{
    const tk_codecs *codecs = tk_codecs_get();
    size_t group = tk_type_about(type)->group;
    if (!codecs->take_ternary_16 || !tk_type_is_low_bit(type) || type == TK_Q1_0)
        return false;
    *signal = 0;
    for (size_t at = 0; at < count; at += TK_TILE) {
        _Alignas(64) int8_t levels[TK_TILE];
        uint16_t scales[TK_TILE_GROUPS];
        size_t groups = tk_min(count - at, TK_TILE) / group;
        if (codecs->take_ternary_16(from, (const uint8_t *)halves + 2 * at, group, groups, levels,
                                    scales, signal) < groups)
            return false;
        codecs->pack[type](levels, scales, groups, (uint8_t *)blocks + tk_type_size(type, at));
    }
    return true;
}

bool tk_unpack_to_f16(tk_type type, const void *blocks, size_t count, void *halves, double *signal)
{
    const tk_codecs *codecs = tk_codecs_get();
    size_t group = tk_type_about(type)->group;
    bool ok = codecs->expand_f16 && tk_type_is_low_bit(type);
    *signal = 0;
    for (size_t at = 0; ok && at < count; at += TK_TILE) {
        _Alignas(64) int8_t levels[TK_TILE];
        uint16_t scales[TK_TILE_GROUPS];
        size_t groups = tk_min(count - at, TK_TILE) / group;
        codecs->unpack[type]((const uint8_t *)blocks + tk_type_size(type, at), groups, levels,
                             scales);
        ok = codecs->expand_f16(levels, scales, group, groups, (uint8_t *)halves + 2 * at, signal);
    }
    return ok;
}

double tk_sum_of_magnitudes(const float *weights, size_t count)
{
    double sums[TK_LANES] = {0}, sum = 0;
    for (size_t i = 0; i < count; i++)
        sums[i % TK_LANES] += fabsf(weights[i]);
    for (size_t lane = 0; lane < TK_LANES; lane++)
        sum += sums[lane];
    return sum;
}

tk_loss tk_encode_part(tk_type type, tk_method method, const float *weights,
                       const float *importance, size_t count, float mean, void *blocks)
{
    assert(tk_can_encode(type) && count % tk_type_about(type)->group == 0);
    encoder e; /* no initializer, which would clear its arrays for every row */
    e.mean = mean;
    e.codecs = tk_codecs_get();
    e.type = type;
    e.method = method;
    e.group = tk_type_about(type)->group;
    e.row = weights;
    e.row_count = count;
    e.row_signal = -1;

    tk_loss loss = {0};
    for (size_t at = 0; at < count; at += TK_TILE) {
        tk_loss part =
            encode_tile(&e, weights + at, importance ? importance + at : NULL,
                        tk_min(count - at, TK_TILE), (uint8_t *)blocks + tk_type_size(type, at));
        tk_loss_add(&loss, part);
    }
    return loss;
}

tk_loss tk_encode(tk_type type, tk_method method, const float *weights, const float *importance,
                  size_t count, void *blocks)
{
    double sum = method == TK_METHOD_ABSMEAN ? tk_sum_of_magnitudes(weights, count) : 0;
    return tk_encode_part(type, method, weights, importance, count,
                          (float)(sum / (double)tk_max(count, 1)), blocks);
}
