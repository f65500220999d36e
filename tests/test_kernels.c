/* Every codec kernel, at every CPU level, against the plain C one: the same bits, on random and
 * extreme input, with a guard page after each buffer. */
#include "tests/support/support.h"

#include "core/bytes.h"
#include "quant/half.h"
#include "quant/kernels.h"
#include "quant/search/grids.h"

#include <math.h>

enum { ROUNDS = 60 };

static tk_codecs plain, fast;

static void load_level(int cpu)
{
    tk_codecs_fill(&plain, 0);
    tk_codecs_fill(&fast, tk_features_of(cpu));
    ck_assert(fast.expand != plain.expand && fast.decode[TK_F16] != plain.decode[TK_F16]);
}

static float extreme_float(void)
{
    static const float values[] = {
        0,          -0.0F,      0.5F,      1.5F,   2.5F,     0x1.fffffep-2F,
        1,          65504,      65519.9F,  65520,  0x1p-14F, 0x1p-24F,
        0x1p-25F,   0x1.8p-24F, 1e-45F,    1e-38F, 3e38F,    0x1.002p0F,
        0x1.006p0F, 0x1.01p0F,  0x1.03p0F, 127,
    };
    return values[random_below(TK_COUNT(values))] * (random_below(2) ? 1.0F : -1.0F);
}

/* Finite floats, in a style that changes with the round. */
static float *finite_floats(size_t count, int round)
{
    float *weights = guarded(count * sizeof *weights), scale = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % 256 == 0)
            scale =
                round % 10 < 5 ? tk_half_to_float((uint16_t)random_below(0x7C00)) : extreme_float();
        switch (round % 5) {
        case 0:
            weights[i] = random_gaussian();
            break;
        case 1:
            weights[i] = extreme_float();
            break;
        case 2:
            weights[i] = tk_float_from_bits((uint32_t)random_below(TK_FLOAT_INFINITY) | i << 31);
            break;
        default: /* ternary, in one style with a rare flaw */
            weights[i] = scale * (float)((int)random_below(3) - 1);
            if (round % 5 == 4 && random_below(600) == 0)
                weights[i] = scale / 2;
        }
    }
    return weights;
}

static int8_t *random_levels(size_t count, int top, int round)
{
    int8_t *levels = guarded(count);
    for (size_t i = 0; i < count; i++)
        levels[i] = (int8_t)((round < 4 ? round : (int)random_below(12)) % (top + 2) - 1);
    return levels;
}

static uint8_t *random_blocks(size_t size, int round)
{
    uint8_t *bytes = guarded(size);
    random_bytes(bytes, size);
    if (round < 2)
        memset(bytes, -round, size);
    return bytes;
}

static void expect_same(const void *a, const void *b, size_t size, const char *what, int round)
{
    ck_assert_msg(memcmp(a, b, size) == 0, "%s differs in round %d", what, round);
}

static void compare_unpack(tk_type type, size_t blocks, int round)
{
    size_t count = blocks * tk_type_about(type)->group;
    const uint8_t *in = random_blocks(tk_type_size(type, count), round);
    int8_t *levels[2] = {guarded(count), guarded(count)};
    uint16_t *scales[2] = {guarded(2 * blocks), guarded(2 * blocks)};
    plain.unpack[type](in, blocks, levels[0], scales[0]);
    fast.unpack[type](in, blocks, levels[1], scales[1]);
    expect_same(levels[0], levels[1], count, tk_type_name(type), round);
    expect_same(scales[0], scales[1], 2 * blocks, tk_type_name(type), round);
}

static void compare_pack(tk_type type, size_t blocks, int round)
{
    size_t count = blocks * tk_type_about(type)->group, size = tk_type_size(type, count);
    const int8_t *levels = random_levels(count, tk_top_level(type), round);
    const uint16_t *scales = (uint16_t *)random_blocks(2 * blocks, round);
    uint8_t *out[2] = {guarded(size), guarded(size)};
    plain.pack[type](levels, scales, blocks, out[0]);
    fast.pack[type](levels, scales, blocks, out[1]);
    expect_same(out[0], out[1], size, tk_type_name(type), round);
}

static void compare_decode(tk_type type, size_t blocks, int round)
{
    size_t count = blocks * tk_type_about(type)->group;
    const uint8_t *in = random_blocks(tk_type_size(type, count), round);
    float *out[2] = {guarded(4 * count), guarded(4 * count)};
    plain.decode[type](in, blocks, out[0]);
    fast.decode[type](in, blocks, out[1]);
    expect_same(out[0], out[1], 4 * count, tk_type_name(type), round);
}

static void compare_encode(tk_type type, size_t blocks, int round)
{
    size_t count = blocks * tk_type_about(type)->group, size = tk_type_size(type, count);
    const float *in = tk_type_is_float(type) && round % 2 ? (float *)random_blocks(4 * count, round)
                                                          : finite_floats(count, round);
    uint8_t *out[2] = {guarded(size), guarded(size)};
    plain.encode[type](in, blocks, out[0]);
    fast.encode[type](in, blocks, out[1]);
    expect_same(out[0], out[1], size, tk_type_name(type), round);
}

static void compare_search(tk_type type, int round)
{
    size_t group = tk_type_about(type)->group, blocks = 1 + random_below(TK_TILE / group);
    size_t count = blocks * group, size = tk_type_size(type, count);
    const float *in = finite_floats(count, round);
    float *importance = round % 3 ? NULL : guarded(count * sizeof *importance);
    for (size_t i = 0; importance && i < count; i++)
        importance[i] = expf(2 * random_gaussian());
    uint8_t *out[2] = {guarded(size), guarded(size)};
    tk_loss losses[2];
    for (size_t i = 0; i < 2; i++) {
        tk_codes codes;
        losses[i] = (i ? fast : plain).search(type, in, importance, count, &codes);
        (i ? fast : plain).store[type](&codes, blocks, out[i]);
    }
    ck_assert(isfinite(losses[0].error) == isfinite(losses[1].error));
    if (!isfinite(losses[0].error))
        return;
    expect_same(out[0], out[1], size, tk_type_name(type), round);
    expect_same(&losses[0], &losses[1], sizeof *losses, "the loss", round);
}

static void compare_sorting(int round)
{
    size_t group = (size_t)64 << round % 3, groups = 1 + random_below(TK_TILE / group);
    const float *in = finite_floats(group * groups, round);
    float *scales[2] = {guarded(4 * groups), guarded(4 * groups)};
    uint8_t *places[2] = {guarded(group * groups), guarded(group * groups)};
    for (size_t i = 0; i < 2; i++) {
        (i ? fast : plain).fit_ternary(in, group, groups, scales[i]);
        (i ? fast : plain).rank(in, group, groups, places[i]);
    }
    expect_same(scales[0], scales[1], 4 * groups, "fit_ternary", round);
    expect_same(places[0], places[1], group * groups, "rank", round);
    for (size_t i = 1; i < group * groups; i++) {
        const float *weights = in + i / group * group;
        ck_assert(i % group == 0 || tk_float_bits(fabsf(weights[places[1][i - 1]])) >> 8 >=
                                        tk_float_bits(fabsf(weights[places[1][i]])) >> 8);
    }
}

START_TEST(searches_match_plain_c)
{
    load_level(_i);
    for (int round = 0; round < ROUNDS; round++) {
        compare_sorting(round);
        for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++)
            if (plain.store[type])
                compare_search(type, round);
    }
}
END_TEST

START_TEST(codecs_match_plain_c)
{
    load_level(_i);
    for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++) {
        for (int round = 0; round < ROUNDS; round++) {
            size_t blocks = 1 + random_below(tk_type_is_float(type) ? 5000 : 40);
            if (fast.unpack[type] != plain.unpack[type])
                compare_unpack(type, blocks, round);
            if (fast.pack[type] != plain.pack[type])
                compare_pack(type, blocks, round);
            if (fast.decode[type] != plain.decode[type])
                compare_decode(type, blocks, round);
            if (fast.encode[type] != plain.encode[type])
                compare_encode(type, blocks, round);
        }
    }
}
END_TEST

/* It must decline the largest scales, and give what the long way does for all others. */
static void compare_expand_f16(const int8_t *levels, uint16_t *scales, size_t group, int round)
{
    if (!fast.expand_f16)
        return;
    size_t groups = TK_TILE / group;
    uint8_t *halves[2] = {guarded(2 * TK_TILE), guarded(2 * TK_TILE)};
    float *weights = guarded(4 * TK_TILE);
    double signal = 0;
    for (size_t g = 0; g < groups; g++)
        scales[g] = (uint16_t)((g % 7 ? random_below(0x7800) : 0) | g << 15);
    plain.expand(levels, scales, group, groups, weights);
    plain.encode[TK_F16](weights, TK_TILE, halves[0]);
    ck_assert(fast.expand_f16(levels, scales, group, groups, halves[1], &signal));
    expect_same(halves[0], halves[1], 2 * TK_TILE, "expand_f16", round);
    ck_assert(fabs(signal - plain.distance(weights, weights, TK_TILE).signal) <= 1e-12 * signal);

    scales[random_below(groups)] |= 0x7800;
    ck_assert(!fast.expand_f16(levels, scales, group, groups, halves[1], &signal));
}

static void compare_levels_kernels(size_t group, int round)
{
    size_t groups = TK_TILE / group;
    const int8_t *levels = random_levels(TK_TILE, 2, round);
    uint16_t *scales = guarded(2 * groups);
    for (size_t g = 0; g < groups; g++)
        scales[g] = (uint16_t)(random_below(TK_HALF_INFINITY) | g << 15);
    float *out[2] = {guarded(4 * TK_TILE), guarded(4 * TK_TILE)};
    plain.expand(levels, scales, group, groups, out[0]);
    fast.expand(levels, scales, group, groups, out[1]);
    expect_same(out[0], out[1], 4 * TK_TILE, "expand", round);

    compare_expand_f16(levels, scales, group, round);

    uint64_t counts[2][4] = {{1, 2, 3, 4}, {1, 2, 3, 4}};
    plain.tally(levels, TK_TILE, counts[0]);
    fast.tally(levels, TK_TILE, counts[1]);
    expect_same(counts[0], counts[1], sizeof counts[0], "tally", round);

    size_t size = random_below(9000);
    const uint8_t *bytes = random_blocks(size, round);
    for (size_t pair = 0; fast.tally_pairs && pair < 4 * size; pair++)
        counts[0][bytes[pair / 4] >> 2 * (pair % 4) & 3]++;
    if (fast.tally_pairs)
        fast.tally_pairs(bytes, size, counts[1]);
    expect_same(counts[0], counts[1], sizeof counts[0], "tally_pairs", round);
}

typedef struct taking {
    int8_t *levels;
    uint16_t scales[TK_TILE_GROUPS];
    double signal;
    size_t taken;
} taking;

static taking new_taking(void)
{
    return (taking){.levels = guarded(TK_TILE)};
}

static void expect_same_taking(const taking *a, const taking *b, size_t group, int round)
{
    ck_assert(a->taken == b->taken && a->signal == b->signal);
    expect_same(a->levels, b->levels, a->taken * group, "take_ternary", round);
    expect_same(a->scales, b->scales, a->taken * 2, "take_ternary", round);
}

static void compare_take_ternary(const float *weights, size_t group, int round)
{
    taking a = new_taking(), b = new_taking();
    a.taken = plain.take_ternary(weights, group, TK_TILE / group, a.levels, a.scales, &a.signal);
    b.taken = fast.take_ternary(weights, group, TK_TILE / group, b.levels, b.scales, &b.signal);
    expect_same_taking(&a, &b, group, round);
}

/* The short cuts must give what the long way does. */
static void compare_f16_short_cuts(const float *weights, size_t group, int round)
{
    uint8_t *halves[2] = {guarded(2 * TK_TILE), guarded(2 * TK_TILE)};
    float *rounded = guarded(4 * TK_TILE);
    plain.encode[TK_F16](weights, TK_TILE, halves[0]);
    plain.decode[TK_F16](halves[0], TK_TILE, rounded);
    tk_loss loss, expected = plain.distance(weights, rounded, TK_TILE);
    if (fast.round_to_f16 && fast.round_to_f16(weights, TK_TILE, halves[1], &loss)) {
        expect_same(halves[0], halves[1], 2 * TK_TILE, "round_to_f16", round);
        ck_assert(fabs(loss.error - expected.error) <= 2e-5 * expected.error);
        ck_assert(fabs(loss.signal - expected.signal) <= 2e-5 * expected.signal);
    }
    if (!fast.take_ternary_f16)
        return;
    taking a = new_taking(), b = new_taking();
    a.taken = plain.take_ternary(rounded, group, TK_TILE / group, a.levels, a.scales, &a.signal);
    b.taken =
        fast.take_ternary_f16(halves[0], group, TK_TILE / group, b.levels, b.scales, &b.signal);
    expect_same_taking(&a, &b, group, round);
}

static void compare_rounding(const float *weights, size_t group, int round)
{
    float peaks[2] = {plain.peak(weights, group), fast.peak(weights, group)};
    expect_same(&peaks[0], &peaks[1], 4, "peak", round);
    float inverse = fabsf(peaks[0]) < 1e-30F ? 1 : (float)(1 + round % 3) / peaks[0];
    int8_t *levels[2] = {guarded(group), guarded(group)};
    for (int top = 1; top <= 2; top++) {
        tk_moments a = plain.assign(weights, group, inverse, top, levels[0]);
        tk_moments b = fast.assign(weights, group, inverse, top, levels[1]);
        expect_same(levels[0], levels[1], group, "assign", round);
        ck_assert(a.cross == b.cross && a.levels == b.levels && a.weights == b.weights);
    }
}

static void compare_measures(float *weights, size_t count, int round)
{
    const float *other = finite_floats(count, round);
    tk_loss a = plain.distance(weights, other, count), b = fast.distance(weights, other, count);
    ck_assert(a.error == b.error && a.signal == b.signal);
    ck_assert(plain.all_finite(weights, count) && fast.all_finite(weights, count));
    weights[round % 3 ? random_below(count) : count - 1] = round % 2 ? NAN : -INFINITY;
    ck_assert(!plain.all_finite(weights, count) && !fast.all_finite(weights, count));
}

START_TEST(group_kernels_match_plain_c)
{
    load_level(_i);
    for (int round = 0; round < 4 * ROUNDS; round++) {
        size_t group = (size_t)32 << random_below(4), count = 1 + random_below(TK_TILE);
        float *weights = finite_floats(TK_TILE, round);
        compare_levels_kernels(group, round);
        compare_take_ternary(weights, group, round);
        compare_f16_short_cuts(weights, group, round);
        compare_rounding(weights + TK_TILE - group, group, round);
        compare_measures(weights + TK_TILE - count, count, round);
        compare_take_ternary(weights, group, round);
    }
}
END_TEST

/* The long way from one low-bit type to another, for blocks that all have the scale `scale`. */
static uint8_t *recode(tk_type from, const uint8_t *in, size_t count, uint16_t scale, tk_type to)
{
    int8_t *levels = guarded(count);
    uint16_t *scales = guarded(count / 32);
    uint8_t *out = guarded(tk_type_size(to, count));
    plain.unpack[from](in, count / tk_type_about(from)->group, levels, scales);
    for (size_t g = 0; g < count / 64; g++)
        scales[g] = scale;
    plain.pack[to](levels, scales, count / tk_type_about(to)->group, out);
    return out;
}

/* Every value of a byte, in every place of a block, beside random ones. */
static void compare_base3_short_cuts(tk_type type, int round)
{
    enum { BLOCKS = 256, COUNT = 128 * BLOCKS };
    bool halves = type == TK_Q2_0;
    size_t size = tk_type_size(type, COUNT);
    uint16_t scale = (uint16_t)(random_below(TK_HALF_INFINITY) | round << 15);
    uint8_t *base3 = random_blocks(28 * BLOCKS, round), *pairs = guarded(size);
    for (size_t b = 0; b < BLOCKS; b++) {
        base3[28 * b + round % 26] = (uint8_t)b;
        tk_store16(base3 + 28 * b + 26, scale);
    }
    ck_assert(fast.base3_to_pairs(base3, BLOCKS, pairs, halves));
    expect_same(pairs, recode(TK_PTQ1_0, base3, COUNT, scale, type), size, "to pairs", round);
    ck_assert(fast.pairs_to_base3(pairs, halves, BLOCKS, base3));
    expect_same(base3, recode(type, pairs, COUNT, scale, TK_PTQ1_0), 28 * BLOCKS, "back", round);

    /* Both decline a scale that is not finite. One declines level +2 and two scales as well. */
    uint8_t *block = pairs + random_below(BLOCKS) * (size / BLOCKS);
    tk_store16(base3 + 28 * random_below(BLOCKS) + 26, TK_HALF_INFINITY);
    ck_assert(!fast.base3_to_pairs(base3, BLOCKS, guarded(size), halves));
    if (round < 32)
        block[round + (halves && round >= 16 ? 4 : 2)] |= 3 << 2 * random_below(4);
    else if (halves && round % 2)
        block[18] ^= 1;
    else
        for (size_t half = 0; half <= halves; half++)
            tk_store16(block + 18 * half, TK_HALF_INFINITY);
    ck_assert(!fast.pairs_to_base3(pairs, halves, BLOCKS, base3));
}

START_TEST(base3_short_cuts_match_plain_c)
{
    load_level(_i);
    for (int round = 0; round < ROUNDS; round++) {
        compare_base3_short_cuts(TK_PQ2_0, round);
        compare_base3_short_cuts(TK_Q2_0, round);
    }
}
END_TEST

/* The vector kernels are held to plain C above, and plain C to the definitions here. */
START_TEST(plain_group_kernels_match_their_definitions)
{
    enum { GROUP = 64, COUNT = 2 * GROUP };
    static const uint16_t scales[] = {0x3800, 0xC200}; /* 0.5 and -3 */
    tk_codecs_fill(&plain, 0);
    int8_t levels[COUNT], found[COUNT];
    float weights[COUNT], shifted[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        levels[i] = (int8_t)(i < GROUP ? (int)(i % 3) - 1 : (int)(i % 4) - 1);
    plain.expand(levels, scales, GROUP, 2, weights);
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert(weights[i] == levels[i] * (i < GROUP ? 0.5F : -3.0F));
        shifted[i] = weights[i] + 0.25F;
    }
    uint64_t counts[4] = {0};
    plain.tally(levels, COUNT, counts);
    ck_assert_mem_eq(counts, ((uint64_t[]){22 + 16, 21 + 16, 21 + 16, 16}), sizeof counts);

    /* The second group has level +2, so it is not taken. */
    uint16_t taken[2];
    double signal = 0;
    ck_assert_uint_eq(plain.take_ternary(weights, GROUP, 2, found, taken, &signal), 1);
    ck_assert(taken[0] == scales[0] && signal == 43 * 0.25 && memcmp(found, levels, GROUP) == 0);

    ck_assert(plain.peak(weights, GROUP) == 0.5F && plain.peak(weights, COUNT) == -6);
    tk_moments m = plain.assign(weights + GROUP, GROUP, -0.5F, 2, found); /* of -1.5, 0, 1.5, 3 */
    ck_assert_mem_eq(found, ((int8_t[]){-1, 0, 2, 2}), 4);
    ck_assert(m.cross == 16 * 10.5F && m.levels == 16 * 9 && m.weights == 16 * 13.5F);

    tk_loss loss = plain.distance(weights, shifted, COUNT - 1);
    ck_assert(loss.error == (COUNT - 1) / 16.0 && loss.signal == 43 * 0.25 + 16 * 54 - 36);
}
END_TEST

/* Only what can run here is a test, so that none passes by doing nothing. */
void add_tests(TCase *tests)
{
    tcase_add_test(tests, plain_group_kernels_match_their_definitions);
    for (int cpu = TK_CPU_SCALAR + 1; cpu < TK_CPU_COUNT; cpu++) {
        if (!tk_cpu_available(cpu))
            continue;
        tcase_add_loop_test(tests, codecs_match_plain_c, cpu, cpu + 1);
        tcase_add_loop_test(tests, searches_match_plain_c, cpu, cpu + 1);
        tcase_add_loop_test(tests, group_kernels_match_plain_c, cpu, cpu + 1);
        if (tk_features_of(cpu) & TK_FEATURE_AVX2)
            tcase_add_loop_test(tests, base3_short_cuts_match_plain_c, cpu, cpu + 1);
    }
}
