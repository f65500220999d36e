/* Blocks to and from levels and floats, bit for bit. */
#include "tests/kernels/harness.h"

#include "quant/search/grids.h"

static void compare_unpack(tk_type type, size_t blocks)
{
    size_t count = blocks * tk_type_about(type)->group;
    const uint8_t *in = random_blocks(tk_type_size(type, count));
    int8_t *levels[2] = {guarded(count), guarded(count)};
    uint16_t *scales[2] = {guarded(2 * blocks), guarded(2 * blocks)};
    plain.codecs.unpack[type](in, blocks, levels[0], scales[0]);
    fast.codecs.unpack[type](in, blocks, levels[1], scales[1]);
    expect_same(levels[0], levels[1], count, tk_type_name(type));
    expect_same(scales[0], scales[1], 2 * blocks, tk_type_name(type));
    CHECKED(codecs.unpack[type], tk_type_name(type), count, in, blocks, levels[0], scales[0]);
}

static void compare_pack(tk_type type, size_t blocks)
{
    size_t count = blocks * tk_type_about(type)->group, size = tk_type_size(type, count);
    const int8_t *levels = random_levels(count, tk_top_level(type));
    const uint16_t *scales = (uint16_t *)random_blocks(2 * blocks);
    uint8_t *out[2] = {guarded(size), guarded(size)};
    plain.codecs.pack[type](levels, scales, blocks, out[0]);
    fast.codecs.pack[type](levels, scales, blocks, out[1]);
    expect_same(out[0], out[1], size, tk_type_name(type));
    CHECKED(codecs.pack[type], tk_type_name(type), count, levels, scales, blocks, out[0]);
}

static void compare_decode(tk_type type, size_t blocks)
{
    size_t count = blocks * tk_type_about(type)->group;
    const uint8_t *in = random_blocks(tk_type_size(type, count));
    float *out[2] = {guarded(4 * count), guarded(4 * count)};
    plain.codecs.decode[type](in, blocks, out[0]);
    fast.codecs.decode[type](in, blocks, out[1]);
    expect_same(out[0], out[1], 4 * count, tk_type_name(type));
    CHECKED(codecs.decode[type], tk_type_name(type), count, in, blocks, out[0]);
}

static void compare_encode(tk_type type, size_t blocks)
{
    size_t count = blocks * tk_type_about(type)->group, size = tk_type_size(type, count);
    const float *in = tk_type_is_float(type) && test_round % 2 ? (float *)random_blocks(4 * count)
                                                               : finite_floats(count);
    uint8_t *out[2] = {guarded(size), guarded(size)};
    plain.codecs.encode[type](in, blocks, out[0]);
    fast.codecs.encode[type](in, blocks, out[1]);
    expect_same(out[0], out[1], size, tk_type_name(type));
    CHECKED(codecs.encode[type], tk_type_name(type), count, in, blocks, out[0]);
}

static void compare_search(tk_type type)
{
    size_t group = tk_type_about(type)->group, blocks = size_up_to(TK_TILE / group);
    size_t count = blocks * group, size = tk_type_size(type, count);
    const float *in = finite_floats(count);
    float *importance = test_round % 3 ? NULL : guarded(count * sizeof *importance);
    for (size_t i = 0; importance && i < count; i++)
        importance[i] = expf(2 * random_gaussian());
    uint8_t *out[2] = {guarded(size), guarded(size)};
    tk_loss losses[2];
    tk_codes codes;
    for (size_t i = 0; i < 2; i++) {
        losses[i] = (i ? fast : plain).codecs.search(type, in, importance, count, &codes);
        (i ? fast : plain).codecs.store[type](&codes, blocks, out[i]);
    }
    ck_assert(isfinite(losses[0].error) == isfinite(losses[1].error));
    if (!isfinite(losses[0].error))
        return;
    expect_same(out[0], out[1], size, tk_type_name(type));
    expect_same(&losses[0], &losses[1], sizeof *losses, "the loss");
    CHECKED(codecs.search, tk_type_name(type), count, type, in, importance, count, &codes);
}

static void compare_runs(tk_type type)
{
    size_t count = 16 * size_up_to(8), size = TK_RUN * count * sizeof(float);
    const float *in = finite_floats(TK_RUN * count);
    float importance[TK_RUN], *out[2] = {guarded(size), guarded(size)};
    for (size_t j = 0; j < TK_RUN; j++)
        importance[j] = expf(2 * random_gaussian());
    plain.codecs.round_runs(type, in, importance, count, out[0]);
    fast.codecs.round_runs(type, in, importance, count, out[1]);
    expect_same(out[0], out[1], size, tk_type_name(type));
    CHECKED(codecs.round_runs, tk_type_name(type), TK_RUN * count, type, in, importance, count,
            out[0]);
}

static void compare_sorting(void)
{
    size_t group = (size_t)64 << test_round % 3, groups = size_up_to(TK_TILE / group);
    const float *in = finite_floats(group * groups);
    float *scales[2] = {guarded(4 * groups), guarded(4 * groups)};
    uint8_t *indices[2] = {guarded(group * groups), guarded(group * groups)};
    for (size_t i = 0; i < 2; i++) {
        (i ? fast : plain).codecs.fit_ternary(in, group, groups, scales[i]);
        (i ? fast : plain).codecs.argsort(in, group, groups, indices[i]);
    }
    expect_same(scales[0], scales[1], 4 * groups, "fit_ternary");
    expect_same(indices[0], indices[1], group * groups, "argsort");
    for (size_t i = 1; i < group * groups; i++) {
        const float *weights = in + i / group * group;
        if (i % group > 0 && tk_float_bits(fabsf(weights[indices[1][i - 1]])) >> 8 <
                                 tk_float_bits(fabsf(weights[indices[1][i]])) >> 8)
            ck_abort_msg("argsort is out of order in round %d", test_round);
    }
    CHECKED(codecs.fit_ternary, "", group * groups, in, group, groups, scales[0]);
    CHECKED(codecs.argsort, "", group * groups, in, group, groups, indices[0]);
}

/* Converts between low-bit types through levels in plain C, giving every block the scale
 * `scale`. */
static uint8_t *recode(tk_type from, const uint8_t *in, size_t count, uint16_t scale, tk_type to)
{
    int8_t *levels = guarded(count);
    uint16_t *scales = guarded(count / 32);
    uint8_t *out = guarded(tk_type_size(to, count));
    plain.codecs.unpack[from](in, count / tk_type_about(from)->group, levels, scales);
    for (size_t g = 0; g < count / 64; g++)
        scales[g] = scale;
    plain.codecs.pack[to](levels, scales, count / tk_type_about(to)->group, out);
    return out;
}

/* Every value of a byte, in every place of a block, beside random ones. */
static void compare_base3_fast_paths(tk_type type)
{
    enum { BLOCKS = 257, COUNT = 128 * BLOCKS };
    bool is_q2_0 = type == TK_Q2_0;
    size_t size = tk_type_size(type, COUNT);
    uint16_t scale = (uint16_t)(random_below(TK_HALF_INFINITY) | test_round << 15);
    uint8_t *base3 = random_blocks(28 * BLOCKS), *two_bit = guarded(size);
    for (size_t b = 0; b < BLOCKS; b++) {
        base3[28 * b + test_round % 26] = (uint8_t)b;
        tk_store16(base3 + 28 * b + 26, scale);
    }
    ck_assert(fast.codecs.base3_to_two_bit(base3, BLOCKS, two_bit, is_q2_0));
    expect_same(two_bit, recode(TK_PTQ1_0, base3, COUNT, scale, type), size, "to pairs");
    ck_assert(fast.codecs.two_bit_to_base3(two_bit, is_q2_0, BLOCKS, base3));
    expect_same(base3, recode(type, two_bit, COUNT, scale, TK_PTQ1_0), 28 * BLOCKS, "back");
    CHECKED(codecs.base3_to_two_bit, tk_type_name(type), COUNT, base3, BLOCKS, two_bit, is_q2_0);
    CHECKED(codecs.two_bit_to_base3, tk_type_name(type), COUNT, two_bit, is_q2_0, BLOCKS, base3);

    /* Both directions decline a scale that is not finite. Encoding also declines level +2, and a
     * pair of Q2_0 blocks with different scales. */
    uint8_t *block = two_bit + random_below(BLOCKS) * (size / BLOCKS);
    tk_store16(base3 + 28 * random_below(BLOCKS) + 26, TK_HALF_INFINITY);
    ck_assert(!fast.codecs.base3_to_two_bit(base3, BLOCKS, guarded(size), is_q2_0));
    if (test_round < 32)
        block[test_round + (is_q2_0 && test_round >= 16 ? 4 : 2)] |= 3 << 2 * random_below(4);
    else if (is_q2_0 && test_round % 2)
        block[18] ^= 1;
    else
        for (size_t half = 0; half <= is_q2_0; half++)
            tk_store16(block + 18 * half, TK_HALF_INFINITY);
    ck_assert(!fast.codecs.two_bit_to_base3(two_bit, is_q2_0, BLOCKS, base3));
}

void check_codecs(void)
{
    const tk_codecs *a = &plain.codecs, *b = &fast.codecs;
    for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++) {
        size_t blocks = size_up_to(tk_type_is_float(type) ? 5000 : 40);
        if (a->unpack[type] != b->unpack[type])
            compare_unpack(type, blocks);
        if (a->pack[type] != b->pack[type])
            compare_pack(type, blocks);
        if (a->decode[type] != b->decode[type])
            compare_decode(type, blocks);
        if (a->encode[type] != b->encode[type])
            compare_encode(type, blocks);
        if (a->store[type] && a->search != b->search)
            compare_search(type);
        if (a->store[type] && tk_type_has_codebook(type) && a->round_runs != b->round_runs)
            compare_runs(type);
    }
    compare_sorting();
    if (b->two_bit_to_base3) {
        compare_base3_fast_paths(TK_PQ2_0);
        compare_base3_fast_paths(TK_Q2_0);
    }
}
