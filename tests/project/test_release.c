/* The files that earlier releases wrote still open whole. tests/release/README.md lists them. */
#include "tests/support/support.h"

#define SET "folded-00001-of-00002.gguf"

static void copy_files_of(const char *version)
{
    run(0, "cp '" SOURCE_DIR "/tests/release/%s/'* .", version);
}

START_TEST(every_layout_unpacks)
{
    copy_files_of("0.1.0");
    run(0, "gguf-repack repacked.gguf plain.gguf --layout plain");
    expect_same_file("plain.gguf", "plain-rows.gguf");
    run(0, "gguf-hash repacked.gguf --check repacked.manifest --strict");
}
END_TEST

START_TEST(a_split_file_merges)
{
    copy_files_of("0.1.0");
    run(0, "gguf-verify set-00002-of-00003.gguf --strict");
    run(0, "gguf-hash set-00001-of-00003.gguf --check set.manifest --strict");
    run(0, "gguf-edit set-00003-of-00003.gguf merged.gguf --merge");
    expect_same_file("merged.gguf", "packs/llama-PTQ1_0.gguf");
}
END_TEST

START_TEST(digests_of_weights_stay_the_same)
{
    copy_files_of("0.1.0");
    run(0, "for f in $(cut -d' ' -f5 packs.manifest); do gguf-hash $f --weights --no-layer; done | "
           "cmp - packs.manifest");
}
END_TEST

START_TEST(a_calibrated_file_runs_and_keeps_its_record)
{
    copy_files_of("0.2.0");
    run(0, "gguf-verify calibrated.gguf --for llama.cpp --strict");
    run(0, "gguf-hash calibrated.gguf --check calibrated.manifest --strict");
    run(0, "gguf-run generate calibrated.gguf --prompt Hi -n 2");
    run(0, "gguf-edit calibrated.gguf copy.gguf");
    expect_same_file("copy.gguf", "calibrated.gguf");
    outcome record = run(0, "for key in method text chunks context; do echo $(gguf-inspect "
                            "calibrated.gguf --key ternkit.calibration.$key); done");
    ck_assert_str_eq(record.out, "asymmetric GPTQ, refined\nself:0\n16\n32\n");
}
END_TEST

START_TEST(shards_that_were_written_apart_are_one_model)
{
    copy_files_of("0.2.0");
    run(0, "gguf-verify " SET " --against calibrated.gguf");
    run(0, "gguf-edit " SET " merged.gguf --merge && gguf-hash merged.gguf --check merged.sha256");

    /* Their mark still tells them from the shards of another job. */
    run(0, "gguf-edit calibrated.gguf in.gguf --split 8 && gguf-hadamard fold "
           "in-00001-of-00002.gguf folded.gguf --type Q8_0 --seed 7 --keep-split --shard 2 -f");
    expect_finding(run(1, "gguf-verify " SET " --json"), "shard.other_job");
}
END_TEST

/* The file has a plain and a folded entry for each of the layer's seven matrices. A fit that uses
 * an entry differs from the fit without it. */
START_TEST(every_entry_of_an_importance_file_is_used)
{
    const char *job =
        text("gguf-quantize " SET " --pure --allow-requantize %s", _i ? "--unfold" : "");
    copy_files_of("0.2.0");
    run(0, "%s even.gguf Q4_0 && %s weighted.gguf Q4_0 --imatrix imatrix.gguf", job, job);
    const tk_header *even = open_model("even.gguf")->header;
    const tk_header *weighted = open_model("weighted.gguf")->header;
    int changed = 0;
    for (size_t i = 0; i < even->tensor_count; i++) {
        const tk_tensor *a = &even->tensors[i], *b = &weighted->tensors[i];
        changed += memcmp(tensor_bytes(a), tensor_bytes(b), a->size) != 0;
    }
    ck_assert_int_eq(changed, 7);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_layout_unpacks);
    tcase_add_test(tests, a_split_file_merges);
    tcase_add_test(tests, digests_of_weights_stay_the_same);
    tcase_add_test(tests, a_calibrated_file_runs_and_keeps_its_record);
    tcase_add_test(tests, shards_that_were_written_apart_are_one_model);
    tcase_add_loop_test(tests, every_entry_of_an_importance_file_is_used, 0, 2);
}
