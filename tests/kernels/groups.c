/* Arithmetic between a group's floats and its levels, bit for bit. */
#include "tests/kernels/harness.h"

/* expand_f16 must decline the largest scales, and otherwise agree with expanding and encoding. */
static void compare_expand_f16(const int8_t *levels, uint16_t *scales, size_t group)
{
    if (!fast.codecs.expand_f16)
        return;
    size_t groups = TK_TILE / group;
    uint8_t *halves[2] = {guarded(2 * TK_TILE), guarded(2 * TK_TILE)};
    float *weights = guarded(4 * TK_TILE);
    double signal = 0;
    for (size_t g = 0; g < groups; g++)
        scales[g] = (uint16_t)((g % 7 ? random_below(0x7800) : 0) | g << 15);
    plain.codecs.expand(levels, scales, group, groups, weights);
    plain.codecs.encode[TK_F16](weights, TK_TILE, halves[0]);
    ck_assert(fast.codecs.expand_f16(levels, scales, group, groups, halves[1], &signal));
    expect_same(halves[0], halves[1], 2 * TK_TILE, "expand_f16");
    ck_assert(fabs(signal - plain.codecs.distance(weights, weights, TK_TILE).signal) <=
              1e-12 * signal);
    CHECKED(codecs.expand_f16, "", TK_TILE, levels, scales, group, groups, halves[1], &signal);

    scales[random_below(groups)] |= 0x7800;
    ck_assert(!fast.codecs.expand_f16(levels, scales, group, groups, halves[1], &signal));
}

static void compare_levels_kernels(size_t group)
{
    size_t groups = TK_TILE / group;
    const int8_t *levels = random_levels(TK_TILE, 2);
    uint16_t *scales = guarded(2 * groups);
    for (size_t g = 0; g < groups; g++)
        scales[g] = (uint16_t)(random_below(TK_HALF_INFINITY) | g << 15);
    float *out[2] = {guarded(4 * TK_TILE), guarded(4 * TK_TILE)};
    plain.codecs.expand(levels, scales, group, groups, out[0]);
    fast.codecs.expand(levels, scales, group, groups, out[1]);
    expect_same(out[0], out[1], 4 * TK_TILE, "expand");
    CHECKED(codecs.expand, "", TK_TILE, levels, scales, group, groups, out[0]);

    compare_expand_f16(levels, scales, group);

    uint64_t counts[2][4] = {{1, 2, 3, 4}, {1, 2, 3, 4}};
    plain.codecs.tally(levels, TK_TILE, counts[0]);
    fast.codecs.tally(levels, TK_TILE, counts[1]);
    expect_same(counts[0], counts[1], sizeof counts[0], "tally");

    size_t size = size_up_to(9000) - 1;
    const uint8_t *bytes = random_blocks(size);
    for (size_t pair = 0; fast.codecs.tally_two_bit && pair < 4 * size; pair++)
        counts[0][bytes[pair / 4] >> 2 * (pair % 4) & 3]++;
    if (fast.codecs.tally_two_bit)
        fast.codecs.tally_two_bit(bytes, size, counts[1]);
    expect_same(counts[0], counts[1], sizeof counts[0], "tally_two_bit");
    CHECKED(codecs.tally, "", TK_TILE, levels, TK_TILE, counts[0]);
    CHECKED(codecs.tally_two_bit, "", 4 * size, bytes, size, counts[0]);
}

typedef struct ternary_result {
    int8_t *levels;
    uint16_t scales[TK_TILE_GROUPS];
    double signal;
    size_t taken;
} ternary_result;

static ternary_result new_result(void)
{
    return (ternary_result){.levels = guarded(TK_TILE)};
}

static void expect_same_result(const ternary_result *a, const ternary_result *b, size_t group)
{
    ck_assert(a->taken == b->taken && a->signal == b->signal);
    expect_same(a->levels, b->levels, a->taken * group, "take_ternary");
    expect_same(a->scales, b->scales, a->taken * 2, "take_ternary");
}

static void compare_take_ternary(const float *weights, size_t group)
{
    ternary_result a = new_result(), b = new_result();
    a.taken =
        plain.codecs.take_ternary(weights, group, TK_TILE / group, a.levels, a.scales, &a.signal);
    b.taken =
        fast.codecs.take_ternary(weights, group, TK_TILE / group, b.levels, b.scales, &b.signal);
    expect_same_result(&a, &b, group);
}

/* The fast paths must agree with the general kernels. */
static void compare_f16_fast_paths(const float *weights, size_t group)
{
    uint8_t *halves[2] = {guarded(2 * TK_TILE), guarded(2 * TK_TILE)};
    float *rounded = guarded(4 * TK_TILE);
    plain.codecs.encode[TK_F16](weights, TK_TILE, halves[0]);
    plain.codecs.decode[TK_F16](halves[0], TK_TILE, rounded);
    tk_loss loss, expected = plain.codecs.distance(weights, rounded, TK_TILE);
    if (fast.codecs.round_to_f16 && fast.codecs.round_to_f16(weights, TK_TILE, halves[1], &loss)) {
        expect_same(halves[0], halves[1], 2 * TK_TILE, "round_to_f16");
        ck_assert(fabs(loss.error - expected.error) <= 2e-5 * expected.error);
        ck_assert(fabs(loss.signal - expected.signal) <= 2e-5 * expected.signal);
        CHECKED(codecs.round_to_f16, "", TK_TILE, weights, TK_TILE, halves[1], &loss);
    }
    for (tk_type type = TK_F16; fast.codecs.take_ternary_16 && type <= TK_BF16; type++) {
        ternary_result a = new_result(), b = new_result();
        plain.codecs.encode[type](weights, TK_TILE, halves[0]);
        plain.codecs.decode[type](halves[0], TK_TILE, rounded);
        a.taken = plain.codecs.take_ternary(rounded, group, TK_TILE / group, a.levels, a.scales,
                                            &a.signal);
        b.taken = fast.codecs.take_ternary_16(type, halves[0], group, TK_TILE / group, b.levels,
                                              b.scales, &b.signal);
        expect_same_result(&a, &b, group);
    }
}

/* These kernels stop at the first group that is not ternary, so they are timed on ternary
 * weights. */
static void time_take_ternary(size_t group)
{
    static const uint16_t scale = 0x3C00;
    float weights[TK_TILE];
    uint8_t halves[2 * TK_TILE];
    ternary_result t = new_result();
    plain.codecs.expand(random_levels(TK_TILE, 1), &scale, TK_TILE, 1, weights);
    plain.codecs.encode[TK_F16](weights, TK_TILE, halves);
    CHECKED(codecs.take_ternary, "", TK_TILE, weights, group, TK_TILE / group, t.levels, t.scales,
            &t.signal);
    CHECKED(codecs.take_ternary_16, "", TK_TILE, TK_F16, halves, group, TK_TILE / group, t.levels,
            t.scales, &t.signal);
}

static void compare_rounding(const float *weights, size_t group)
{
    float peaks[2] = {plain.codecs.peak(weights, group), fast.codecs.peak(weights, group)};
    expect_same(&peaks[0], &peaks[1], 4, "peak");
    float inverse = fabsf(peaks[0]) < 1e-30F ? 1 : (float)(1 + test_round % 3) / peaks[0];
    int8_t *levels[2] = {guarded(group), guarded(group)};
    for (int top = 1; top <= 2; top++) {
        tk_moments a = plain.codecs.assign(weights, group, inverse, top, levels[0]);
        tk_moments b = fast.codecs.assign(weights, group, inverse, top, levels[1]);
        expect_same(levels[0], levels[1], group, "assign");
        ck_assert(a.cross == b.cross && a.levels == b.levels && a.weights == b.weights);
    }
    CHECKED(codecs.peak, "", group, weights, group);
    CHECKED(codecs.assign, "", group, weights, group, inverse, 1, levels[0]);
}

static void compare_measures(float *weights, size_t count)
{
    const float *other = finite_floats(count);
    tk_loss a = plain.codecs.distance(weights, other, count),
            b = fast.codecs.distance(weights, other, count);
    ck_assert(a.error == b.error && a.signal == b.signal);
    ck_assert(plain.codecs.all_finite(weights, count) && fast.codecs.all_finite(weights, count));
    CHECKED(codecs.distance, "", count, weights, other, count);
    CHECKED(codecs.all_finite, "", count, weights, count);
    weights[test_round % 3 ? random_below(count) : count - 1] = test_round % 2 ? NAN : -INFINITY;
    ck_assert(!plain.codecs.all_finite(weights, count) && !fast.codecs.all_finite(weights, count));
}

void check_groups(void)
{
    for (size_t group = 256; group >= 32; group /= 2) {
        size_t count = size_up_to(TK_TILE);
        float *weights = finite_floats(TK_TILE);
        compare_levels_kernels(group);
        compare_take_ternary(weights, group);
        compare_f16_fast_paths(weights, group);
        compare_rounding(weights + TK_TILE - group, group);
        time_take_ternary(group);
        compare_measures(weights + TK_TILE - count, count);
        compare_take_ternary(weights, group);
    }
}
