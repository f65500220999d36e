/* gguf-verify --run, as a user meets it. The packs are random, so they talk nonsense. */
#include "tests/support/draft.h"

#include <math.h>

#define PACK "packs/qwen35-PQ2_0.gguf"
#define VERIFY "gguf-verify -t 1 packs/llama-TQ2_0.gguf "

static const char *tokens_of(outcome result)
{
    const char *joined = "";
    const json_t *tokens = json_object_get(result.json, "tokens");
    for (size_t i = 0; i < json_array_size(tokens); i++)
        joined = text("%s %d", joined, (int)json_integer_value(json_array_get(tokens, i)));
    return joined;
}

START_TEST(nonsense_is_an_error)
{
    outcome result = run(1, VERIFY "--run");
    expect_text(result.out, "bits per byte");
    expect_text(result.out, " nonsense\n");
    expect_text(result.out, "[run.nonsense]");
}
END_TEST

START_TEST(tokens_give_figures_and_no_verdict)
{
    outcome result = run(0, "gguf-verify " PACK " --run --precise --json --tokens "
                            "'[1, 75, 104, 111, 111, 114, 35, 122, 114, 117, 111, 103]'");
    json_t *recorded = json_load_file("packs/logprobs.json", 0, NULL);
    const json_t *ours = json_object_get(result.json, "last_logprobs");
    ck_assert_uint_eq(json_array_size(ours), 320);
    for (size_t id = 0; id < 320; id++)
        ck_assert_double_eq_tol(
            json_number_value(json_array_get(ours, id)),
            json_number_value(json_array_get(json_object_get(recorded, "qwen35"), id)), 0.005);
    ck_assert_double_gt(number_of(result.json, "perplexity"), 1);
    ck_assert_ptr_null(json_object_get(result.json, "verdict"));
    json_decref(recorded);
}
END_TEST

START_TEST(against_adds_the_divergence)
{
    outcome result =
        run(0, VERIFY "--run --tokens 1,75,104 --against packs/llama-TQ1_0.gguf --json");
    ck_assert_double_le(number_of(result.json, "kl_divergence"), 1e-9);
    ck_assert_double_eq(number_of(result.json, "top1_agreement"), 1);
    expect_text(run(0, VERIFY "--run --tokens 1 --against packs/llama-TQ1_0.gguf").out,
                "mean KL 0 nats, same best guess after 100.0% of tokens\n");

    /* After one token, the definition can be worked out from each model's own log-probabilities. */
    run(0, "gguf-quantize packs/llama-TQ1_0.gguf rough.gguf Q1_0 --lossy --pure");
    const json_t *p =
        json_object_get(run(0, VERIFY "--run --tokens 7 --json").json, "last_logprobs");
    result =
        run(1, "gguf-verify rough.gguf --run --tokens 7 --against packs/llama-TQ1_0.gguf --json");
    const json_t *q = json_object_get(result.json, "last_logprobs");
    double divergence = 0;
    for (size_t id = 0; id < json_array_size(p); id++) {
        double logprob = json_number_value(json_array_get(p, id));
        divergence += exp(logprob) * (logprob - json_number_value(json_array_get(q, id)));
    }
    ck_assert_double_gt(divergence, 0.01);
    ck_assert_double_eq_tol(number_of(result.json, "kl_divergence"), divergence, 1e-4);
    expect_text(
        run(1, "gguf-verify rough.gguf --run --tokens 7 --against packs/llama-TQ1_0.gguf").out,
        text("mean KL %.3g nats", divergence));
}
END_TEST

static const char *const saved_texts[] = {
    "Hi\\nyou",
    "\\xEF\\xBB\\xBFHi\\r\\nyou",
    "\\xFF\\xFEH\\0i\\0\\r\\0\\n\\0y\\0o\\0u\\0",
};

START_TEST(a_text_is_read_as_editors_save_it)
{
    outcome result = run(0, "printf '%s' | " VERIFY "--run --text - --json", saved_texts[_i]);
    /* The start token, then each byte plus 3, after the three of "▁". */
    ck_assert_str_eq(tokens_of(result), " 1 229 153 132 75 108 13 124 114 120");
}
END_TEST

START_TEST(a_text_gets_the_perplexity_that_score_gives)
{
    run(0, "seq 3000 > long");
    double scored = number_of(
        run(0, "gguf-run score packs/llama-TQ2_0.gguf --text long --json").json, "perplexity");
    ck_assert_double_eq_tol(number_of(run(0, VERIFY "--run --text long --json").json, "perplexity"),
                            scored, 1e-6 * scored);
}
END_TEST

START_TEST(a_faulty_rotation_is_run_all_the_same)
{
    draft *d = draft_from(PACK);
    draft_unset(d, "prism.hadamard.version");
    draft_save(d, "lost.gguf");
    outcome result = run(1, "gguf-verify lost.gguf --run --tokens 1,75 --json");
    ck_assert_str_eq(fault_codes(result), "hadamard.version_missing");
    expect_finding(result, "hadamard.ignored");
    ck_assert_double_gt(number_of(result.json, "perplexity"), 1);
}
END_TEST

START_TEST(what_cannot_be_run_is_not_checked)
{
    draft *d = draft_from(PACK);
    draft_set(d, "tokenizer.ggml.model", string_value("t5"));
    draft_save(d, "other.gguf");
    outcome result = run(1, "gguf-verify other.gguf --run --strict --json");
    expect_finding(result, "run.not_checked");
    ck_assert_str_eq(text_of(result.json, "verdict"), "not checked");
    number_of(run(0, "gguf-verify other.gguf --run --tokens 1,75 --json").json, "perplexity");
}
END_TEST

static const char *const misuses[][2] = {
    {"--tokens 1", "goes with --run"},
    {"--precise", "goes with --run"},
    {"--run --tokens 1 --text empty", "--tokens"},
    {"--run --tokens 1,x", "'x' is no token id"},
    {"--run --tokens 1,-2", "'-2' is no token id"},
    {"--run --tokens 320", "from 0 to 319"},
    {"--run --tokens ,", "from 1 to 1024"},
    {"--run --tokens $(yes 1 | head -n 1025 | paste -sd,)", "from 1 to 1024"},
    {"--run --text empty", "empty"},
    {"--run --text absent", "absent"},
};

START_TEST(wrong_usage_is_named)
{
    write_file("empty", "", 0);
    expect_text(run(2, VERIFY "%s", misuses[_i][0]).err, misuses[_i][1]);
}
END_TEST

START_TEST(what_gives_no_figure_says_why)
{
    draft *d = draft_from("packs/llama-TQ2_0.gguf");
    d->tensor_count = 0;
    draft_save(d, "vocabulary.gguf");
    expect_finding(run(1, "gguf-verify vocabulary.gguf --run --json"), "run.not_checked");
    expect_finding(run(0, "gguf-verify packs/llama-TQ2_0.gguf --run --tokens 1 --json"),
                   "run.one_token");
    ck_assert_str_eq(run(2, "gguf-verify packs/llama-TQ2_0.gguf --for olama").out, "");
}
END_TEST

START_TEST(a_bad_score_on_a_text_does_not_pass)
{
    outcome result =
        run(0, "echo 'The quick brown fox jumps over the lazy dog.' | " VERIFY "--run --text -");
    expect_text(result.out, "[run.doubtful]");
    ck_assert(!strstr(result.out, ": passed\n"));
    expect_text(run(0, VERIFY "--run --tokens 1,2,3").out, "score not judged");
}
END_TEST

START_TEST(a_lossy_file_has_lost_no_keys)
{
    static const char *const types[] = {"PQ2_0", "TQ2_0 --method absmax",
                                        "PQ2_0 --method four-level", "Q1_0"};
    run(0, "gguf-quantize packs/qwen35-unfolded-F32.gguf lossy.gguf %s --lossy", types[_i]);
    const char *message = text_of(
        expect_finding(run(1, "gguf-verify lossy.gguf --run --json"), "run.nonsense"), "message");
    expect_text(message, "rounded");
    ck_assert(!strstr(message, "hadamard-from"));
}
END_TEST

START_TEST(too_many_experts_are_named)
{
    run(0, "gguf-edit packs/qwen3moe-PQ2_0.gguf many.gguf --set qwen3moe.expert_count=1025 "
           "--allow-errors");
    expect_text(run(ANY_STATUS, "gguf-verify many.gguf --run").out,
                "qwen3moe.expert_count is 1025, and ternkit's forward pass takes at most 1024.");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, nonsense_is_an_error);
    tcase_add_test(tests, tokens_give_figures_and_no_verdict);
    tcase_add_test(tests, against_adds_the_divergence);
    tcase_add_loop_test(tests, a_text_is_read_as_editors_save_it, 0, TK_COUNT(saved_texts));
    tcase_add_test(tests, a_text_gets_the_perplexity_that_score_gives);
    tcase_add_test(tests, a_faulty_rotation_is_run_all_the_same);
    tcase_add_test(tests, what_cannot_be_run_is_not_checked);
    tcase_add_loop_test(tests, wrong_usage_is_named, 0, TK_COUNT(misuses));
    tcase_add_test(tests, what_gives_no_figure_says_why);
    tcase_add_test(tests, a_bad_score_on_a_text_does_not_pass);
    tcase_add_loop_test(tests, a_lossy_file_has_lost_no_keys, 0, 4);
    tcase_add_test(tests, too_many_experts_are_named);
}
