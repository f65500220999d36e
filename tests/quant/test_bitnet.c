/* I2_S and absmean, against their definitions. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#include "quant/codec/codec.h"
#include "quant/codec/half.h"

#include <math.h>

#define UP "blk.0.ffn_up.weight"
#define SCALE 0.0123456F

/* More than one chunk, in rows that end in the middle of a block of I2_S. */
enum { WIDTH = 192, ROWS = 1002, COUNT = WIDTH * ROWS };

static int8_t levels[COUNT];

/* With `run` bytes in a block, weight 4·run·b + run·g + m is in byte run·b + m, at shift 6 - 2g. */
static void save_i2_s(size_t run_length, float scale, const char *architecture)
{
    draft *d = draft_new(architecture);
    draft_set(d, "general.file_type", number_value(TK_VALUE_U32, 40));
    uint8_t *bytes = draft_add(d, UP, TK_I2_S, WIDTH, ROWS, NULL)->bytes;
    for (size_t i = 0; i < COUNT; i++) {
        size_t b = i / (4 * run_length), g = i / run_length % 4, m = i % run_length;
        levels[i] = (int8_t)((int)random_below(3) - 1);
        bytes[run_length * b + m] |= (uint8_t)((levels[i] + 1) << (6 - 2 * g));
    }
    memcpy(bytes + COUNT / 4, &scale, sizeof scale);
    draft_save(d, "in.gguf");
}

static void expect_weights(const char *path, float scale)
{
    const float *weights = tensor_floats(tk_header_tensor(open_model(path)->header, UP));
    size_t wrong = 0;
    for (size_t i = 0; i < COUNT; i++)
        wrong += weights[i] != scale * (float)levels[i];
    ck_assert_uint_eq(wrong, 0);
}

static float as_half(float x)
{
    return tk_half_to_float(tk_half_from_float(x));
}

START_TEST(both_orders_decode)
{
    const char *option = _i ? "--i2s-order arm" : "";
    save_i2_s(_i ? 16 : 32, SCALE, "bitnet");
    outcome result = run(0, "gguf-quantize in.gguf f32 F32 %s --strict --json", option);
    ck_assert(json_is_true(json_object_get(result.json, "exact")));
    expect_weights("f32", SCALE);
    expect_text(run(ANY_STATUS, "gguf-diff in.gguf f32 %s --json | jq .same_weights", option).out,
                "true");
    run(0, "gguf-verify f32 --against in.gguf --tolerance 0 %s", option);
    run(0, "gguf-export in.gguf a.safetensors %s", option);
    run(0, "cmp <(tail -c %d a.safetensors) <(tail -c %d f32)", 4 * COUNT, 4 * COUNT);
    run(0, "gguf-quantize in.gguf copy COPY %s", option);
    expect_same_file("in.gguf", "copy");
}
END_TEST

START_TEST(the_scale_rounds_and_that_is_told)
{
    static const char *const types[] = {"Q2_0", "Q4_0", "F16"};
    save_i2_s(32, SCALE, "bitnet-b1.58");
    outcome result = run(0, "gguf-quantize in.gguf o %s --strict --json", types[_i]);
    expect_weights("o", as_half(SCALE));
    expect_diagnosis(result, "quantize.scale_rounded", "Every level is kept");
    ck_assert(json_is_false(json_object_get(result.json, "exact")));
    ck_assert_double_eq_tol(number_of(result.json, "relative_error"),
                            fabs(as_half(SCALE) / (double)SCALE - 1), 1e-7);
    expect_text(run(0, "gguf-inspect o --key general.architecture").out, "bitnet-b1.58");

    save_i2_s(32, 0.5F, "bitnet");
    result = run(0, "gguf-quantize in.gguf o %s -f --json", types[_i]);
    ck_assert(json_is_true(json_object_get(result.json, "exact")));
}
END_TEST

START_TEST(what_does_not_fit_is_refused)
{
    save_i2_s(32, SCALE, "bitnet-b1.58");
    expect_finding(run(1, "gguf-quantize in.gguf o PQ2_0 --json"), "quantize.row_length");
    run(1, "gguf-quantize in.gguf o --for llama.cpp");
    ck_assert_str_eq(fault_codes(run(0, "gguf-verify in.gguf --json")),
                     "type.i2_s model.unchecked");
    save_i2_s(32, NAN, "bitnet");
    expect_finding(run(1, "gguf-quantize in.gguf o Q2_0 --json"), "weights.non_finite");
    expect_finding(run(1, "gguf-verify in.gguf --json"), "weights.non_finite");
    ck_assert(!file_exists("o"));
}
END_TEST

START_TEST(absmean_is_applied_once_with_the_mean_of_the_tensor)
{
    float *weights = allocate(COUNT, sizeof *weights);
    double sum = 0;
    for (size_t i = 0; i < COUNT; i++)
        sum += fabsf(weights[i] = random_gaussian() * (i < COUNT / 2 ? 0.01F : 0.03F));
    float mean = (float)(sum / COUNT);
    for (size_t i = 0; i < COUNT; i++)
        levels[i] = (int8_t)fminf(fmaxf(rintf(weights[i] * (1 / mean)), -1), 1);
    draft *d = draft_new("bitnet");
    draft_add(d, UP, TK_F32, WIDTH, ROWS, weights);
    draft_save(d, "in.gguf");

    expect_text(run(2, "gguf-quantize in.gguf once Q2_0 --method absmean").err, "--lossy");
    run(0, "gguf-quantize in.gguf once Q2_0 --lossy --method absmean -t 3 && gguf-quantize once "
           "f32 F32");
    expect_weights("once", as_half(mean));
    run(0, "gguf-quantize f32 twice Q2_0 --lossy --method absmean --strict");
    expect_same_tensors("once", "twice");
    expect_diagnosis(run(1, "gguf-quantize in.gguf o PQ2_0 --lossy --method absmean --json"),
                     "quantize.row_length", "smaller group");
    expect_text(run(2, "gguf-quantize in.gguf o Q4_0 --lossy --method absmean").err, "ternary");
}
END_TEST

START_TEST(absmean_rounds_halves_to_zero_and_has_a_least_scale)
{
    float weights[64], decoded[64];
    uint8_t block[18];
    for (size_t i = 0; i < 64; i++)
        weights[i] = (i % 2 ? 0.5F : 1.5F) * (i % 4 < 2 ? 1.0F : -1.0F);
    tk_encode(TK_Q2_0, TK_METHOD_ABSMEAN, weights, NULL, 64, block);
    tk_decode(TK_Q2_0, block, 64, decoded);
    ck_assert(decoded[0] == 1 && decoded[1] == 0 && decoded[2] == -1 && decoded[3] == 0);
    memset(weights, 0, sizeof weights);
    tk_encode(TK_Q2_0, TK_METHOD_ABSMEAN, weights, NULL, 64, block);
    ck_assert_uint_eq(tk_load16(block), tk_half_from_float(1e-5F));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, both_orders_decode, 0, 2);
    tcase_add_loop_test(tests, the_scale_rounds_and_that_is_told, 0, 3);
    tcase_add_test(tests, what_does_not_fit_is_refused);
    tcase_add_test(tests, absmean_is_applied_once_with_the_mean_of_the_tensor);
    tcase_add_test(tests, absmean_rounds_halves_to_zero_and_has_a_least_scale);
}
