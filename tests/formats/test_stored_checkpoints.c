/* The families and the quantized schemes that people download, against transformers' answers. */
#include "tests/support/draft.h"

#include <math.h>

#define FOLDERS "packs/checkpoints/"

static const struct {
    const char *name;
    const char *matrix; /* which keeps this type */
    tk_type type;
} folders[] = {
    {"gemma2", "blk.0.attn_k.weight", TK_BF16},
    {"gemma3", "blk.0.attn_q.weight", TK_BF16},
    {"gpt-oss", "blk.1.ffn_up_exps.weight", TK_BF16},
    {"gpt-oss-mxfp4", "blk.1.ffn_up_exps.weight", TK_MXFP4},
    {"granite-packed", "blk.0.attn_k.weight", TK_Q4_0},
    {"lfm2", "blk.0.shortconv.in_proj.weight", TK_BF16},
    {"mixtral-gptq", "blk.0.ffn_down_exps.weight", TK_F32},
    {"phi3-fp8", "blk.0.attn_qkv.weight", TK_F32},
    {"smollm3-awq", "blk.3.attn_q.weight", TK_F32},
};

static void expect_answer(const char *model, const char *name)
{
    json_t *expected =
        json_loads(run(0, "jq '.[\"%s\"]' " FOLDERS "logprobs.json", name).out, 0, NULL);
    const char *prompt = run(0, "jq -j '.prompt | join(\",\")' " FOLDERS "logprobs.json").out;
    const json_t *found = json_object_get(
        run(ANY_STATUS, "gguf-verify %s --run --precise --tokens %s --json", model, prompt).json,
        "last_logprobs");
    ck_assert_uint_eq(json_array_size(found), 32);
    for (size_t id = 0; id < json_array_size(found); id++)
        ck_assert_double_eq_tol(json_number_value(json_array_get(found, id)),
                                json_number_value(json_array_get(expected, id)), 2e-4);
    json_decref(expected);
}

START_TEST(each_computes_what_transformers_does_and_again_after_an_export)
{
    const char *name = folders[_i].name;
    run(0,
        "gguf-quantize " FOLDERS
        "%s copy.gguf COPY && gguf-export copy.gguf again --format hf --type F32",
        name);
    ck_assert_int_eq(tk_header_tensor(open_model("copy.gguf")->header, folders[_i].matrix)->type,
                     folders[_i].type);
    expect_answer("copy.gguf", name);
    expect_answer("again", name);
}
END_TEST

START_TEST(a_cache_changes_no_token)
{
    const char *job =
        text("gguf-run generate " FOLDERS "%s --precise --json --tokens", folders[_i].name);
    const char *prompt = run(0, "seq -s, 28 | tr -d '\\n'").out;
    const json_t *made = json_object_get(run(0, "%s %s -n 8", job, prompt).json, "generated");
    ck_assert_uint_gt(json_array_size(made), 0);
    for (size_t i = 0; i < json_array_size(made); i++) {
        const json_t *next =
            json_array_get(json_object_get(run(0, "%s %s -n 1", job, prompt).json, "generated"), 0);
        ck_assert(json_equal(next, json_array_get(made, i)));
        prompt = text("%s,%d", prompt, (int)json_integer_value(next));
    }
}
END_TEST

START_TEST(the_text_model_names_the_command_for_its_tower)
{
    outcome done = run(0, "gguf-quantize " FOLDERS "gemma3 text.gguf F16 --json");
    run(0, "%s", text_of(expect_finding(done, "checkpoint.text_only"), "fix"));
    run(0, "gguf-verify mmproj.gguf --strict && gguf-verify text.gguf --with mmproj.gguf");
    run(0,
        "gguf-edit mmproj.gguf wide.gguf --set clip.vision.feed_forward_length=32 --allow-errors");
    expect_finding(run(1, "gguf-verify wide.gguf --json"), "model.shape");
    expect_finding(run(1, "gguf-quantize " FOLDERS "gemma2 o.gguf F16 --projector --json"),
                   "checkpoint.no_tower");
    expect_text(run(2, "gguf-quantize text.gguf o.gguf F16 --projector").err,
                "Name the checkpoint's folder");
}
END_TEST

START_TEST(weights_that_go_unused_are_named)
{
    run(0, "set -e; cp -RL " FOLDERS
           "lfm2 m; mkdir m/original m/head; cp m/model.safetensors m/original");
    ck_assert_str_eq(
        text_of(expect_finding(run(0, "gguf-inspect m --json"), "checkpoint.unread"), "severity"),
        "note");
    const json_t *finding = expect_finding(run(0, "mv m/original/* m/head; gguf-inspect m --json"),
                                           "checkpoint.unread");
    ck_assert_str_eq(text_of(finding, "severity"), "warning");
    expect_text(text_of(finding, "message"), "head/model.safetensors");
}
END_TEST

static void save_means(const char *name, size_t length)
{
    draft *d = draft_new("");
    draft_unset(d, "general.architecture");
    draft_set(d, "general.type", string_value("kv-mean-center"));
    draft_set(d, "kv_mean_center.k_rot", number_value(TK_VALUE_BOOL, 1));
    draft_add_gaussian(d, name, length, 1);
    draft_save(d, "means.gguf");
}

START_TEST(the_means_of_keys_go_with_their_model)
{
    const char *job = "gguf-quantize -f " FOLDERS
                      "lfm2 m.gguf COPY -q >&2; gguf-verify m.gguf --with means.gguf --json";
    save_means("kv_bar.blk.1.k", 16);
    expect_text(run(0, "gguf-verify means.gguf --strict").out, "passed");
    ck_assert_str_eq(
        text_of(json_array_get(json_object_get(run(0, "%s", job).json, "with"), 0), "role"),
        "kv-mean-center");
    save_means("kv_bar.blk.1.k", 32);
    expect_text(run(1, "%s", job).out, "has 32 values, and block 1 of the model has 16");
    save_means("kv_bar.blk.0.k", 16);
    expect_text(run(1, "%s", job).out, "kv_bar.blk.1.k is missing");
    save_means("kv_bar.k", 16);
    expect_finding(run(1, "gguf-verify means.gguf --json"), "means.tensor");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_computes_what_transformers_does_and_again_after_an_export, 0,
                        TK_COUNT(folders));
    tcase_add_loop_test(tests, a_cache_changes_no_token, 0, TK_COUNT(folders));
    tcase_add_test(tests, the_text_model_names_the_command_for_its_tower);
    tcase_add_test(tests, weights_that_go_unused_are_named);
    tcase_add_test(tests, the_means_of_keys_go_with_their_model);
}
