/* What an export may do to a folder that is there already, and a suggested command to a file. */
#include "tests/support/arrays.h"

#define PACK "packs/qwen3-PQ2_0.gguf"
#define EXPORT "gguf-export " PACK " m --format hf --force --json"

static void expect_kept(const char *options, const char *name)
{
    const char *before = run(0, "cksum m/*").out;
    const json_t *finding = expect_finding(run(2, EXPORT " %s", options), "usage.output_exists");
    expect_text(text_of(finding, "message"), name);
    ck_assert_str_eq(run(0, "cksum m/*").out, before);
    ck_assert_str_eq(run(0, "ls -A | grep ternkit || true").out, "");
}

START_TEST(weights_of_another_name_are_kept)
{
    run(0, EXPORT "; cp m/model.safetensors m/model-finetuned.safetensors");
    expect_kept("", "model-finetuned.safetensors");
}
END_TEST

START_TEST(weights_that_were_saved_again_are_kept)
{
    run(0, EXPORT);
    arrays_save(arrays_from("m/model.safetensors"), "m/model.safetensors");
    expect_kept("--split 100K", "model.safetensors");
    expect_kept("", "model.safetensors");
}
END_TEST

START_TEST(a_file_that_would_not_be_written_anew_is_kept)
{
    run(0, EXPORT " --no-tokenizer; echo mine > m/tokenizer.json");
    expect_kept("--no-tokenizer", "tokenizer.json");
}
END_TEST

START_TEST(permissions_are_passed_on)
{
    run(0, "umask 022; " EXPORT "; chmod 700 m; chmod 600 m/*; chmod 640 m/config.json");
    run(0, "umask 022; " EXPORT " --split 100K");
    ck_assert(!file_exists("m/model.safetensors"));
    ck_assert_str_eq(run(0, "stat -c %%a m m/config.json; stat -c %%a m/[mt]* | uniq").out,
                     "700\n640\n600\n");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, weights_of_another_name_are_kept);
    tcase_add_test(tests, weights_that_were_saved_again_are_kept);
    tcase_add_test(tests, a_file_that_would_not_be_written_anew_is_kept);
    tcase_add_test(tests, permissions_are_passed_on);
}
