/* gguf-quantize --ladder, and gguf-run score with several models. */
#include "tests/support/support.h"

#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define ON_TEXT " --calibrate text --context 32 --chunks 18"
#define LADDER "gguf-quantize " PLAIN " release --context 32 --ladder "
#define IN_RELEASE "release/qwen35-unfolded-"

static void write_text(void)
{
    run(0, "seq 1000 3 4000 | tr '\\n' ' ' > text");
}

static const json_t *item(outcome result, const char *list, size_t index)
{
    return json_array_get(json_object_get(result.json, list), index);
}

static bool was_resumed(outcome result, size_t index)
{
    return json_is_true(json_object_get(item(result, "ladder", index), "resumed"));
}

START_TEST(each_file_is_that_of_its_own_command)
{
    static const char *const alone[][2] = {
        {"Q8_0", "Q8_0"}, {"3.5bpw", "--bits 3.5"}, {"1MB", "--max-size 1M"}};
    write_text();
    outcome made =
        run(0, "gguf-quantize " PLAIN " release/ --ladder 'q8_0, 3.5,1M' --json" ON_TEXT);
    const char *card = read_file("release/README.md", NULL);
    for (size_t i = 0; i < TK_COUNT(alone); i++) {
        const char *path = text(IN_RELEASE "%s.gguf", alone[i][0]);
        outcome single =
            run(0, "gguf-quantize " PLAIN " %zu.gguf %s --json" ON_TEXT, i, alone[i][1]);
        double divergence = number_of(item(made, "ladder", i), "kl_divergence");
        expect_same_tensors(path, text("%zu.gguf", i));
        ck_assert_double_eq_tol(
            divergence,
            number_of(json_object_get(json_object_get(single.json, "calibration"), "held_out"),
                      "kl_divergence"),
            1e-6);
        expect_text(card, text("| %.3g ± ", divergence));
    }
    expect_text(card, run(0, "cd release; sha256sum *Q8_0.gguf").out);
    expect_text(read_file("release/kl-divergence.svg", NULL), ">3.5bpw</text>");
    run(0, "cd release; sha256sum -c SHA256SUMS && [ $(ls | wc -l) = 6 ]");
}
END_TEST

START_TEST(finished_files_outlive_a_failure_and_are_not_made_again)
{
    run(0, "trap '' XFSZ; ulimit -f 1300; ! " LADDER "Q4_0,Q8_0");
    ck_assert_str_eq(run(0, "ls -A release").out, "qwen35-unfolded-Q4_0.gguf\n");
    outcome again = run(0, LADDER "Q4_0,Q8_0 --json");
    ck_assert(was_resumed(again, 0) && !was_resumed(again, 1));
}
END_TEST

START_TEST(a_file_of_another_job_is_not_taken_for_finished)
{
    run(0, LADDER "Q4_0");
    run(0, "cp " IN_RELEASE "Q4_0.gguf before.gguf");
    expect_finding(run(2, LADDER "Q4_0 --tensor-type attn_q=Q8_0 --json"), "usage.output_exists");
    expect_same_file(IN_RELEASE "Q4_0.gguf", "before.gguf");
    ck_assert(!was_resumed(run(0, LADDER "Q4_0 --tensor-type attn_q=Q8_0 --force --json"), 0));
}
END_TEST

START_TEST(a_card_that_a_person_wrote_is_kept)
{
    run(0, "mkdir release; echo mine > release/README.md");
    expect_finding(run(2, LADDER "Q8_0 --json"), "usage.output_exists");
    ck_assert_str_eq(run(0, "ls release").out, "README.md\n");
    run(0, "rm release/README.md; " LADDER "Q8_0; sed -i '1i Thanks.' release/README.md");
    expect_finding(run(0, LADDER "Q8_0,Q4_0 --json"), "release.card_kept");
    expect_text(read_file("release/README.md", NULL), "Thanks.");
    expect_text(read_file("release/SHA256SUMS", NULL), "Q4_0");
}
END_TEST

static const struct {
    const char *list, *message;
    int status;
} mistakes[] = {
    {"Q8_0,,3", "empty item", 2}, {"Q8_0,q8_0", "twice", 2},       {"Q8_0,Q9", "Q9", 2},
    {"Q8_0,3.5x", "3.5x", 2},     {"Q8_0,10K", "The smallest", 1}, {"Q8_0 --bits 3", "--bits", 2},
};

START_TEST(a_mistake_is_found_before_anything_is_written)
{
    expect_text(run(mistakes[_i].status, LADDER "%s", mistakes[_i].list).err, mistakes[_i].message);
    run(2, "ls -d release*");
}
END_TEST

START_TEST(a_dry_run_lists_the_files)
{
    expect_text(run(0, LADDER "Q8_0,4 --dry-run").out, IN_RELEASE "4bpw.gguf");
    outcome dry = run(0, LADDER "Q4_0,5 --calibrate self --chunks 18 --dry-run --json");
    ck_assert_double_gt(number_of(dry.json, "estimated_seconds"), 0);
    run(2, "ls -d release*");
}
END_TEST

START_TEST(shards_are_summed_and_resumed)
{
    run(0, LADDER "Q8_0 --split 1M");
    ck_assert_str_eq(run(0, "cd release; sha256sum -c SHA256SUMS | grep -c OK").out, "2\n");
    ck_assert(was_resumed(run(0, LADDER "Q8_0 --split 1M --json"), 0));
}
END_TEST

#define SCORING " --against " PLAIN " --text text -c 32 --chunks 12"

START_TEST(several_models_score_as_each_does_alone)
{
    static const char *const models[] = {"a.gguf", "b.gguf", "c.gguf"};
    write_text();
    run(0, "gguf-quantize " PLAIN " a.gguf Q4_0; gguf-quantize " PLAIN
           " b.gguf Q8_0; cp a.gguf c.gguf");
    outcome all = run(0, "gguf-run score a.gguf b.gguf c.gguf --json" SCORING);
    for (size_t i = 0; i < TK_COUNT(models); i++) {
        const json_t *alone = run(0, "gguf-run score %s --json" SCORING, models[i]).json;
        ck_assert(json_equal(json_object_get(item(all, "models", i), "by_chunk"),
                             json_object_get(alone, "by_chunk")));
    }
    const char *out = run(0, "gguf-run score a.gguf b.gguf c.gguf" SCORING).out;
    expect_text(out, "b.gguf is really better than a.gguf");
    expect_text(out, "a.gguf and c.gguf cannot be told apart");
    expect_text(
        run(0, "gguf-run score a.gguf b.gguf --against c.gguf --text text -c 32 --chunks 2").out,
        "so short a text");
    expect_text(run(1, "gguf-run score a.gguf b.gguf --max-kl 0.001" SCORING).err, "of a.gguf is");
    expect_text(run(2, "gguf-run score a.gguf b.gguf --text text").err, "--against");
}
END_TEST

START_TEST(a_failure_in_the_first_file_leaves_no_folder)
{
    run(0, "trap '' XFSZ; ulimit -f 100; ! " LADDER "Q4_0,Q8_0");
    run(2, "ls -d release*");
    run(0, "mkdir release; trap '' XFSZ; ulimit -f 100; ! " LADDER "Q4_0,Q8_0 && ls release");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_file_is_that_of_its_own_command);
    tcase_add_test(tests, finished_files_outlive_a_failure_and_are_not_made_again);
    tcase_add_test(tests, a_file_of_another_job_is_not_taken_for_finished);
    tcase_add_test(tests, a_card_that_a_person_wrote_is_kept);
    tcase_add_loop_test(tests, a_mistake_is_found_before_anything_is_written, 0,
                        TK_COUNT(mistakes));
    tcase_add_test(tests, a_dry_run_lists_the_files);
    tcase_add_test(tests, shards_are_summed_and_resumed);
    tcase_add_test(tests, several_models_score_as_each_does_alone);
    tcase_add_test(tests, a_failure_in_the_first_file_leaves_no_folder);
}
