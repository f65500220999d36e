/* The codecs against known answers, and the fits against brute force. */
#include "tests/support/support.h"

#include "quant/codec/codec.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"

#include <math.h>

START_TEST(the_worked_example_has_the_known_bytes)
{
    static const char *const known[] = {
        "00384062a892180089a14a620024862a89019018aa24064062a892180089a14a6200",
        "1a501e68c409c65f22ecadeccb0ba4e4f856453206554396e41d0038",
    };
    tk_type type = _i ? TK_PTQ1_0 : TK_PQ2_0;
    float weights[128], again[128];
    uint8_t block[34];
    for (int j = 0; j < 128; j++) {
        int level = j * j / 7 % 3 - 1;
        weights[j] = 0.5F * (float)level;
    }
    ck_assert(tk_encode(type, TK_METHOD_EXACT, weights, NULL, 128, block).error == 0);
    const char *hex = "";
    for (size_t i = 0; i < tk_type_size(type, 128); i++)
        hex = text("%s%02x", hex, block[i]);
    ck_assert_str_eq(hex, known[_i]);
    tk_decode(type, block, 128, again);
    ck_assert_mem_eq(again, weights, sizeof weights);
}
END_TEST

/* ggml-vectors.gguf holds TYPE.blocks with TYPE.decoded, and "input" with each TYPE.encoded. */
START_TEST(blocks_decode_and_encode_as_in_ggml)
{
    const tk_header *vectors = open_model("packs/ggml-vectors.gguf")->header;
    const tk_tensor *input = tk_header_tensor(vectors, "input");
    size_t decoded = 0, encoded = 0;
    for (const tk_tensor *t = vectors->tensors; t < vectors->tensors + vectors->tensor_count; t++) {
        if (tk_ends_with(t->name, ".blocks")) {
            const tk_tensor *floats =
                tk_header_tensor(vectors, text("%s.decoded", tk_type_name(t->type)));
            ck_assert_msg(
                !memcmp(tensor_bytes(floats), (const void *)tensor_floats(t), floats->size), "%s",
                t->name);
            decoded++;
        } else if (tk_ends_with(t->name, ".encoded")) {
            uint8_t *blocks = guarded(t->size);
            tk_encode(t->type, TK_METHOD_ABSMAX, tensor_floats(input), NULL, t->count, blocks);
            ck_assert_msg(!memcmp(tensor_bytes(t), blocks, t->size), "%s", t->name);
            encoded++;
        }
    }
    ck_assert(decoded == 26 && encoded == 6);
}
END_TEST

START_TEST(halves_are_as_ieee_754_defines_them)
{
    bool sound = true;
    for (int half = 0; half < TK_HALF_INFINITY; half++) {
        int exponent = half >> 10, fraction = half & 1023;
        float value = exponent ? ldexpf((float)(1024 + fraction), exponent - 25)
                               : ldexpf((float)fraction, -24);
        float halfway = value + ldexpf(1, (exponent ? exponent : 1) - 26);
        sound &= tk_half_to_float(half) == value &&
                 tk_half_from_float(-value) == (half | TK_HALF_SIGN) &&
                 tk_half_from_float(nextafterf(halfway, 0)) == half &&
                 tk_half_from_float(halfway) == half + half % 2 &&
                 tk_half_from_float(nextafterf(halfway, INFINITY)) == half + 1;
    }
    ck_assert(sound);
}
END_TEST

static float *gaussian(size_t count)
{
    float *weights = allocate(count, sizeof *weights);
    for (size_t i = 0; i < count; i++)
        weights[i] = random_gaussian();
    return weights;
}

static double squared_error(tk_type type, tk_method method, const float *weights,
                            const float *importance, size_t count)
{
    uint8_t *blocks = allocate(tk_type_size(type, count), 1);
    float *again = allocate(count, sizeof *again);
    tk_encode(type, method, weights, importance, count, blocks);
    tk_decode(type, blocks, count, again);
    double error = 0;
    for (size_t i = 0; i < count; i++)
        error += (importance ? importance[i] : 1) * pow((double)again[i] - weights[i], 2);
    return error;
}

START_TEST(gaussian_weights_lose_what_they_should)
{
    enum { COUNT = 1 << 19 };
    const float *weights = gaussian(COUNT);
    double signal = 0;
    for (size_t i = 0; i < COUNT; i++)
        signal += weights[i] * weights[i];
    ck_assert_double_le(squared_error(TK_PQ2_0, TK_METHOD_BEST, weights, NULL, COUNT) / signal,
                        0.190);
    ck_assert_double_le(
        squared_error(TK_PQ2_0, TK_METHOD_FOUR_LEVEL, weights, NULL, COUNT) / signal, 0.135);
    ck_assert_double_eq_tol(
        squared_error(TK_PQ2_0, TK_METHOD_ABSMAX, weights, NULL, COUNT) / signal, 0.588, 0.01);
}
END_TEST

/* The least error over every fp16 scale from 1/8 to 8, of either sign. */
static double brute_force(const float *weights, const float *importance, size_t group, int top)
{
    double least = INFINITY;
    for (unsigned i = 2 * 0x3000; i < 2 * 0x4800; i++) {
        double scale = tk_half_to_float((uint16_t)(i / 2 | i % 2 << 15)), error = 0;
        for (size_t j = 0; j < group; j++) {
            double t = weights[j] / scale;
            double miss = weights[j] - scale * ((t >= 0.5) + (top == 2 && t >= 1.5) - (t <= -0.5));
            error += importance[j] * miss * miss;
        }
        least = error < least ? error : least;
    }
    return least;
}

START_TEST(no_scale_beats_the_fit)
{
    static const tk_type types[] = {TK_Q2_0, TK_PQ2_0, TK_TQ2_0};
    tk_type type = types[_i % 3];
    size_t group = tk_type_about(type)->group;
    for (int round = 0; round < 4; round++) {
        float *weights = gaussian(group), importance[TK_MAX_GROUP];
        weights[0] *= (float)(1 + round); /* an outlier makes for several local optima */
        for (size_t j = 0; j < group; j++)
            importance[j] = round % 2 ? expf(2 * random_gaussian()) : 1;
        double error = squared_error(type, _i < 3 ? TK_METHOD_BEST : TK_METHOD_FOUR_LEVEL, weights,
                                     importance, group);
        ck_assert_double_le(error,
                            brute_force(weights, importance, group, _i < 3 ? 1 : 2) * (1 + 1e-5));
    }
}
END_TEST

START_TEST(exact_groups_stay_exact_among_others)
{
    static const tk_type types[] = {TK_PQ2_0, TK_PTQ1_0, TK_Q8_0, TK_Q4_0};
    enum { COUNT = 128 * 40 };
    tk_type type = types[_i % 4];
    float *weights = gaussian(COUNT), again[COUNT];
    uint8_t blocks[2 * COUNT];
    for (size_t g = 1; g < COUNT / 128; g += 2) {
        float scale =
            g == 3 ? 0 : tk_half_to_float((uint16_t)(random_below(0x7000) | g / 2 % 2 << 15));
        for (size_t j = 0; j < 128; j++)
            weights[128 * g + j] =
                scale * (float)((int)random_below(g > 20 ? tk_top_level(type) + 2 : 3) - 1);
    }
    tk_encode(type, _i < 4 ? TK_METHOD_BEST : TK_METHOD_FOUR_LEVEL, weights, NULL, COUNT, blocks);
    tk_decode(type, blocks, COUNT, again);
    for (size_t i = 0; i < COUNT; i++)
        if (i / 128 % 2 == 1 && again[i] != weights[i])
            ck_abort_msg("weight %zu changed", i);
    ck_assert(again[0] != weights[0]);
}
END_TEST

START_TEST(q8_0_rounds_a_half_away_from_zero_and_nothing_less)
{
    const float weights[32] = {127, 0.5F, -0.5F, 2.5F, 0x1.fffffep-2F, -0x1.fffffep-2F};
    const int8_t levels[32] = {127, 1, -1, 3, 0, 0};
    uint8_t block[34];
    tk_codecs plain;
    tk_codecs_fill(&plain, 0);
    plain.encode[TK_Q8_0](weights, 1, block);
    ck_assert_mem_eq(block + 2, levels, sizeof levels);
}
END_TEST

START_TEST(levels_are_read_as_stored)
{
    const char *name = "blk.0.ffn_up.weight";
    const tk_tensor *base3 = tk_header_tensor(open_model("packs/qwen35-PTQ1_0.gguf")->header, name);
    const uint8_t *pairs =
        tensor_bytes(tk_header_tensor(open_model("packs/qwen35-PQ2_0.gguf")->header, name)) +
        34 * 3;
    int8_t levels[128] = {0};
    uint16_t scale = 0;
    tk_reader *reader = tk_reader_new(report);
    expect_ok(reader && tk_read_levels(reader, base3, 3 * 128, 128, levels, &scale, report));
    ck_assert_uint_eq(scale, tk_load16(pairs));
    for (size_t j = 0; j < 128; j++)
        ck_assert_int_eq(levels[j] + 1, pairs[2 + j / 4] >> 2 * (j & 3) & 3);
    ck_assert(!tk_read_levels(reader, base3, 64, 128, levels, &scale, report));
    ck_assert(!tk_read_levels(reader, base3, base3->count, 128, levels, &scale, report));
    ck_assert_uint_eq(tk_report_count(report, TK_ERROR), 2);
    tk_reader_free(reader);
}
END_TEST

/* tests/kernels/ holds the vector kernels to plain C, and this holds plain C to the definitions. */
START_TEST(plain_group_kernels_match_their_definitions)
{
    enum { GROUP = 64, COUNT = 2 * GROUP };
    static const uint16_t scales[] = {0x3800, 0xC200}; /* 0.5 and -3 */
    tk_codecs plain;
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

void add_tests(TCase *tests)
{
    tcase_add_test(tests, plain_group_kernels_match_their_definitions);
    tcase_add_loop_test(tests, the_worked_example_has_the_known_bytes, 0, 2);
    tcase_add_test(tests, blocks_decode_and_encode_as_in_ggml);
    tcase_add_test(tests, halves_are_as_ieee_754_defines_them);
    tcase_add_test(tests, gaussian_weights_lose_what_they_should);
    tcase_add_loop_test(tests, no_scale_beats_the_fit, 0, 6);
    tcase_add_loop_test(tests, exact_groups_stay_exact_among_others, 0, 8);
    tcase_add_test(tests, q8_0_rounds_a_half_away_from_zero_and_nothing_less);
    tcase_add_test(tests, levels_are_read_as_stored);
}
