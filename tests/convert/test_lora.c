/* Merging adapters, against the definition. The peer tests have PEFT and llama.cpp's loader. */
#include "tests/support/advice.h"
#include "tests/support/arrays.h"
#include "tests/support/draft.h"

#include <math.h>

#define PACK "packs/qwen3moe-PQ2_0.gguf"
#define PLAIN "packs/qwen3-PQ2_0.gguf"
#define QUERY "blk.0.attn_q.weight"

enum { RANK = 5, ALPHA = 10 };

static const tk_tensor *find(const char *path, const char *name)
{
    return tk_header_tensor(open_model(path)->header, name);
}

static void add_half(draft *d, const char *name, uint64_t width, uint64_t rows, uint64_t planes)
{
    draft_add_gaussian(d, name, width, rows * planes);
    draft_tensor *t = draft_find(d, name);
    *t = (draft_tensor){t->name, planes > 1 ? 3 : 2, {width, rows, planes},
                        t->id,   t->bytes,           t->size};
}

static draft *adapter_for(const char *base, const char *name)
{
    const tk_tensor *w = find(base, name);
    draft *d = draft_new("");
    draft_set(d, "general.architecture",
              *tk_header_get(open_model(base)->header, "general.architecture"));
    draft_set(d, "general.type", string_value("adapter"));
    draft_set(d, "adapter.type", string_value("lora"));
    draft_set(d, "adapter.lora.alpha", number_value(TK_VALUE_F32, ALPHA));
    add_half(d, text("%s.lora_a", name), w->dims[0], RANK, w->dims[2]);
    add_half(d, text("%s.lora_b", name), RANK, w->dims[1], w->dims[2]);
    draft_save(d, "a.gguf");
    return d;
}

START_TEST(a_folded_base_gains_the_plain_update)
{
    const char *name = _i ? "blk.1.ffn_down_exps.weight" : QUERY;
    draft *d = adapter_for(PACK, name);
    run(0, "set -e; gguf-hadamard unfold " PACK " before.gguf --type F32\n"
           "gguf-quantize " PACK " merged.gguf F32 --lora a.gguf:0.02 --lora a.gguf:-0.01\n"
           "gguf-hadamard unfold merged.gguf after.gguf --type F32");
    const tk_tensor *w = find("before.gguf", name);
    const float *before = tensor_floats(w), *after = tensor_floats(find("after.gguf", name));
    const float *a = (float *)d->tensors[0].bytes, *b = (float *)d->tensors[1].bytes;
    double worst = 0;
    for (size_t i = 0; i < w->count; i++) {
        size_t row = i / w->dims[0], plane = row / w->dims[1];
        double update = 0;
        for (size_t k = 0; k < RANK; k++)
            update +=
                (double)b[row * RANK + k] * a[(plane * RANK + k) * w->dims[0] + i % w->dims[0]];
        worst = fmax(worst, fabs(before[i] + 0.01 * ALPHA / RANK * update - after[i]));
    }
    ck_assert_double_lt(worst, 1e-6);
}
END_TEST

static double survival(outcome result)
{
    return number_of(json_object_get(result.json, "lora"), "survival");
}

START_TEST(what_rounding_takes_away_is_said)
{
    adapter_for(PLAIN, QUERY);
    const char *merge = "gguf-quantize " PLAIN " o.gguf --force --json";
    ck_assert_double_eq_tol(survival(run(0, "%s Q8_0 --lora a.gguf:0.005", merge)), 1, 0.02);
    expect_diagnosis(run(1, "%s PQ2_0 --lora a.gguf:0.001", merge), "adapter.off_levels",
                     "Keep the adapter apart");
    expect_diagnosis(run(1, "%s PQ2_0 --lora a.gguf:0.00001", merge), "adapter.rounded_away", "0%");
    expect_finding(run(1, "%s PQ2_0 --lossy --lora a.gguf:0.001", merge), "adapter.rounded_away");
    ck_assert_double_lt(
        survival(run(0, "%s PQ2_0 --lossy --lora a.gguf:0.00001 --allow-errors", merge)), 0.05);
    expect_finding(run(0, "%s F16 --lora a.gguf:0", merge), "adapter.ignored");
    ck_assert_double_gt(survival(run(0, "%s --for llama.cpp@b9222 --lora a.gguf:0.005", merge)),
                        0.9);
    run(0, "gguf-verify o.gguf --for llama.cpp@b9222");
}
END_TEST

START_TEST(a_malformed_adapter_fails_everywhere)
{
    draft *d = adapter_for(PLAIN, QUERY);
    run(0, "gguf-verify " PLAIN " --lora a.gguf --with a.gguf --strict");
    expect_finding(run(1, "gguf-verify " PACK " --lora a.gguf --json"), "adapter.base");
    expect_finding(run(1, "gguf-verify a.gguf --lora " PLAIN " --json"), "adapter.key");
    expect_finding(run(2, "gguf-quantize " PLAIN " a.gguf F16 -f --lora a.gguf --json"),
                   "usage.output_is_input");
    expect_finding(run(2, "gguf-quantize " PLAIN " o.gguf F16 --lora a.gguf:0,5 --json"),
                   "usage.arguments");
    draft_set(d, "adapter.lora.alpha", number_value(TK_VALUE_U32, ALPHA));
    draft_save(d, "a.gguf");
    follow_advice(expect_finding(run(1, "gguf-verify a.gguf --json"), "adapter.key"), "out.gguf");
    draft_unset(d, "adapter.lora.alpha");
    *(float *)d->tensors[0].bytes = NAN;
    draft_save(d, "a.gguf");
    run(1, "gguf-verify " PLAIN " --lora a.gguf");
    run(1, "gguf-quantize " PLAIN " o.gguf F16 --lora a.gguf");
    d->tensor_count = 1;
    draft_save(d, "a.gguf");
    expect_finding(run(1, "gguf-verify a.gguf --json"), "adapter.half_pair");
    expect_finding(run(1, "gguf-quantize " PLAIN " o.gguf F16 --lora a.gguf --json"),
                   "adapter.half_pair");
}
END_TEST

START_TEST(a_peft_folder_and_its_file_merge_alike)
{
    draft_save(draft_small_model(), "small.gguf");
    save_small_adapter("a");
    run(0, "set -e; gguf-quantize a a.gguf F32 --base small.gguf --strict; gguf-quantize a h.gguf "
           "F16 --base small.gguf\n"
           "gguf-quantize small.gguf x.gguf F32 --lora a; gguf-quantize small.gguf y.gguf F32 "
           "--lora a.gguf");
    expect_same_file("x.gguf", "y.gguf");
    ck_assert_int_eq(find("h.gguf", "blk.0.ffn_up.weight.lora_b")->type, TK_F16);
    expect_diagnosis(run(1, "gguf-quantize a o.gguf F16 --base " PLAIN " --json"),
                     "checkpoint.shape", "base model");
    edit_json("a/adapter_config.json", ".peft_type = \"IA3\"");
    expect_diagnosis(run(1, "gguf-quantize small.gguf o.gguf F16 --lora a --json"),
                     "adapter.unsupported", "IA3");
}
END_TEST

START_TEST(an_adapter_from_a_pipe_serves_every_file_of_a_ladder)
{
    adapter_for(PACK, QUERY);
    run(0,
        "cat a.gguf | gguf-quantize " PACK " release --ladder F16,Q8_0 --context 32 --lora=-:0.02");
    run(0, "gguf-quantize " PACK
           " alone.gguf Q8_0 --lora a.gguf:0.02; cp release/*Q8_0.gguf last.gguf");
    expect_same_tensors("alone.gguf", "last.gguf");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_folded_base_gains_the_plain_update, 0, 2);
    tcase_add_test(tests, what_rounding_takes_away_is_said);
    tcase_add_test(tests, a_malformed_adapter_fails_everywhere);
    tcase_add_test(tests, a_peft_folder_and_its_file_merge_alike);
    tcase_add_test(tests, an_adapter_from_a_pipe_serves_every_file_of_a_ladder);
}
