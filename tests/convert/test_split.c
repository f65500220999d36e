/* Splitting and merging, and writing a set one shard at a time with every tool. */
#include "tests/support/draft.h"

#include "gguf/names.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"

static outcome split(const char *input, const char *options)
{
    return run(0, "rm -rf set && mkdir set && gguf-edit %s set/s.gguf --no-sync --json --split %s",
               input, options);
}

static void expect_merges_into(const char *original)
{
    run(0, "gguf-edit set merged.gguf --merge --force --no-sync");
    expect_same_file("merged.gguf", original);
}

START_TEST(shards_are_full_and_within_the_size)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"44K", 44000}, {"0.1mb", 100000}, {"'128 KiB'", 131072}, {"58368B", 58368}};
    for (size_t i = 0; i < TK_COUNT(sizes); i++) {
        ck_assert_str_eq(fault_codes(split(PACK, sizes[i].text)), "");
        const tk_model *model = open_model("set");
        for (const tk_shard *s = model->shards; s < model->shards + model->shard_count; s++) {
            ck_assert_uint_le(tk_file_size(s->file), sizes[i].bytes);
            if (s > model->shards) /* a table entry and padding take under 128 bytes */
                ck_assert_uint_gt(tk_file_size(s[-1].file) + s->header->tensors[0].size + 128,
                                  sizes[i].bytes);
        }
        expect_merges_into(PACK);
    }
}
END_TEST

START_TEST(shards_by_count)
{
    split(PACK, "10 --no-tensor-first-split");
    const tk_model *model = open_model("set");
    static const size_t counts[] = {0, 10, 10, 8};
    ck_assert_uint_eq(model->shard_count, TK_COUNT(counts));
    for (size_t i = 0; i < TK_COUNT(counts); i++)
        ck_assert_uint_eq(model->shards[i].header->tensor_count, counts[i]);
    run(0, "gguf-verify set/s-00004-of-00004.gguf --strict");
    expect_merges_into(PACK);
}
END_TEST

START_TEST(an_unusual_alignment_survives)
{
    draft *d = draft_from(PACK);
    d->alignment = 4096;
    draft_set(d, TK_KEY_ALIGNMENT, number_value(TK_VALUE_U32, 4096));
    draft_save(d, "in.gguf");
    split("in.gguf", "100K");
    expect_merges_into("in.gguf");
}
END_TEST

START_TEST(limits_that_cannot_be_met_or_mean_nothing)
{
    ck_assert_str_eq(text_of(expect_finding(split(PACK, "40K"), "split.too_large"), "tensor"),
                     "blk.0.attn_qkv.weight");
    expect_finding(split(PACK, "1G"), "split.not_needed");
    expect_same_file("set/s.gguf", PACK);

    static const char *const wrong[] = {"0", "1.5",  "-2G",   "2X",
                                        "G", "nanG", "1e30G", "2G --merge"};
    for (size_t i = 0; i < TK_COUNT(wrong); i++)
        expect_finding(run(2, "gguf-edit " PACK " o.gguf --json --split %s", wrong[i]),
                       "usage.arguments");
}
END_TEST

START_TEST(a_failed_set_leaves_nothing)
{
    split(PACK, "10");
    expect_finding(run(2, "gguf-edit set set/s.gguf --keep-split --force --json"),
                   "usage.output_is_input");
    run(0, "mkdir out && touch out/o-00003-of-00003.gguf");
    expect_finding(run(2, "gguf-edit set out/o.gguf --keep-split --json"), "usage.output_exists");
    expect_finding(run(2, "gguf-edit set out/o.gguf --keep-split --shard 4 --json"), "usage.shard");
    expect_finding(run(2, "gguf-edit set out/o.gguf --shard 1 --json"), "usage.shard");
    ck_assert_str_eq(run(0, "ls -A out").out, "o-00003-of-00003.gguf\n");
}
END_TEST

/* Each names its input as $IN and its output's stem as $OUT. */
static const struct {
    const char *input, *command;
} jobs[] = {
    {PACK, "gguf-quantize $IN $OUT.gguf PTQ1_0"},
    {PLAIN, "gguf-quantize $IN $OUT.gguf PQ2_0 --fold --like " PACK},
    {PLAIN, "gguf-quantize $IN $OUT.gguf TQ2_0 --lossy"},
    {PLAIN, "gguf-hadamard fold $IN $OUT.gguf --seed 3"},
    {PACK, "gguf-hadamard unfold $IN $OUT.gguf --type Q8_0"},
    {PACK, "gguf-repack $IN $OUT.gguf --layout PQ2_0_4x8"},
    {PACK,
     "gguf-edit $IN $OUT.gguf --set general.name=x --drop blk.1 --graft " PLAIN " --only ssm_out"},
    {PACK, "gguf-export $IN $OUT.safetensors --unfold"},
    {PACK, "gguf-export $IN $OUT.npz --levels"},
};

START_TEST(shards_written_apart_equal_a_single_run)
{
    const char *command = jobs[_i].command;
    split(jobs[_i].input, "10 --no-tensor-first-split");
    run(0, "mkdir one apart && IN=set OUT=one/m && %s --no-sync --keep-split", command);
    for (unsigned shard = 1; shard <= 4; shard++)
        run(0,
            "IN=set OUT=apart/m && %s --no-sync --keep-split --shard %u && "
            "test $(ls apart | wc -l) = %u",
            command, shard, shard);
    run(0, "diff -r one apart");
    if (strstr(command, "gguf-export"))
        return;
    run(0, "IN=%s OUT=whole && %s --no-sync", jobs[_i].input, command);
    run(0, "gguf-edit apart merged.gguf --no-sync");
    expect_same_file("merged.gguf", "whole.gguf");
}
END_TEST

START_TEST(a_new_split_can_be_written_apart)
{
    split(PACK, "200K");
    run(0, "mkdir apart && for n in 3 1 2; do "
           "gguf-edit " PACK " apart/s.gguf --no-sync --split 200K --shard $n || exit 1; done");
    run(0, "diff -r set apart");
}
END_TEST

START_TEST(a_long_list_of_shards_is_abridged)
{
    const char *command = "gguf-edit packs/qwen35-PQ2_0.gguf m.gguf --split 1 --dry-run";
    const char *out = run(0, "%s", command).out;
    ck_assert(strstr(out, "m-00001-of-00028") && strstr(out, "m-00028-of-00028"));
    ck_assert(!strstr(out, "m-00020-of-00028"));
    json_t *files = json_object_get(run(0, "%s --json", command).json, "files");
    ck_assert_uint_eq(json_array_size(files), 28);
}
END_TEST

static const char *const other_jobs[][2] = {
    {"gguf-hadamard fold s-00001-of-00002.gguf o.gguf", "--seed 2"},
    {"gguf-hadamard fold s-00001-of-00002.gguf o.gguf", "--block 64"},
    {"gguf-quantize s-00001-of-00002.gguf o.gguf Q8_0", "--tensor-type ffn_up=F16"},
    {"gguf-quantize s-00001-of-00002.gguf o.gguf PQ2_0 --lossy", "--method absmax"},
    {"gguf-edit s-00001-of-00002.gguf o.gguf --set general.name=a", "--set general.name=b"},
};

START_TEST(shards_of_two_jobs_do_not_pass)
{
    const char *job = text("%s --keep-split --force --no-sync", other_jobs[_i][0]);
    run(0,
        "gguf-edit packs/qwen35-unfolded-F32.gguf s.gguf --split 14 && %s --shard 1 && %s %s "
        "--shard 2",
        job, job, other_jobs[_i][1]);
    expect_finding(run(1, "gguf-verify o-00001-of-00002.gguf --json"), "shard.other_job");
    expect_finding(run(1, "gguf-edit o-00001-of-00002.gguf whole.gguf --json"), "shard.other_job");

    /* The folder, the threads and the CPU are no part of a job. */
    run(0, "mkdir far; cp s-* far; cd far; %s --shard 2 -t 1; mv o-* ..", job);
    run(0, "gguf-verify o-00001-of-00002.gguf --strict");
    run(0, "gguf-edit o-00001-of-00002.gguf whole.gguf && ! grep -q ternkit.job whole.gguf");
}
END_TEST

START_TEST(a_shard_without_the_mark_among_marked_ones_is_a_warning)
{
    run(0, "gguf-edit packs/qwen35-unfolded-F32.gguf s.gguf --split 14 && gguf-verify "
           "s-00001-of-00002.gguf --strict && "
           "gguf-hadamard fold s-00001-of-00002.gguf o.gguf --keep-split --shard 1 && cp "
           "s-00002-of-00002.gguf o-00002-of-00002.gguf");
    expect_finding(run(1, "gguf-verify o-00001-of-00002.gguf --strict --json"), "shard.unmarked");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_long_list_of_shards_is_abridged);
    tcase_add_test(tests, shards_are_full_and_within_the_size);
    tcase_add_test(tests, shards_by_count);
    tcase_add_test(tests, an_unusual_alignment_survives);
    tcase_add_test(tests, limits_that_cannot_be_met_or_mean_nothing);
    tcase_add_test(tests, a_failed_set_leaves_nothing);
    tcase_add_loop_test(tests, shards_written_apart_equal_a_single_run, 0, TK_COUNT(jobs));
    tcase_add_test(tests, a_new_split_can_be_written_apart);
    tcase_add_loop_test(tests, shards_of_two_jobs_do_not_pass, 0, TK_COUNT(other_jobs));
    tcase_add_test(tests, a_shard_without_the_mark_among_marked_ones_is_a_warning);
}
