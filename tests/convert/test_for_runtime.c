/* gguf-quantize --for. tests/peers/test_ollama.py gives its results to the real Ollama. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#include <math.h>

#define FOLDED "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen3-PQ2_0.gguf"

static outcome convert(int status, const char *input, const char *arguments)
{
    return run(status, "gguf-quantize %s out.gguf --for %s -f --no-sync --json", input, arguments);
}

static const char *chosen(outcome result)
{
    return text_of(json_object_get(result.json, "for"), "type");
}

static bool is_exact(outcome result)
{
    return json_is_true(json_object_get(result.json, "exact"));
}

static const struct {
    const char *make, *runtime, *type;
    bool is_exact;
} cases[] = {
    {"cp " PLAIN " in", "llama.cpp", "Q2_0", true},
    {"cp " PLAIN " in", "prism", "PTQ1_0", true},
    {"cp " PLAIN " in", "ollama@0.24", "Q4_0", true},
    {"cp " FOLDED " in", "llama.cpp", "Q2_0", true},
    {"cp " FOLDED " in", "lm-studio", "Q4_K_M", false},
    {"cp " FOLDED " in", "ollama@0.24", "Q4_K_M", false},
    {"cp packs/llama-PTQ1_0.gguf in", "llama.cpp@b9222", "TQ1_0", true},
    {"cp packs/llama-TQ2_0.gguf in", "ollama@0.24", "Q2_K", true},
    {"cp packs/llama-TQ1_0.gguf in", "prism", "TQ1_0", true},
    {"cp packs/qwen35-unfolded-F32.gguf in", "llama.cpp", "F32", true},
    {"gguf-quantize " PLAIN " in F16", "koboldcpp", "Q2_0", true},
    {"gguf-quantize " PLAIN " in Q8_0", "llama.cpp@b9222", "Q4_0", true},
    {"gguf-quantize " PLAIN " in Q1_0 --lossy", "ollama@0.24", "Q4_0", true},
    {"gzip < packs/llama-TQ1_0.gguf > in", "llama.cpp", "TQ1_0", true},
};

START_TEST(it_takes_the_smallest_exact_form_or_the_usual_mix)
{
    run(0, "%s", cases[_i].make);
    outcome result = convert(0, "in", cases[_i].runtime);
    ck_assert_str_eq(chosen(result), cases[_i].type);
    ck_assert(is_exact(result) == cases[_i].is_exact);
    ck_assert_ptr_null(strstr(fault_codes(result), "quantize."));
    /* Ollama is promised nothing of the qwen packs, whose vocabulary is not BPE. */
    run(strstr(fault_codes(result), "runtime.unchecked") != NULL, "gguf-verify out.gguf --for %s",
        cases[_i].runtime);
    run(0, "gguf-verify out.gguf --against in --tolerance %s", cases[_i].is_exact ? "0" : "0.08");
}
END_TEST

/* A sample reads only a few rows of so large a tensor. */
START_TEST(one_odd_group_is_not_missed)
{
    enum { WIDTH = 256, ROWS = 4096 };
    draft *d = draft_from("packs/llama-PTQ1_0.gguf");
    draft_drop(d, "output.weight");
    draft_drop(d, "token_embd.weight");
    draft_unset(d, "tokenizer.");
    draft_set(d, "tokenizer.ggml.model", string_value("none"));
    draft_set(d, "llama.vocab_size", number_value(TK_VALUE_U32, ROWS));
    draft_tensor *t = draft_add_ternary(d, "token_embd.weight", TK_PQ2_0, WIDTH, ROWS);
    t->bytes[t->size - 34] ^= 1;
    draft_save(d, "in");
    ck_assert_str_eq(chosen(convert(0, "in", "ollama@0.24 --dry-run")), "Q2_K");
    outcome result = convert(0, "in", "ollama@0.24");
    ck_assert_str_eq(chosen(result), "Q4_0");
    ck_assert(is_exact(result));
}
END_TEST

/* From the smallest size up, each larger limit is met, and is no worse. */
START_TEST(a_limit_gets_the_most_faithful_that_fits)
{
    const char *input = _i ? PLAIN : FOLDED;
    const char *message =
        text_of(expect_finding(convert(1, input, "ollama@0.24 --max-size 100K"), "route.too_large"),
                "message");
    ck_assert(!file_exists("out.gguf"));
    double limit = 1000 * strtod(strstr(message, "--max-size ") + strlen("--max-size "), NULL),
           error = 1;
    convert(1, input, text("ollama@0.24 --max-size %.0fB", limit - 1000));
    for (int i = 0; i < 12; i++, limit = floor(limit * 1.2)) {
        outcome result = convert(0, input, text("ollama@0.24 --max-size %.0fB", limit));
        ck_assert_double_le(number_of(result.json, "output_bytes"), limit);
        ck_assert_double_le(number_of(result.json, "relative_error"), error);
        error = number_of(result.json, "relative_error");
        if (_i && i == 0) {
            ck_assert_str_eq(chosen(result), "Q2_K");
            ck_assert_double_le(error, 0.01);
        }
    }
    ck_assert_double_le(error, _i ? 0 : 3e-4);
}
END_TEST

START_TEST(keys_that_come_later_count_towards_the_limit)
{
    double size = number_of(convert(0, PLAIN, "llama.cpp@b9222 --dry-run").json, "output_bytes");
    const char *limit = text("llama.cpp@b9222 --max-size %.0fB", size);
    ck_assert(is_exact(convert(0, PLAIN, limit)));
    expect_diagnosis(convert(1, PLAIN, text("%s --override-kv a=str:%0100d", limit, 0)),
                     "route.too_large", "too large");
}
END_TEST

START_TEST(it_says_what_and_why_and_what_next)
{
    const char *out =
        run(0, "mkdir d && gguf-quantize " FOLDED " \"d/It's 2.gguf\" --for Ollama@0.24").out;
    expect_text(out, "older Ollama (as 0.24), which ignores the rotation, so it is unfolded");
    expect_text(out, "Q4_K_M: the usual mix");
    expect_text(out, "relative error of 0.06");
    const char *next = strstr(out, "\nnext ") + strlen("\nnext ");
    ck_assert_str_eq(run(0, "ollama() { echo $2; grep FROM \"$4\"; }; %s", next).out,
                     "it-s-2\nFROM \"./It's 2.gguf\"\n");

    out = run(0, "gguf-quantize " PLAIN " o.gguf --for llama.cpp@b9222").out;
    expect_text(out, "would allow Q2_K, with a relative error of about 0.005");
    expect_text(out, "llama-cli -m o.gguf");
    expect_text(run(0, "gguf-inspect " PLAIN).out, "Exact as Q4_0, 709 KiB:");
}
END_TEST

START_TEST(a_named_type_is_unfolded_and_checked)
{
    outcome result = convert(0, FOLDED, "llama.cpp@b9222 Q8_0 --strict");
    ck_assert(json_is_true(json_object_get(json_object_get(result.json, "for"), "unfolded")));
    run(0, "gguf-verify out.gguf --for llama.cpp@b9222 --strict && rm out.gguf");
    expect_diagnosis(convert(1, PLAIN, "ollama@0.24 Q2_0"), "route.none", "lacks Q2_0");
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(what_would_not_run_is_not_written)
{
    draft *d = draft_from(PLAIN);
    draft_drop(d, "output_norm.weight");
    draft_save(d, "faulty");
    expect_diagnosis(convert(1, "faulty", "llama.cpp"), "route.faulty", "output_norm.weight");
    d = draft_from(PLAIN);
    draft_find(d, "blk.0.ffn_up.weight")->id = 177;
    draft_save(d, "foreign");
    expect_diagnosis(convert(1, "foreign", "llama.cpp"), "route.none", "lacks type 177");
    run(0, "gguf-edit " PLAIN " s.gguf --split 10");
    expect_diagnosis(convert(1, "s-00001-of-00003.gguf", "ollama@0.24 --keep-split"), "route.none",
                     "no shards");
    expect_finding(convert(1, FOLDED, "ollama@0.24 --strict"), "runtime.unchecked");
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(a_long_list_of_end_tokens_is_set_whole)
{
    const char *ids = "2000000";
    for (int i = 1; i < 22; i++)
        ids = text("%s,%d", ids, 2000000 + i);
    run(0,
        "gguf-edit " PLAIN
        " in --set 'tokenizer.ggml.eos_token_ids=i32[]:[%s]' --set tokenizer.ggml.eot_token_id=9",
        ids);
    expect_text(convert(0, "in", "ollama@0.24").out, text("set to i32[]:[2,%s,9].", ids));
    expect_text(run(0, "gguf-inspect out.gguf --key tokenizer.ggml.eos_token_ids").out,
                "2000021\n9\n");
}
END_TEST

START_TEST(many_mtp_layers_are_all_left_out)
{
    enum { MTP_LAYERS = 100 };
    draft *d = draft_from(FOLDED);
    uint64_t layers;
    ck_assert(tk_value_uint(draft_get(d, "qwen35.block_count"), &layers));
    draft_set(d, "qwen35.block_count", number_value(TK_VALUE_U32, (double)layers + MTP_LAYERS));
    draft_set(d, "qwen35.nextn_predict_layers", number_value(TK_VALUE_U32, MTP_LAYERS));
    for (int i = 0; i < MTP_LAYERS; i++)
        draft_add_gaussian(d, text("blk.%d.attn_norm.weight", (int)layers + i), 256, 1);
    draft_save(d, "in");
    expect_finding(convert(0, "in", "ollama@0.24"), "route.edited");
    run(0, "mv out.gguf dropped");
    convert(0, FOLDED, "ollama@0.24");
    expect_same_tensors("dropped", "out.gguf");
}
END_TEST

static const char *const misuses[][2] = {
    {"--max-size 1G --bits 4", "--bits"},
    {"--for ollama@0.24 --max-size 14", "such as 14G"},
    {"--for ollama@0.24 --max-size 1G Q4_K_M", "chooses the type"},
    {"--for ollama@0.24 --for prism", "once"},
    {"--for ollama@0.24 --fold", "do not go together"},
    {"--for ollama@0.24 --lossy", "Name the type"},
    {"--for olama", "Did you mean ollama?"},
};

START_TEST(misuse_is_explained)
{
    expect_text(run(2, "gguf-quantize " PLAIN " out.gguf %s", misuses[_i][0]).err, misuses[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, it_takes_the_smallest_exact_form_or_the_usual_mix, 0,
                        TK_COUNT(cases));
    tcase_add_test(tests, one_odd_group_is_not_missed);
    tcase_add_loop_test(tests, a_limit_gets_the_most_faithful_that_fits, 0, 2);
    tcase_add_test(tests, keys_that_come_later_count_towards_the_limit);
    tcase_add_test(tests, it_says_what_and_why_and_what_next);
    tcase_add_test(tests, a_named_type_is_unfolded_and_checked);
    tcase_add_test(tests, what_would_not_run_is_not_written);
    tcase_add_test(tests, a_long_list_of_end_tokens_is_set_whole);
    tcase_add_test(tests, many_mtp_layers_are_all_left_out);
    tcase_add_loop_test(tests, misuse_is_explained, 0, TK_COUNT(misuses));
}
