/* gguf-run's score, generate and imatrix. The peer tests hold them against llama.cpp. */
#include "tests/support/draft.h"

#include <math.h>

#define FOLDED "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"

static void write_text(void)
{
    run(0, "seq 100 400 | tr '\\n' ' ' > text");
}

static outcome score(const char *model, const char *options)
{
    return run(0, "gguf-run score %s --text text -c 16 --chunks 9 %s --json", model, options);
}

static const char *joined(const json_t *list, size_t count)
{
    const char *ids = "";
    for (size_t i = 0; i < count; i++)
        ids = text("%s%s%d", ids, i ? "," : "", (int)json_integer_value(json_array_get(list, i)));
    return ids;
}

static const json_t *logprobs_after(const char *model, const char *ids)
{
    return json_object_get(
        run(ANY_STATUS, "gguf-verify %s --run --precise --tokens %s --json", model, ids).json,
        "last_logprobs");
}

/* By the definitions, from the guesses after each token of a chunk's second half but its last. */
START_TEST(the_second_half_of_a_chunk_is_scored)
{
    write_text();
    run(0, "gguf-quantize " PLAIN " rough.gguf Q4_0");
    const json_t *ids =
        json_object_get(run(0, "gguf-run trace " PLAIN " -p '100 101 102' --json").json, "tokens");
    double nll = 0, divergence = 0, most = 0;
    for (size_t count = 5; count < 8; count++) {
        const json_t *ours = logprobs_after("rough.gguf", joined(ids, count));
        const json_t *theirs = logprobs_after(PLAIN, joined(ids, count));
        double sum = 0;
        nll -=
            json_real_value(json_array_get(ours, json_integer_value(json_array_get(ids, count))));
        for (size_t i = 0; i < json_array_size(ours); i++) {
            double p = json_real_value(json_array_get(theirs, i));
            sum += exp(p) * (p - json_real_value(json_array_get(ours, i)));
        }
        divergence += sum;
        most = fmax(most, sum);
    }
    json_t *found =
        run(0, "gguf-run score rough.gguf --text text -c 8 --chunks 1 --precise --against " PLAIN
               " --json")
            .json;
    ck_assert_double_eq(number_of(found, "scored_tokens"), 3);
    ck_assert_double_eq_tol(log(number_of(found, "perplexity")), nll / 3, 1e-4);
    ck_assert_double_eq_tol(number_of(found, "kl_divergence"), divergence / 3, 1e-4);
    ck_assert_double_eq_tol(number_of(found, "kl_divergence_max"), most, 1e-4);
    ck_assert_double_gt(most, 1e-3);
}
END_TEST

START_TEST(the_batch_and_the_threads_change_nothing)
{
    write_text();
    double expected = number_of(score(FOLDED, "").json, "perplexity");
    ck_assert_double_eq(number_of(score(FOLDED, "-t 1").json, "perplexity"), expected);
    outcome tight = run(2, "gguf-run score " FOLDED " --text text -c 16 --memory 1K --json");
    const char *least =
        strstr(text_of(expect_finding(tight, "usage.memory"), "message"), "--memory ");
    ck_assert_ptr_nonnull(least);
    outcome slow =
        score(FOLDED, text("--memory %.*s", (int)strspn(least + 9, "0123456789.KMiB"), least + 9));
    ck_assert_double_eq_tol(number_of(slow.json, "perplexity"), expected, 1e-4 * expected);
}
END_TEST

START_TEST(every_form_of_a_model_scores_alike)
{
    write_text();
    run(0, "set -e; gguf-repack " FOLDED " repacked.gguf --layout 8x4; gguf-export " FOLDED
           " mlx --format mlx");
    static const char *const forms[] = {FOLDED, "packs/qwen35-PTQ1_0.gguf", "repacked.gguf", "mlx"};
    for (size_t i = 0; i < TK_COUNT(forms); i++) {
        json_t *found =
            score(forms[i], "--precise --max-kl 1e-6 --max-ratio 1.001 --against " PLAIN).json;
        ck_assert_double_eq(number_of(found, "top1_agreement"), 1);
    }
}
END_TEST

START_TEST(gates_exit_with_1_and_the_page_is_still_written)
{
    write_text();
    run(0, "cp text '<b>'; gguf-edit " FOLDED
           " wrong.gguf --set prism.hadamard.block_size=u32:64 --allow-errors");
    outcome result = run(1, "gguf-run score wrong.gguf --text '<b>' -c 64 --against " PLAIN
                            " --max-kl 0.1 --max-ratio 0.1 --html page --json");
    ck_assert_str_eq(fault_codes(result), "score.divergence score.ratio");
    expect_text(read_file("page", NULL), "<svg");
    expect_text(read_file("page", NULL), "&#60;b&#62;");
}
END_TEST

START_TEST(mistakes_are_named)
{
    static const char *const cases[][2] = {
        {"score " FOLDED, "--text FILE"},
        {"score " FOLDED " --text text -c 4096", "4096"},
        {"score " FOLDED " --text text --max-kl 1", "--against"},
        {"score " FOLDED " --text text --temp 1", "does nothing"},
        {"score " FOLDED " --text text --html text -f", "input"},
        {"scroe " FOLDED, "Did you mean score?"},
        {"generate " FOLDED, "--prompt"},
        {"generate " FOLDED " --tokens 1,9999", "9999"},
        {"imatrix " FOLDED " --text text", "OUT"},
        {"imatrix " FOLDED " text --text text -f", "input"},
    };
    write_text();
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_text(run(2, "gguf-run %s", cases[i][0]).err, cases[i][1]);
    ck_assert_str_eq(
        fault_codes(run(0, "gguf-run score " FOLDED " --text text --chunks 99 --json")),
        "run.few_chunks");
}
END_TEST

static const char *generated(const char *model, const char *options)
{
    json_t *list = json_object_get(
        run(0, "gguf-run generate %s --tokens 1,75 -n 5 --precise %s --json", model, options).json,
        "generated");
    return joined(list, json_array_size(list));
}

START_TEST(greedy_text_takes_each_best_guess)
{
    const char *ids = "1,75";
    for (size_t count = 0; count < 5; count++) {
        const json_t *guesses = logprobs_after(PLAIN, ids);
        size_t best = 0;
        for (size_t i = 0; i < json_array_size(guesses); i++)
            if (json_real_value(json_array_get(guesses, i)) >
                json_real_value(json_array_get(guesses, best)))
                best = i;
        ids = text("%s,%zu", ids, best);
    }
    ck_assert_str_eq(text("1,75,%s", generated(FOLDED, "")), ids);
    const char *sampled = generated(FOLDED, "--temp 1 --seed 3");
    ck_assert_str_eq(generated(FOLDED, "--temp 1 --seed 3 -t 1"), sampled);
    ck_assert_str_ne(generated(FOLDED, "--temp 1 --seed 4"), sampled);
}
END_TEST

START_TEST(text_cannot_steer_the_terminal)
{
    const char *out = run(0, "gguf-run generate " FOLDED " -p $'a\\e[2J\\n' -n 200 --temp 5").out;
    expect_text(out, "[2J\n");
    for (; *out; out++)
        ck_assert((unsigned char)*out >= ' ' || *out == '\n' || *out == '\t');
}
END_TEST

static const float *sums_in(const char *path, const char *matrix)
{
    const tk_tensor *entry = tk_header_tensor(open_model(path)->header, text("%s.in_sum2", matrix));
    ck_assert_ptr_nonnull(entry);
    return tensor_floats(entry);
}

START_TEST(an_importance_matrix_is_plain_whatever_the_model_is)
{
    write_text();
    run(0, "set -e; for m in " FOLDED " " PLAIN
           "; do gguf-run imatrix $m ${m#packs/} --text text -c 32 --precise; done");
    static const char *const matrices[] = {"blk.0.ssm_out.weight", "blk.1.ffn_down.weight"};
    for (size_t m = 0; m < TK_COUNT(matrices); m++) {
        const float *a = sums_in("qwen35-PQ2_0.gguf", matrices[m]),
                    *b = sums_in("qwen35-unfolded-F32.gguf", matrices[m]);
        for (size_t i = 0; i < 128; i++)
            ck_assert_float_eq_tol(a[i], b[i], 1e-3 * b[i]);
    }
    /* The folded entries serve the rotation that they were made in, and no other. */
    run(0, "set -e; q() { gguf-quantize " FOLDED
           " $1 IQ4_NL --pure ${2:+--imatrix $2}; }; q none; q same qwen35-PQ2_0.gguf; q other "
           "qwen35-unfolded-F32.gguf");
    const char *name = "blk.1.ffn_down.weight";
    const tk_tensor *none = tk_header_tensor(open_model("none")->header, name);
    ck_assert_mem_ne(tensor_bytes(tk_header_tensor(open_model("same")->header, name)),
                     tensor_bytes(none), none->size);
    ck_assert_mem_eq(tensor_bytes(tk_header_tensor(open_model("other")->header, name)),
                     tensor_bytes(none), none->size);
}
END_TEST

START_TEST(experts_that_met_no_token_are_counted)
{
    write_text();
    outcome result = run(0, "printf 'aaaaaaaa' | gguf-run imatrix packs/qwen3moe-PQ2_0.gguf out "
                            "--text - -c 4 --chunks 1 --json");
    expect_finding(result, "imatrix.unused_experts");
    const tk_tensor *counts =
        tk_header_tensor(open_model("out")->header, "blk.0.ffn_up_exps.weight.counts");
    double routes = 0;
    for (size_t e = 0; e < counts->count; e++)
        routes += tensor_floats(counts)[e];
    ck_assert_double_eq(routes, 4 * 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_second_half_of_a_chunk_is_scored);
    tcase_add_test(tests, the_batch_and_the_threads_change_nothing);
    tcase_add_test(tests, every_form_of_a_model_scores_alike);
    tcase_add_test(tests, gates_exit_with_1_and_the_page_is_still_written);
    tcase_add_test(tests, mistakes_are_named);
    tcase_add_test(tests, greedy_text_takes_each_best_guess);
    tcase_add_test(tests, text_cannot_steer_the_terminal);
    tcase_add_test(tests, an_importance_matrix_is_plain_whatever_the_model_is);
    tcase_add_test(tests, experts_that_met_no_token_are_counted);
}
