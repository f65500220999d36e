/* Whole releases: several files, their sums, their companions, and the card. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define LLAMA "packs/llama-TQ2_0.gguf"

static void save_projector(const char *path, uint64_t width)
{
    draft *d = draft_new("clip");
    draft_set(d, "clip.projector_type", string_value("qwen3vl_merger"));
    draft_add_gaussian(d, "mm.2.weight", 32, width);
    draft_save(d, path);
}

static void make_release(void)
{
    run(0, "mkdir r && cp " PACK " 'r/a b.gguf' && gguf-edit packs/qwen35-PTQ1_0.gguf r/s.gguf "
           "--split 14 && echo hi > r/README.md");
    save_projector("r/mmproj.gguf", 256);
    run(0, "cd r && chmod u+w * && sha256sum * > ../sums && mv ../sums SHA256SUMS");
}

static const json_t *file_at(outcome result, size_t index)
{
    return json_array_get(json_object_get(result.json, "files"), index);
}

START_TEST(a_folder_gives_one_table)
{
    make_release();
    const char *out = run(0, "gguf-verify r --for prism --strict").out;
    expect_text(out, "\nr/a b.gguf ");
    expect_text(out, "PTQ1_0  matches  passed\n");
    outcome result = run(1, "gguf-verify r/*.gguf " LLAMA " --for llama.cpp --json");
    ck_assert_uint_eq(json_array_size(json_object_get(result.json, "files")), 4);
    for (size_t i = 0; i < 4; i++)
        ck_assert(json_is_true(json_object_get(file_at(result, i), "ok")) == (i % 2 == 1));
    expect_text(text_of(expect_finding(result, "runtime.refuses"), "message"), "r/a b.gguf: ");
    expect_text(run(2, "gguf-verify absent.gguf " LLAMA).out, "TQ2_0");
    run(2, "gguf-verify r --html page.html");
    expect_finding(run(2, "mkdir e; gguf-verify e --json"), "usage.no_model");
}
END_TEST

START_TEST(the_one_model_of_a_folder_is_also_at_the_top)
{
    make_release();
    outcome result = run(0, "rm r/s-* r/SHA*; gguf-verify r/ --json --against " PACK
                            " --html page.html --sha256 \"$(sha256sum " PACK ")\"");
    expect_text(text_of(result.json, "file"), "a b.gguf");
    ck_assert(json_object_get(result.json, "against") && json_object_get(result.json, "sha256") &&
              file_exists("page.html"));
}
END_TEST

static const struct {
    const char *change, *codes;
} changes[] = {
    {"sha256sum --tag *.* > SHA256SUMS", ""},
    {"sha256sum -b ./*.* | sed 's/$/\\r/' > SHA256SUMS", ""},
    {"{ echo '# sums'; echo; sed -E 's/^\\w+/\\U&/' SHA256SUMS; } | iconv -t UTF-16 > "
     "sha256sums.txt; rm SHA256SUMS",
     ""},
    {"mv README.md 'a\\b'; rm SHA256SUMS; sha256sum * > SHA256SUMS", ""},
    {"echo more >> README.md", "checksum.mismatch"},
    {"printf '\\1' | dd of=s-00002-of-00002.gguf bs=1 seek=9000 conv=notrunc status=none",
     "checksum.mismatch"},
    {"rm README.md", "checksum.absent"},
    {"rm README.md; mkfifo README.md", "checksum.absent"},
    {"sed -i /00002-of/d SHA256SUMS", "checksum.unchecked"},
    {"sed -i 's|README.md|../packs/README.txt|' SHA256SUMS", "checksum.absent"},
    {"sha256sum $PWD/*.* > SHA256SUMS", ""},
    {"cd ..; sha256sum r/*.* > r/SHA256SUMS", ""},
    {"sed -i 's|  |  .\\\\|' SHA256SUMS", ""},
    {"sha256sum --tag *.* | sed 's/SHA256 (/SHA2-256(/; s/) =/)=/' > SHA256SUMS", ""},
    {"mkdir more; cp mmproj.gguf more", "folder.skipped"},
    {"md5sum README.md >> SHA256SUMS", "checksum.line"},
};

START_TEST(the_sums_are_checked)
{
    make_release();
    run(0, "cd r; %s", changes[_i].change);
    ck_assert_str_eq(fault_codes(run(*changes[_i].codes != 0, "gguf-verify r/ --json")),
                     changes[_i].codes);
}
END_TEST

START_TEST(a_projector_must_have_the_width)
{
    save_projector("right.gguf", 256);
    save_projector("wrong.gguf", 128);
    expect_text(run(0, "gguf-verify " PACK " --with right.gguf --strict").out,
                "fits, as a projector");
    expect_diagnosis(run(1, "gguf-verify " PACK " --with right.gguf --with wrong.gguf --json"),
                     "companion.width", "width 128, and this one has 256");
    expect_finding(run(1, "gguf-verify " PACK " --with packs/ggml-vectors.gguf --strict --json"),
                   "companion.unchecked");
    expect_finding(run(1, "gguf-verify right.gguf --with " PACK " --json"), "companion.swapped");
}
END_TEST

START_TEST(a_drafter_must_have_the_vocabulary)
{
    run(0, "gguf-verify " PACK " --with " LLAMA " --strict");
    run(0, "gguf-edit " LLAMA " d.gguf --set 'tokenizer.ggml.tokens[300]=other'");
    expect_diagnosis(run(1, "gguf-verify " PACK " --with d.gguf --json"), "companion.vocabulary",
                     "token 300 is 'other'");
    run(0, "gguf-edit " LLAMA " d.gguf -f --set tokenizer.ggml.bos_token_id=7");
    expect_diagnosis(run(1, "gguf-verify " PACK " --with d.gguf --json"), "companion.vocabulary",
                     "bos_token_id");
}
END_TEST

static void make_drafter(const char *pack, const char *from, const char *architecture,
                         const char *edits)
{
    run(0,
        "gguf-edit %s d.gguf -f --allow-errors --rename '%s.*=%s.*' --set general.architecture=%s "
        "%s",
        pack, from, architecture, architecture, edits);
}

START_TEST(a_drafter_may_not_borrow_what_is_folded)
{
    make_drafter(LLAMA, "llama", "dflash", "--drop token_embd --drop output.weight");
    run(0, "gguf-verify packs/qwen35-unfolded-F32.gguf --with d.gguf --strict");
    outcome result = run(1, "gguf-verify " PACK " --with d.gguf --json");
    follow_advice(expect_diagnosis(result, "companion.borrows_folded", "embedding and output head"),
                  PACK " --with out.gguf");
}
END_TEST

START_TEST(prism_takes_a_drafter_with_only_its_head_folded)
{
    run(0, "gguf-hadamard fold " LLAMA " head.gguf --exclude 'blk.*' --exclude token_embd");
    make_drafter("head.gguf", "llama", "dspark", "");
    outcome result = run(1, "gguf-verify d.gguf --for prism --json");
    ck_assert_str_eq(
        text_of(json_array_get(json_object_get(result.json, "runtimes"), 0), "outcome"), "unknown");
    expect_finding(run(1, "gguf-verify d.gguf --for llama.cpp --json"), "runtime.refuses");
    make_drafter(PACK, "qwen35", "dspark", "");
    expect_finding(run(1, "gguf-verify d.gguf --json"), "hadamard.not_foldable");
}
END_TEST

START_TEST(unchecked_tensors_are_not_said_to_run)
{
    make_drafter(LLAMA, "llama", "olmo2", "");
    const char *out = run(1, "gguf-verify d.gguf --for llama.cpp").out;
    expect_text(run(0, "gguf-verify d.gguf").out, "\nnot fully checked");
    ck_assert(!strstr(out, "runs on") && !strstr(run(0, "gguf-inspect d.gguf").out, "runs on"));
    run(1, "gguf-verify d.gguf --strict");
    run(0, "gguf-edit d.gguf cut.gguf --drop blk.1.ffn_down --allow-errors");
    expect_finding(run(1, "gguf-verify cut.gguf --json"), "model.tensor_missing");
    expect_text(run(0, "gguf-inspect d.gguf --markdown").out, "| not checked |  |");
}
END_TEST

START_TEST(the_card_has_a_row_for_each_file)
{
    make_release();
    const char *out =
        run(0, "cp " LLAMA " 'r/_x|<b>[1]`.gguf'; gguf-inspect r --markdown --context 1024").out;
    expect_text(out, "| File | Size | Types | Runs on | Memory at 1024 tokens |\n| --- |");
    expect_text(out, "\n| &#95;x&#124;&#60;b&#62;&#91;1&#93;&#96;.gguf | 352 KiB | TQ2_0 | "
                     "llama.cpp b11556 or later;");
    expect_text(out, " in 2 shards | PTQ1_0, folded | Prism's fork v7 or later, from about b10683");
    /* The attention layer caches keys and values of width 128. The delta net layer keeps its state,
     * and three steps of 640 channels for its convolution.
     */
    outcome result = run(0, "gguf-inspect " PACK " --markdown --context 1000 --json");
    ck_assert_double_eq(number_of(file_at(result, 0), "cache_bytes"),
                        1024 * 2 * 128 * 2 + (6 * 64 * 64 + 3 * 640) * 4);
    run(2, "gguf-inspect " PACK " " LLAMA);
}
END_TEST

START_TEST(a_file_alone_is_checked_by_the_sums_beside_it)
{
    make_release();
    expect_text(run(0, "echo junk >> r/SHA256SUMS; gguf-verify r/a*.gguf --strict").out,
                ": matches\n");
    run(0, "cp " LLAMA " r/new.gguf; gguf-verify r/new.gguf --strict");
    expect_finding(run(1, "cp " LLAMA " r/a*.gguf; gguf-verify r/a*.gguf --json"),
                   "checksum.mismatch");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_folder_gives_one_table);
    tcase_add_test(tests, the_one_model_of_a_folder_is_also_at_the_top);
    tcase_add_loop_test(tests, the_sums_are_checked, 0, TK_COUNT(changes));
    tcase_add_test(tests, a_projector_must_have_the_width);
    tcase_add_test(tests, a_drafter_must_have_the_vocabulary);
    tcase_add_test(tests, a_drafter_may_not_borrow_what_is_folded);
    tcase_add_test(tests, prism_takes_a_drafter_with_only_its_head_folded);
    tcase_add_test(tests, unchecked_tensors_are_not_said_to_run);
    tcase_add_test(tests, the_card_has_a_row_for_each_file);
    tcase_add_test(tests, a_file_alone_is_checked_by_the_sums_beside_it);
}
