/* A writer says when it has changed more than rounding explains, and when it has changed nothing.
 */
#include "tests/support/draft.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define TUNED "blk.1.ffn_up.weight"

static void scale_weights(const char *path, float factor, float spread)
{
    draft *d = draft_from(PLAIN);
    const draft_tensor *t = draft_find(d, TUNED);
    for (float *w = (float *)t->bytes; w < (float *)(t->bytes + t->size); w++)
        *w *= factor * (1 + spread * random_gaussian());
    draft_save(d, path);
}

START_TEST(an_erased_fine_tune_is_named)
{
    scale_weights("tuned.gguf", 1, 0.004F);
    outcome result = run(1, "gguf-quantize tuned.gguf o.gguf PQ2_0 --fold --like " PACK " --json");
    ck_assert_str_eq(fault_codes(result), "quantize.snapped");
    const char *message = text_of(expect_finding(result, "quantize.snapped"), "message");
    expect_text(message, "1 tensor is");
    expect_text(message, TUNED);
    ck_assert(!file_exists("o.gguf"));
}
END_TEST

static const char *const float_types[] = {"F32", "F16", "BF16"};

START_TEST(what_a_float_type_rounded_is_no_fine_tune)
{
    run(0,
        "gguf-hadamard unfold " PACK " plain.gguf --type %s && "
        "gguf-quantize plain.gguf o.gguf PQ2_0 --fold --like " PACK " --strict",
        float_types[_i]);
}
END_TEST

static const char *const narrowings[] = {
    "gguf-export tiny.gguf o.safetensors --type F16",
    "gguf-export tiny.gguf o.npz --type F16",
    "gguf-quantize tiny.gguf o.gguf F16",
    "gguf-quantize tiny.gguf o.gguf Q8_0",
    "gguf-quantize tiny.gguf o.gguf Q4_0",
    "gguf-hadamard fold tiny.gguf o.gguf --type F16",
};

START_TEST(a_tensor_that_is_flushed_to_zero_is_named)
{
    static const float factors[] = {1e-8F, 1e-28F};
    for (size_t i = 0; i < TK_COUNT(factors); i++) {
        scale_weights("tiny.gguf", factors[i], 0);
        outcome result = run(1, "%s --strict --json", narrowings[_i]);
        ck_assert_str_eq(text_of(expect_finding(result, "convert.ruined"), "tensor"), TUNED);
    }
    run(0, "gguf-quantize tiny.gguf wide.gguf BF16 --strict");
    ck_assert(
        !strstr(run(0, "cp -f " PLAIN " tiny.gguf; %s", narrowings[_i]).err, "convert.ruined"));
}
END_TEST

START_TEST(a_rounded_number_is_named)
{
    run(0, "gguf-edit " PACK " in.gguf --set odd=u32:16777217 --set even=u32:16777216 --set "
           "'list=i64[]:[1,9007199254740993]'");
    static const char *const roundings[] = {"--retype odd=f32", "--set new=f32:16777217",
                                            "--retype list=f64"};
    for (size_t i = 0; i < TK_COUNT(roundings); i++)
        ck_assert_str_eq(
            fault_codes(run(1, "gguf-edit in.gguf o.gguf %s --strict --json", roundings[i])),
            "edit.rounded convert.strict");
    run(0,
        "gguf-edit in.gguf o.gguf --retype even=f32 --retype odd=f64 --set new=f32:0.1 --strict");
}
END_TEST

START_TEST(a_job_that_changes_nothing_says_so)
{
    draft *d = draft_new("llama");
    draft_add(d, "blk.0.ffn_up.weight", TK_F32, 256, 4, NULL)->id = tk_type_about(TK_Q8_K)->id;
    d->tensors[0].size = tk_type_size(TK_Q8_K, 1024);
    draft_save(d, "opaque.gguf");
    d = draft_new("llama");
    draft_set(d, "general.type", string_value("adapter"));
    draft_set(d, "adapter.type", string_value("lora"));
    draft_add_gaussian(d, "blk.0.ffn_up.weight.lora_a", 256, 8);
    draft_add_gaussian(d, "blk.0.ffn_up.weight.lora_b", 8, 256);
    draft_save(d, "adapter.gguf");

    expect_finding(run(1, "gguf-quantize opaque.gguf o.gguf Q8_0 --json"), "type.undecodable");
    expect_finding(run(1, "gguf-quantize adapter.gguf o.gguf Q4_0 --strict --json"),
                   "quantize.unchanged");
    /* To ask for what is there already is no fault. */
    expect_finding(run(0, "gguf-quantize " PACK " o.gguf PQ2_0 --strict --json"),
                   "quantize.unchanged");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_erased_fine_tune_is_named);
    tcase_add_loop_test(tests, what_a_float_type_rounded_is_no_fine_tune, 0, TK_COUNT(float_types));
    tcase_add_loop_test(tests, a_tensor_that_is_flushed_to_zero_is_named, 0, TK_COUNT(narrowings));
    tcase_add_test(tests, a_rounded_number_is_named);
    tcase_add_test(tests, a_job_that_changes_nothing_says_so);
}
