/* The K-quants and their relatives. tests/peers/test_k_quants.py puts them beside ggml's. */
#include "tests/support/advice.h"

#include "quant/codec/codec.h"
#include "quant/codec/half.h"
#include "quant/search/grids.h"

#include <math.h>

#define PLAIN "packs/qwen35-unfolded-F32.gguf"

enum { COUNT = 1 << 17, FIRST_CODEBOOK = 9 };

/* `theirs` is llama-quantize's relative error on unfolded weights. */
static const struct {
    tk_type type;
    double theirs;
} types[] = {
    {TK_Q2_K, 0.2966},   {TK_Q3_K, 0.1509},   {TK_Q4_K, 0.0714},   {TK_Q5_K, 0.0361},
    {TK_Q6_K, 0.0178},   {TK_IQ4_NL, 0.0762}, {TK_IQ4_XS, 0.0768}, {TK_Q5_0, 0.0426},
    {TK_Q5_1, 0.0378},   {TK_IQ2_XXS, 0.345}, {TK_IQ2_XS, 0.3},    {TK_IQ2_S, 0.25},
    {TK_IQ3_XXS, 0.182}, {TK_IQ3_S, 0.137},
};

static float *gaussian(void)
{
    float *weights = allocate(COUNT, sizeof *weights);
    for (size_t i = 0; i < COUNT; i++)
        weights[i] = 0.02F * random_gaussian();
    return weights;
}

/* The scales are spread from 0.6 to 1.4. */
static float *ternary(size_t group, bool has_half_scales)
{
    float *weights = allocate(COUNT, sizeof *weights), scale = 0;
    for (size_t i = 0; i < COUNT; i++) {
        if (i % group == 0)
            scale = 0.02F * (0.6F + 0.8e-6F * (float)random_below(1000000));
        scale = has_half_scales ? tk_half_to_float(tk_half_from_float(scale)) : scale;
        weights[i] = scale * (float)((int)random_below(3) - 1);
    }
    return weights;
}

/* Encodes with the importance `fitted_by`, and returns the relative error of the decoded blocks,
 * weighted by `importance` if that is not NULL. The encoder's own measure must agree. */
static double error_of(tk_type type, const float *weights, const float *fitted_by,
                       const float *importance)
{
    void *blocks = guarded(tk_type_size(type, COUNT));
    float *decoded = allocate(COUNT, sizeof *decoded);
    tk_loss told = tk_encode(type, TK_METHOD_EXACT, weights, fitted_by, COUNT, blocks), loss = {0};
    tk_decode(type, blocks, COUNT, decoded);
    for (size_t i = 0; i < COUNT; i++) {
        double factor = importance ? importance[i] : 1, change = (double)decoded[i] - weights[i];
        loss.error += factor * change * change;
        loss.signal += factor * weights[i] * weights[i];
    }
    double error = tk_relative_error(loss);
    ck_assert(importance || fabs(tk_relative_error(told) - error) <= 1e-4 * error);
    return error;
}

START_TEST(gaussian_weights_lose_what_the_table_says)
{
    double error = error_of(types[_i].type, gaussian(), NULL, NULL);
    ck_assert_double_lt(error, types[_i].theirs);
    ck_assert_double_eq_tol(error / tk_usual_error(types[_i].type), 1, 0.03);
}
END_TEST

START_TEST(ternary_weights_lose_what_the_table_says)
{
    tk_type type = types[_i].type;
    double error = error_of(type, ternary(128, true), NULL, NULL),
           usual = tk_usual_ternary_error(type);
    ck_assert_msg(error <= 1.25 * usual && error >= 0.5 * usual, "%s: %g", tk_type_name(type),
                  error);
    ck_assert(type != TK_Q2_K || error <= 0.01);
    ck_assert(type != TK_Q3_K || error <= 0.002);
}
END_TEST

START_TEST(importance_lowers_the_weighted_error)
{
    float *weights = gaussian(), *importance = allocate(COUNT, sizeof *importance);
    for (size_t i = 0; i < COUNT; i++)
        importance[i] = expf(1.5F * random_gaussian());
    ck_assert_double_lt(error_of(types[_i].type, weights, importance, importance),
                        0.95 * error_of(types[_i].type, weights, NULL, importance));
}
END_TEST

START_TEST(some_ternary_weights_are_exact)
{
    ck_assert_double_eq(error_of(TK_Q2_K, ternary(256, true), NULL, NULL), 0);
    ck_assert_double_eq(error_of(TK_Q4_0, ternary(32, true), NULL, NULL), 0);
    ck_assert_double_lt(error_of(TK_Q4_0, ternary(32, false), NULL, NULL), 0x1p-11);
    ck_assert_double_lt(error_of(TK_Q2_K, ternary(128, false), NULL, NULL), 0.01);
}
END_TEST

START_TEST(tiny_weights_get_the_least_factor_there_is)
{
    float *weights = gaussian();
    for (size_t i = 0; i < COUNT; i++)
        weights[i] *= 1e-4F;
    ck_assert_double_lt(error_of(types[_i].type, weights, NULL, NULL),
                        1.25 * tk_usual_error(types[_i].type));
}
END_TEST

START_TEST(what_a_type_cannot_hold_is_not_finite)
{
    float *weights = gaussian();
    void *blocks = allocate(COUNT, 1);
    for (size_t i = 0; i < 2; i++) {
        weights[777] = i ? 1e30F : NAN;
        ck_assert(!isfinite(
            tk_encode(types[_i].type, TK_METHOD_EXACT, weights, NULL, COUNT, blocks).error));
    }
}
END_TEST

START_TEST(levels_and_threads_change_no_byte)
{
    const char *name = tk_type_name(types[_i].type);
    run(0, "TERNKIT_CPU=scalar gguf-quantize " PLAIN " a %s --pure -t 1 --no-sync", name);
    run(0, "gguf-quantize " PLAIN " b %s --pure -t 3 --no-sync", name);
    expect_same_file("a", "b");
    run(0, "gguf-verify b --strict --for llama.cpp");
}
END_TEST

/* The least weighted error of some magnitudes, over all points of the codebook. */
static double least_error(const tk_grid *g, const float *x, const float *importance)
{
    const tk_codebook *book = g->codebook;
    unsigned bits = 16 / book->length;
    double least = INFINITY;
    for (size_t i = 0; i < book->count; i++) {
        double error = 0;
        for (unsigned j = 0; j < book->length; j++) {
            float value = book->levels[book->points[i] >> bits * j & ((1U << bits) - 1)];
            error += importance[j] * pow(x[j] - g->unit * value, 2);
        }
        least = fmin(least, error);
    }
    return least;
}

/* Costs are compared to eight bits. Where a sign had to change, the weight counts as negative. */
START_TEST(a_run_gets_the_nearest_points)
{
    enum { RUNS = 256 };
    const tk_grid *g = tk_grid_of(types[_i].type);
    float x[TK_RUN][RUNS], levels[TK_RUN][RUNS], importance[TK_RUN];
    for (size_t j = 0; j < TK_RUN; j++) {
        importance[j] = expf(random_gaussian());
        for (size_t i = 0; i < RUNS; i++)
            x[j][i] = 0.5F * g->high * random_gaussian();
    }
    tk_codecs_get()->round_runs(types[_i].type, *x, importance, RUNS, *levels);
    for (size_t i = 0; i < RUNS; i++) {
        double error = 0, least = 0;
        int negative = 0, changed = 0;
        float positive[TK_RUN];
        for (size_t j = 0; j < TK_RUN; j++) {
            error += importance[j] * pow(x[j][i] - levels[j][i], 2);
            negative += levels[j][i] < 0;
            changed += (positive[j] = levels[j][i] < 0 ? -x[j][i] : x[j][i]) < 0;
        }
        for (size_t j = 0; j < TK_RUN; j += g->codebook->length)
            least += least_error(g, positive + j, importance + j);
        ck_assert_double_eq_tol(error / least, 1, 0x1p-7);
        ck_assert(g->has_even_signs ? negative % 2 == 0 && changed <= 1 : changed == 0);
    }
}
END_TEST

static void expect_type(const char *tensor, tk_type type)
{
    ck_assert_str_eq(tk_type_name(tk_header_tensor(open_model("o")->header, tensor)->type),
                     tk_type_name(type));
}

START_TEST(a_mix_yields_to_the_options)
{
    run(0, "gguf-quantize " PLAIN " o q4_k_m --no-sync");
    expect_type("blk.0.ffn_up.weight", TK_Q4_K);
    expect_type("blk.0.ssm_out.weight", TK_Q5_0); /* its rows are 384 long */
    expect_type("blk.1.ffn_down.weight", TK_Q6_K);
    expect_type("output.weight", TK_Q6_K);
    expect_type("output_norm.weight", TK_F32);
    expect_text(run(0, "gguf-inspect o --key general.file_type").out, "15");

    run(0, "gguf-quantize " PLAIN " o 15 -f --no-sync --pure --tensor-type ffn_up=iq4_xs");
    expect_type("blk.0.ffn_up.weight", TK_IQ4_XS);
    expect_type("blk.1.ffn_down.weight", TK_Q4_K);
    expect_type("output.weight", TK_Q4_K);
    expect_diagnosis(run(2, "gguf-quantize " PLAIN " p Q8_0 --output-tensor-type Q4_K_M --json"),
                     "usage.type", "such as Q4_K");
}
END_TEST

START_TEST(a_codebook_is_no_mix)
{
    expect_diagnosis(run(2, "gguf-quantize " PLAIN " o IQ3_XXS --json"), "usage.type", "--bits");
    run(0, "gguf-quantize " PLAIN " o Q2_K --tensor-type ffn_up=iq2_s --no-sync");
    expect_type("blk.0.ffn_up.weight", TK_IQ2_S);
    expect_finding(run(0, "gguf-quantize " PLAIN " o IQ3_XXS --pure -f --no-sync --json"),
                   "quantize.unweighted");
    expect_type("blk.0.ffn_up.weight", TK_IQ3_XXS);
    expect_type("blk.0.ssm_out.weight", TK_IQ4_NL);
    expect_text(run(0, "gguf-inspect o --key general.file_type").out, "23");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, gaussian_weights_lose_what_the_table_says, 0, TK_COUNT(types));
    tcase_add_loop_test(tests, ternary_weights_lose_what_the_table_says, 0, TK_COUNT(types));
    tcase_add_loop_test(tests, importance_lowers_the_weighted_error, 0, TK_COUNT(types));
    tcase_add_test(tests, some_ternary_weights_are_exact);
    tcase_add_loop_test(tests, what_a_type_cannot_hold_is_not_finite, 0, TK_COUNT(types));
    tcase_add_loop_test(tests, levels_and_threads_change_no_byte, 0, TK_COUNT(types));
    tcase_add_loop_test(tests, tiny_weights_get_the_least_factor_there_is, FIRST_CODEBOOK,
                        TK_COUNT(types));
    tcase_add_loop_test(tests, a_run_gets_the_nearest_points, FIRST_CODEBOOK, TK_COUNT(types));
    tcase_add_test(tests, a_mix_yields_to_the_options);
    tcase_add_test(tests, a_codebook_is_no_mix);
}
