/* gguf-quantize on float sources: what it packs as it is, what --lossy does with the rest, and
 * llama-quantize's options. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "model/names.h"
#include "quant/codec/codec.h"
#include "quant/codec/half.h"

#include <math.h>

#define UP "blk.0.ffn_up.weight"
#define DOWN "blk.0.ffn_down.weight"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"

enum { WIDTH = 512, ROWS = 8, COUNT = WIDTH * ROWS };

static float *gaussian(size_t count)
{
    float *weights = allocate(count, sizeof *weights);
    for (size_t i = 0; i < count; i++)
        weights[i] = 0.02F * random_gaussian();
    return weights;
}

/* With four levels, every other scale is negative. */
static float *on_levels(size_t count, int levels)
{
    float *weights = allocate(count, sizeof *weights), scale = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % 128 == 0)
            scale = tk_half_to_float(
                (uint16_t)(0x2400 + random_below(0x400) + (levels == 4 && i % 256 ? 0x8000 : 0)));
        weights[i] = scale * (float)((int)random_below(levels) - 1);
    }
    return weights;
}

static void save(const float *up, const float *down)
{
    draft *d = draft_new("test");
    draft_add(d, UP, TK_F32, WIDTH, ROWS, up);
    if (down)
        draft_add(d, DOWN, TK_F32, WIDTH, ROWS, down);
    draft_save(d, "in.gguf");
}

static outcome quantize(int status, const char *arguments)
{
    return run(status, "gguf-quantize in.gguf out.gguf %s --force --json", arguments);
}

static const tk_tensor *result(const char *name)
{
    return tk_header_tensor(open_model("out.gguf")->header, name);
}

static double error_of(const float *actual, const float *expected, size_t count)
{
    double error = 0, signal = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow((double)actual[i] - expected[i], 2);
        signal += pow(expected[i], 2);
    }
    return sqrt(error / signal);
}

START_TEST(exact_matrices_are_packed_and_the_others_named)
{
    const float *exact = on_levels(COUNT, 4), *other = gaussian(COUNT);
    save(exact, other);
    outcome done = quantize(0, "PQ2_0");
    ck_assert(json_is_true(json_object_get(done.json, "exact")));
    ck_assert_str_eq(text_of(expect_finding(done, "quantize.kept"), "tensor"), DOWN);
    ck_assert(result(UP)->type == TK_PQ2_0 && result(DOWN)->type == TK_F32);
    ck_assert(error_of(tensor_floats(result(UP)), exact, COUNT) == 0);
    ck_assert_mem_eq(tensor_bytes(result(DOWN)), other, 4 * COUNT);
    expect_text(run(0, "gguf-quantize in.gguf out.gguf PQ2_0 --force").out, DOWN);
    expect_finding(quantize(1, "PTQ1_0"), "quantize.not_ternary");
}
END_TEST

START_TEST(an_ordinary_model_is_refused)
{
    outcome refused = run(1, "gguf-quantize " PLAIN " out.gguf PQ2_0 --json");
    const json_t *finding = expect_finding(refused, "quantize.not_ternary");
    expect_text(text_of(finding, "message"), "ruin");
    ck_assert(!file_exists("out.gguf"));
    run(0, "%s", text_of(finding, "fix"));
    ck_assert(result(UP)->type == TK_Q8_0);
}
END_TEST

START_TEST(float_rounding_is_allowed_for)
{
    float *exact = on_levels(COUNT, 3 + _i), blurred[COUNT];
    memset(exact + 128, 0, 128 * sizeof *exact);
    for (size_t j = 256; j < 384; j++) /* tiny beside its row, but no noise */
        exact[j] = tk_half_to_float(0x0400) * (float)((int)(j % 3) - 1);
    for (size_t i = 0; i < COUNT; i++)
        blurred[i] = exact[i] + (i / 128 == 2 ? 0 : 1e-5F * random_gaussian());
    save(blurred, NULL);

    outcome done = quantize(0, "PQ2_0");
    const float *packed = tensor_floats(result(UP));
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_msg(fabsf(packed[i] - exact[i]) <= 0x1p-10F * fabsf(exact[i]), "weight %zu", i);
    ck_assert_double_eq_tol(number_of(done.json, "relative_error"),
                            error_of(packed, blurred, COUNT), 1e-9);
    expect_finding(done, "quantize.rounded");
}
END_TEST

START_TEST(the_tolerance_holds_for_each_row)
{
    float *weights = on_levels(COUNT, 3);
    for (size_t j = 0; j < WIDTH; j++)
        weights[3 * WIDTH + j] *= 1 + (_i ? 0.013F : 0.008F) * (j % 2 ? 1.0F : -1.0F);
    save(weights, on_levels(COUNT, 3));
    if (_i == 0) {
        expect_finding(quantize(1, "PQ2_0"), "quantize.snapped");
        return;
    }
    quantize(0, "PQ2_0");
    ck_assert(result(UP)->type == TK_F32);
}
END_TEST

/* The sample sees only exact rows, so the miss comes while writing, and moves what follows. */
START_TEST(a_late_miss_changes_the_plan)
{
    enum { MANY = 2000 };
    float *weights = on_levels((size_t)WIDTH * MANY, 3);
    const float *after = on_levels(COUNT, 3);
    memcpy(weights + (size_t)WIDTH * (MANY - 1), gaussian(WIDTH), WIDTH * sizeof *weights);
    draft *d = draft_new("test");
    draft_add(d, UP, TK_F32, WIDTH, MANY, weights);
    draft_save(d, "in.gguf");
    quantize(0, "PQ2_0 --dry-run");
    expect_finding(quantize(1, "PQ2_0"), "quantize.not_ternary");
    ck_assert(!file_exists("out.gguf"));

    draft_add(d, DOWN, TK_F32, WIDTH, ROWS, after);
    draft_save(d, "in.gguf");
    quantize(0, "PQ2_0");
    ck_assert_mem_eq(tensor_bytes(result(UP)), weights, (size_t)4 * WIDTH * MANY);
    ck_assert(result(DOWN)->type == TK_PQ2_0 &&
              error_of(tensor_floats(result(DOWN)), after, COUNT) == 0);
    run(0, "gguf-verify out.gguf");
}
END_TEST

START_TEST(delicate_tensors_are_packed_only_by_name)
{
    static const char *const names[] = {"blk.0.attn_norm.weight",  "blk.0.ffn_gate_inp.weight",
                                        "blk.0.ssm_conv1d.weight", "blk.0.ssm_beta.weight",
                                        "blk.0.ssm_alpha.weight",  "blk.0.ffn_gate.weight"};
    draft *d = draft_new("test");
    for (size_t i = 0; i < TK_COUNT(names); i++)
        draft_add(d, names[i], TK_F32, WIDTH, ROWS, on_levels(COUNT, 3));
    draft_save(d, "in.gguf");
    ck_assert(number_of(quantize(0, "PQ2_0 --lossy --pure").json, "converted") == 1);
    outcome done =
        quantize(0, "PQ2_0 --tensor-type ffn_gate=Q2_0 --tensor-type 'ssm_(alpha|beta)=Q8_0'");
    ck_assert(number_of(done.json, "converted") == 3);
    ck_assert(result(names[1])->type == TK_F32 && result(names[4])->type == TK_Q8_0);
}
END_TEST

START_TEST(bad_values_are_errors_with_a_place)
{
    static const char *const targets[] = {"PQ2_0", "PQ2_0 --lossy", "Q8_0", "F16"};
    float *weights = on_levels(COUNT, 3);
    weights[1234] = _i % 2 ? NAN : INFINITY;
    save(weights, NULL);
    ck_assert(number_of(expect_finding(quantize(1, targets[_i]), "weights.non_finite"), "weight") ==
              1234);
    weights[1234] = 1e9F;
    save(weights, NULL);
    expect_finding(quantize(1, targets[_i]), _i ? "quantize.overflow" : "quantize.not_ternary");
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(lossy_says_what_it_costs)
{
    outcome planned = run(0, "gguf-quantize " PLAIN " out.gguf PQ2_0 --lossy --dry-run --json");
    ck_assert(!file_exists("out.gguf"));
    outcome done = run(0, "gguf-quantize " PLAIN " out.gguf PQ2_0 --lossy --json");
    expect_text(text_of(expect_finding(done, "quantize.lossy"), "message"), "much worse");
    ck_assert(result(TK_EMBEDDING)->type == TK_Q8_0 && result(TK_OUTPUT_HEAD)->type == TK_Q8_0);
    ck_assert_double_eq_tol(number_of(planned.json, "relative_error"),
                            number_of(done.json, "relative_error"), 0.01);
    ck_assert(number_of(planned.json, "output_bytes") ==
              (double)tk_model_size(open_model("out.gguf")));

    const tk_header *source = open_model(PLAIN)->header;
    for (size_t i = 0; i < source->tensor_count; i++) {
        const tk_tensor *t = &source->tensors[i];
        const json_t *entry = json_array_get(json_object_get(done.json, "tensors"), i);
        ck_assert_double_eq_tol(
            number_of(entry, "relative_error"),
            error_of(tensor_floats(result(t->name)), tensor_floats(t), t->count), 1e-6);
    }
    expect_finding(
        run(0, "gguf-quantize " PLAIN " four.gguf PQ2_0 --lossy --method four-level --json"),
        "quantize.four_levels");
}
END_TEST

START_TEST(lossy_bytes_do_not_depend_on_the_machine)
{
    static const char *const jobs[] = {
        "PQ2_0 --fold", "Q2_0 --method four-level", "TQ1_0 --method absmax", "Q1_0", "Q4_0",
        "BF16"};
    run(0, "gguf-quantize " PLAIN " a.gguf %s --lossy -t 3", jobs[_i]);
    run(0, "TERNKIT_CPU=scalar gguf-quantize " PLAIN " b.gguf %s --lossy -t 1", jobs[_i]);
    expect_same_file("a.gguf", "b.gguf");
}
END_TEST

static void save_imatrix(const float *importance, size_t count, bool as_gguf)
{
    if (as_gguf) {
        draft *d = draft_new("");
        draft_add(d, UP ".in_sum2", TK_F32, count, 1, importance);
        draft_add(d, UP ".counts", TK_F32, 1, 1, &(float){10});
        draft_save(d, "imatrix");
        return;
    }
    FILE *file = fopen("imatrix", "wb");
    ck_assert_ptr_nonnull(file);
    fwrite((int32_t[]){1, sizeof UP - 1}, 4, 2, file);
    fputs(UP, file);
    fwrite((int32_t[]){10, (int32_t)count}, 4, 2, file);
    fwrite(importance, 4, count, file);
    fclose(file);
}

static double weighted_error(const float *weights, const float *importance)
{
    const float *packed = tensor_floats(result(UP));
    double error = 0;
    for (size_t i = 0; i < COUNT; i++)
        error += importance[i % WIDTH] * pow(packed[i] - weights[i], 2);
    return error;
}

START_TEST(an_imatrix_weights_the_fit)
{
    float *weights = gaussian(COUNT), importance[WIDTH];
    for (size_t j = 0; j < WIDTH; j++)
        importance[j] = j % 64 ? 1 : 1000;
    save(weights, gaussian(COUNT));
    save_imatrix(importance, WIDTH, _i);
    quantize(0, "PQ2_0 --lossy");
    double unweighted = weighted_error(weights, importance);
    outcome done = quantize(0, "PQ2_0 --lossy --imatrix imatrix");
    ck_assert_double_lt(weighted_error(weights, importance), 0.7 * unweighted);
    ck_assert_str_eq(text_of(expect_finding(done, "imatrix.lacks_tensor"), "tensor"), DOWN);
    expect_finding(
        run(0, "gguf-quantize " PLAIN " f.gguf PQ2_0 --lossy --fold --imatrix imatrix --json"),
        "imatrix.moot");
    expect_finding(
        run(2, "gguf-quantize in.gguf imatrix PQ2_0 --lossy --imatrix imatrix --force --json"),
        "usage.output_is_input");

    save_imatrix(importance, WIDTH / 2, _i);
    expect_finding(quantize(1, "PQ2_0 --lossy --imatrix imatrix"), "imatrix.mismatch");
    importance[7] = NAN;
    save_imatrix(importance, WIDTH, _i);
    expect_finding(quantize(1, "PQ2_0 --lossy --imatrix imatrix"), "imatrix.malformed");
    expect_finding(quantize(1, "PQ2_0 --lossy --imatrix in.gguf"), "imatrix.malformed");
}
END_TEST

START_TEST(options_choose_types_as_in_llama_quantize)
{
    static const struct {
        const char *options;
        tk_type embedding, head, up, down;
    } cases[] = {
        {"--pure --allow-requantize", TK_PQ2_0, TK_PQ2_0, TK_PQ2_0, TK_PQ2_0},
        {"--leave-output-tensor", TK_Q8_0, TK_F32, TK_PQ2_0, TK_PQ2_0},
        {"--output-tensor-type f16 --token-embedding-type q4_0", TK_Q4_0, TK_F16, TK_PQ2_0,
         TK_PQ2_0},
        {"--tensor-type 'blk\\.\\d+\\.ffn_up=q2_0' --tensor-type ffn=BF16", TK_Q8_0, TK_Q8_0,
         TK_Q2_0, TK_BF16},
        {"--tensor-type-file rules.txt", TK_Q8_0, TK_Q8_0, TK_PTQ1_0, TK_Q8_0},
    };
    static const char rules[] =
        "\xEF\xBB\xBF# from Notepad\r\n\r\n ffn_up=ptq1_0  ffn_down=Q8_0\r\n";
    write_file("rules.txt", rules, sizeof rules - 1);
    run(0, "gguf-quantize %s --lossy " PLAIN " out.gguf PQ2_0 2", cases[_i].options);
    ck_assert(result(TK_EMBEDDING)->type == cases[_i].embedding);
    ck_assert(result(TK_OUTPUT_HEAD)->type == cases[_i].head);
    ck_assert(result(UP)->type == cases[_i].up && result(DOWN)->type == cases[_i].down);
}
END_TEST

START_TEST(operands_may_be_as_in_llama_quantize)
{
    run(0, "mkdir m && cp packs/qwen3-PQ2_0.gguf m/in.gguf && gguf-quantize m/in.gguf 143 2");
    ck_assert(open_model("m/ggml-model-PTQ1_0.gguf")->header->tensors[0].type == TK_PTQ1_0);
    run(0, "gguf-quantize m/in.gguf copy");
    expect_same_file("m/in.gguf", "m/ggml-model-COPY.gguf");
    expect_text(run(2, "gguf-quantize m/in.gguf out.gguf IQ2_M").err, "llama-quantize");
    expect_text(run(2, "gguf-quantize m/in.gguf out.gguf 29").err, "llama-quantize");
    expect_text(run(2, "gguf-quantize m/in.gguf out.gguf").err, "type is missing");
}
END_TEST

START_TEST(keys_can_be_overridden)
{
    const char *start =
        "gguf-quantize packs/qwen35-PQ2_0.gguf out.gguf PTQ1_0 --json --override-kv";
    expect_finding(run(1, "%s prism.hadamard.block_size=int:100", start), "hadamard.block_size");
    outcome done = run(0,
                       "%s qwen35.context_length=int:128 --override-kv general.name=str:mine "
                       "--override-kv a.b=bool:true --override-kv a.c=float:0.5",
                       start);
    ck_assert_str_eq(fault_codes(done), "");
    ck_assert_str_eq(
        run(0, "for key in qwen35.context_length general.name a.b a.c general.file_type; do "
               "gguf-inspect out.gguf --key $key; done")
            .out,
        "128\nminetrue\n0.5\n143\n");
    run(0, "%s general.file_type=int:36 --force", start);
    ck_assert_str_eq(run(0, "gguf-inspect out.gguf --key general.file_type").out, "36\n");
    ck_assert_str_eq(fault_codes(run(0, "gguf-quantize packs/qwen35-PQ2_0.gguf b.gguf F16 --unfold "
                                        "--json --override-kv a=int:1")),
                     "");
}
END_TEST

START_TEST(undecodable_tensors_are_only_copied_on_request)
{
    draft *d = draft_new("test");
    draft_add(d, UP, TK_F32, WIDTH, ROWS, gaussian(COUNT));
    draft_tensor *opaque = draft_add(d, DOWN, TK_Q8_K, WIDTH, ROWS, NULL);
    random_bytes(opaque->bytes, opaque->size);
    draft_save(d, "in.gguf");
    expect_finding(quantize(1, "F16"), "type.undecodable");
    quantize(0, "COPY --tensor-type ffn_up=F16");
    ck_assert_mem_eq(tensor_bytes(result(DOWN)), opaque->bytes, opaque->size);
    expect_finding(quantize(1, "F16 --tensor-type ffn_down=F16"), "type.undecodable");
}
END_TEST

START_TEST(options_that_cannot_work_say_so)
{
    save(gaussian(COUNT), NULL);
    outcome done = quantize(
        0, "PTQ1_0 --lossy --method four-level --output-tensor-type F16 --tensor-type attn=F16");
    ck_assert_str_eq(fault_codes(done), "quantize.rule_unused quantize.type_unused quantize.lossy");
    expect_finding(done, "quantize.no_level_two");
    expect_finding(quantize(1, "Q8_0 --tensor-type '(*LIMIT_MATCH=3)(.+)+[0-9]$=F16'"),
                   "limit.pattern");
    save_imatrix(gaussian(WIDTH), WIDTH, true);
    expect_finding(quantize(1, "PQ2_0 --lossy --imatrix <(cat imatrix)"), "imatrix.pipe");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, exact_matrices_are_packed_and_the_others_named);
    tcase_add_test(tests, an_ordinary_model_is_refused);
    tcase_add_loop_test(tests, float_rounding_is_allowed_for, 0, 2);
    tcase_add_loop_test(tests, the_tolerance_holds_for_each_row, 0, 2);
    tcase_add_test(tests, a_late_miss_changes_the_plan);
    tcase_add_test(tests, delicate_tensors_are_packed_only_by_name);
    tcase_add_loop_test(tests, bad_values_are_errors_with_a_place, 0, 4);
    tcase_add_test(tests, lossy_says_what_it_costs);
    tcase_add_loop_test(tests, lossy_bytes_do_not_depend_on_the_machine, 0, 6);
    tcase_add_loop_test(tests, an_imatrix_weights_the_fit, 0, 2);
    tcase_add_loop_test(tests, options_choose_types_as_in_llama_quantize, 0, 5);
    tcase_add_test(tests, operands_may_be_as_in_llama_quantize);
    tcase_add_test(tests, keys_can_be_overridden);
    tcase_add_test(tests, undecodable_tensors_are_only_copied_on_request);
    tcase_add_test(tests, options_that_cannot_work_say_so);
}
