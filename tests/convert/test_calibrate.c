/* gguf-quantize --calibrate. tests/faults interrupts it, and measure_calibration.py has llama.cpp
 * judge it on a trained model. */
#include "tests/support/draft.h"

#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define ON_TEXT " --calibrate text --context 32 --chunks 40"

/* A text to calibrate on and one to score on, which have no number in common. */
static void write_texts(void)
{
    run(0, "seq 1000 3 4000 | tr '\\n' ' ' > text; seq 5001 39 9000 | tr '\\n' ' ' > unseen");
}

static double divergence(const char *model, const char *original)
{
    return number_of(
        run(0, "gguf-run score %s --against %s --text unseen -c 32 --chunks 12 --precise --json",
            model, original)
            .json,
        "kl_divergence");
}

static const json_t *calibration_of(outcome result)
{
    return json_object_get(result.json, "calibration");
}

static const char *key_of(const char *model, const char *name)
{
    return run(0, "gguf-inspect %s --key ternkit.calibration.%s", model, name).out;
}

static const struct {
    const char *model, *target;
    bool gains_little; /* its error is no larger than that of the 8-bit activations it meets */
} cases[] = {
    {PLAIN, "Q1_0 --lossy"},
    {PLAIN, "PQ2_0 --lossy --fold"},
    {PLAIN, "PTQ1_0 --lossy"},
    {PLAIN, "Q2_0 --lossy --method four-level"},
    {PLAIN, "TQ1_0 --lossy"},
    {PLAIN, "TQ2_0 --lossy"},
    {PLAIN, "Q2_K"},
    {PLAIN, "Q3_K"},
    {PLAIN, "Q4_K"},
    {PLAIN, "Q5_K"},
    {PLAIN, "Q6_K"},
    {PLAIN, "IQ2_XS"},
    {PLAIN, "IQ3_XXS"},
    {PLAIN, "IQ3_S"},
    {PLAIN, "IQ4_NL"},
    {PLAIN, "IQ4_XS"},
    {PLAIN, "Q4_0"},
    {PLAIN, "Q5_0"},
    {PLAIN, "Q5_1"},
    {PLAIN, "Q8_0", true},
    {"packs/llama-PTQ1_0.gguf", "Q1_0 --lossy"},
    {"packs/qwen3-PQ2_0.gguf", "Q1_0 --lossy"},
    {"packs/qwen3moe-PQ2_0.gguf", "Q3_K --unfold"},
};

START_TEST(it_beats_plain_rounding_on_unseen_text)
{
    write_texts();
    const char *options = text("%s --pure --token-embedding-type F32", cases[_i].target);
    run(0, "gguf-quantize %s rounded.gguf %s", cases[_i].model, options);
    run(0, "gguf-quantize %s out.gguf %s" ON_TEXT, cases[_i].model, options);
    ck_assert_double_lt(divergence("out.gguf", cases[_i].model),
                        (cases[_i].gains_little ? 1 : 0.5) *
                            divergence("rounded.gguf", cases[_i].model));
    run(0, "gguf-verify out.gguf");
    ck_assert(!file_exists("out.gguf.calibration"));
}
END_TEST

/* Of three chunks the last is held back, so its figures follow from two scores. */
START_TEST(the_figures_are_those_of_the_file_on_the_text_held_back)
{
    write_texts();
    const json_t *held =
        json_object_get(calibration_of(run(0, "gguf-quantize " PLAIN
                                              " out.gguf Q3_K --calibrate text --context 256 "
                                              "--chunks 2 --json")),
                        "held_out");
    double sums[2];
    for (int chunks = 2; chunks <= 3; chunks++)
        sums[chunks - 2] = chunks * number_of(run(0,
                                                  "gguf-run score out.gguf --against " PLAIN
                                                  " --text text -c 256 --chunks %d --json",
                                                  chunks)
                                                  .json,
                                              "kl_divergence");
    ck_assert_double_eq(number_of(held, "chunks"), 1);
    ck_assert_double_eq_tol(number_of(held, "kl_divergence"), sums[1] - sums[0], 1e-6);
}
END_TEST

START_TEST(the_file_records_the_text_and_repeats)
{
    write_texts();
    run(0, "gguf-quantize " PLAIN " out.gguf Q4_0" ON_TEXT);
    expect_text(key_of("out.gguf", "text"), text("sha256:%.64s", run(0, "sha256sum text").out));
    expect_text(key_of("out.gguf", "method"), "GPTQ");
    expect_text(key_of("out.gguf", "chunks"), "40");
    run(0, "{ printf '\\xEF\\xBB\\xBF'; cat text; } > marked");
    ck_assert_str_eq(run(0,
                         "gguf-quantize " PLAIN " again.gguf Q4_0 --calibrate marked --context 32 "
                         "--chunks 40 --quiet")
                         .out,
                     "");
    expect_same_file("out.gguf", "again.gguf");
}
END_TEST

START_TEST(the_model_writes_its_own_text_from_a_seed)
{
    const char *job = "gguf-quantize packs/qwen35-PQ2_0.gguf --for ollama@0.24 --calibrate self "
                      "--context 32 --chunks 64";
    run(0, "set -e; %s a.gguf --seed 5; %s b.gguf --seed 5; %s c.gguf --seed 6", job, job, job);
    expect_same_file("a.gguf", "b.gguf");
    run(1, "gguf-diff a.gguf c.gguf");
    expect_text(key_of("a.gguf", "text"), "self:5");
    run(0, "gguf-verify a.gguf --for llama.cpp@b9222");
}
END_TEST

START_TEST(an_expert_with_few_tokens_gets_the_plain_fit)
{
    write_texts();
    const char *job = "gguf-quantize packs/qwen3moe-PQ2_0.gguf out.gguf Q4_0 --unfold --force "
                      "--calibrate text --context 32 --json";
    outcome few = run(0, "%s --chunks 9", job);
    double plain = number_of(calibration_of(few), "plain_experts");
    expect_text(text_of(expect_finding(few, "calibrate.rare_experts"), "message"),
                text("%.0f of", plain));
    ck_assert_double_lt(number_of(calibration_of(run(0, "%s --chunks 100", job)), "plain_experts"),
                        plain);
}
END_TEST

START_TEST(exact_weights_are_left_alone)
{
    outcome result =
        run(0, "gguf-quantize packs/qwen35-PQ2_0.gguf out.gguf PTQ1_0 --calibrate self --json");
    expect_finding(result, "calibrate.unused");
    expect_same_file("out.gguf", "packs/qwen35-PTQ1_0.gguf");
}
END_TEST

START_TEST(a_dry_run_estimates_and_writes_nothing)
{
    const json_t *estimates[2];
    run(0, "seq 20000 > text");
    for (int i = 0; i < 2; i++)
        estimates[i] = json_object_get(
            calibration_of(run(0,
                               "gguf-quantize " PLAIN " out.gguf Q4_0 --calibrate text --dry-run "
                               "--context 256 --chunks %d --json",
                               100 + 100 * i)),
            "estimate");
    ck_assert_double_gt(number_of(estimates[0], "seconds"), 0);
    ck_assert_double_eq_tol(number_of(estimates[1], "memory_bytes"),
                            number_of(estimates[0], "memory_bytes"), 1 << 20);
    /* Each token has its id, and two copies of two hidden states of 256 floats. */
    ck_assert_double_eq(number_of(estimates[1], "disk_bytes") -
                            number_of(estimates[0], "disk_bytes"),
                        100 * 256 * (4 + 2 * 2 * 256 * 4 + 512 * 4));
    ck_assert_str_eq(run(0, "ls").out, "packs\ntext\n");
}
END_TEST

static const struct {
    const char *set_up, *options;
    int status;
    const char *code, *words;
} troubles[] = {
    {":", "--calibrate text --context 32 --chunks 2", 1, "calibrate.little_text", "--chunks"},
    {":", "--calibrate text --context 32 --chunks 20", 0, "calibrate.little_text", "are few"},
    {":", "--calibrate text --context 32 --chunks 999", 0, "run.few_chunks", "held back"},
    {"printf 'a%.0s' {1..4000} > text", ON_TEXT, 1, "calibrate.poor_text", "different tokens"},
    {"rm text", ON_TEXT, 2, "system.not_found", "text"},
    {"echo mine > out.gguf.calibration", ON_TEXT, 2, "usage.output_exists", "some other file"},
};

START_TEST(trouble_is_named)
{
    write_texts();
    run(0, "%s", troubles[_i].set_up);
    bool is_foreign = file_exists("out.gguf.calibration");
    outcome result = run(troubles[_i].status, "gguf-quantize " PLAIN " out.gguf Q4_0 %s --json",
                         troubles[_i].options);
    expect_text(text_of(expect_finding(result, troubles[_i].code), "message"), troubles[_i].words);
    ck_assert(file_exists("out.gguf") == (troubles[_i].status == 0));
    ck_assert_str_eq(run(ANY_STATUS, "cat out.gguf.calibration").out, is_foreign ? "mine\n" : "");
}
END_TEST

START_TEST(inputs_that_are_all_zeros_are_named)
{
    write_texts();
    draft *d = draft_from(PLAIN);
    draft_tensor *norm = draft_find(d, "blk.1.attn_norm.weight");
    memset(norm->bytes, 0, norm->size);
    draft_save(d, "dead.gguf");
    outcome result = run(1, "gguf-quantize dead.gguf out.gguf Q4_0" ON_TEXT " --json");
    expect_text(text_of(expect_finding(result, "calibrate.singular"), "message"), "all zeros");
    expect_finding(result, "calibrate.resumable");
    ck_assert(!file_exists("out.gguf"));
    expect_finding(run(0, "gguf-quantize " PLAIN " out.gguf Q4_0" ON_TEXT " --json"),
                   "calibrate.restarted");
}
END_TEST

START_TEST(a_byte_that_the_vocabulary_lacks_is_left_out)
{
    draft_save(draft_small_model(), "small.gguf");
    const char *score = "gguf-run score small.gguf --text text -c 4 --chunks 2 --json";
    double clean = number_of(run(0, "printf aaaaaaaaaaaa > text; %s", score).json, "perplexity");
    outcome result = run(0, "printf 'aaa\\4aaaaaaaaa' > text; %s", score);
    expect_finding(result, "text.unspelt");
    ck_assert_double_eq(number_of(result.json, "perplexity"), clean);
}
END_TEST

START_TEST(a_file_that_another_run_holds_is_named)
{
    write_texts();
    outcome result = run(2, "flock out.gguf.calibration gguf-quantize " PLAIN
                            " out.gguf Q4_0" ON_TEXT " --json");
    expect_text(text_of(expect_finding(result, "system.busy"), "message"), "out.gguf.calibration");
}
END_TEST

static const char *const faulty_routines[][2] = {{"sgemm_", "product"},
                                                 {"spotrf_", "factorization"}};

/* A library of LAPACK's name that has one routine do nothing, and leaves the rest to the real one.
 */
START_TEST(a_blas_that_computes_wrongly_is_named)
{
    write_texts();
    run(0,
        "echo 'void %s(void) {}' | cc -shared -fPIC -x c - -o liblapack.so.3 -Wl,--no-as-needed "
        "-lopenblas",
        faulty_routines[_i][0]);
    outcome result =
        run(2, "LD_LIBRARY_PATH=. gguf-quantize " PLAIN " out.gguf Q4_0" ON_TEXT " --json");
    expect_text(text_of(expect_finding(result, "system.blas"), "message"), faulty_routines[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, it_beats_plain_rounding_on_unseen_text, 0, TK_COUNT(cases));
    tcase_add_test(tests, the_figures_are_those_of_the_file_on_the_text_held_back);
    tcase_add_test(tests, the_file_records_the_text_and_repeats);
    tcase_add_test(tests, the_model_writes_its_own_text_from_a_seed);
    tcase_add_test(tests, an_expert_with_few_tokens_gets_the_plain_fit);
    tcase_add_test(tests, exact_weights_are_left_alone);
    tcase_add_test(tests, a_dry_run_estimates_and_writes_nothing);
    tcase_add_loop_test(tests, trouble_is_named, 0, TK_COUNT(troubles));
    tcase_add_test(tests, inputs_that_are_all_zeros_are_named);
    tcase_add_test(tests, a_byte_that_the_vocabulary_lacks_is_left_out);
    tcase_add_test(tests, a_file_that_another_run_holds_is_named);
    tcase_add_loop_test(tests, a_blas_that_computes_wrongly_is_named, 0, TK_COUNT(faulty_routines));
}
