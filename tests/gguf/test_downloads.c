/* Files that are not what they claim. Each gets one finding, and its advice works. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define PACK "packs/qwen3-PQ2_0.gguf"
#define HASH "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"

static const char *const readers[] = {
    "gguf-inspect in.gguf",
    "gguf-verify in.gguf",
    "gguf-hadamard check in.gguf",
    "gguf-quantize in.gguf out.gguf F16",
    "gguf-edit in.gguf out.gguf --set a=u8:1",
};

static const struct {
    const char *writer, *code, *advice;
} impostors[] = {
    {"echo ' <!DOCTYPE html><html>401'", "file.html", "/resolve/ instead of /blob/"},
    {"echo '{\"error\": \"Access denied\"}'", "file.json", "Access denied"},
    {"echo 'Entry not found'", "file.not_gguf", "It begins: Entry not found."},
    {"printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:" HASH
     "\\nsize 7206168928\\n'",
     "file.lfs_pointer", "7206168928 bytes (6.71 GiB) with the SHA-256 " HASH ". Run git lfs pull"},
    {"true", "file.empty", "download it again"},
    {"head -c 100000 /dev/zero", "file.zeros", "Let the download finish"},
    {"printf '\\2\\0\\0\\0\\0\\0\\0\\0{}'", "file.safetensors", "name its folder"},
    {"printf 'PK\\3\\4\\0\\0'", "file.zip", "unzip"},
    {"printf 'tjgg\\3\\0\\0\\0'", "file.ggml", "convert_llama_ggml_to_gguf.py"},
    {"printf '\\x28\\xb5\\x2f\\xfd\\0'", "file.compressed", "unzstd"},
    {"printf '\\1\\2\\3\\4\\5'", "file.not_gguf", "01020304"},
    {"printf 'GGUF\\1\\0\\0\\0'; tail -c +9 " PACK, "file.gguf_v1", "newer edition"},
    {"printf 'GGUF\\4\\0\\0\\0'; tail -c +9 " PACK, "file.version", "version 4"},
    {"printf GG", "file.truncated", "inside its header"},
    {"head -c 1000 " PACK, "file.truncated", "Resume or repeat the download"},
    {"head -c -1000 " PACK, "file.truncated",
     "so 1000 (1000 bytes) are missing, starting in blk.1.ffn_down"},
    {"head -c 20000 " PACK, "file.truncated", "starting in token_embd.weight"},
    {"head -c 8500 packs/qwen3-legacy42.gguf", "file.truncated", "Resume"},
    {"head -c 90000 packs/qwen3-legacy42.gguf", "file.truncated", "Resume"},
    {"head -c 90000 packs/qwen35-Q2_0.gguf", "file.truncated", "Resume"},
    {"gzip < " PACK " | head -c 500", "file.truncated", "Resume"},
    {"gzip < " PACK " | head -c 10; echo 'no deflate data'", "gzip.corrupt", "Download it again"},
};

START_TEST(an_impostor_gets_one_message)
{
    run(0, "{ %s; } > in.gguf", impostors[_i].writer);
    for (size_t i = 0; i < TK_COUNT(readers); i++)
        expect_diagnosis(run(1, "%s --json", readers[i]), impostors[_i].code, impostors[_i].advice);
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(a_cut_gzip_file_gets_one_message)
{
    run(0, "gzip < " PACK " > whole.gz; head -c 100000 whole.gz > a; head -c -4 whole.gz > b");
    expect_diagnosis(run(1, "gguf-verify a --json"), "file.truncated", "are missing");
    expect_diagnosis(run(0, "gguf-verify b --json"), "gzip.truncated", "checksum was not checked");
}
END_TEST

START_TEST(a_preallocated_download_is_found)
{
    const char *name = "blk.1.ffn_up.weight";
    uint64_t at = tk_header_tensor(open_model(PACK)->header, name)->position + 1024;
    draft *d = draft_from(PACK);
    memset(draft_find(d, name)->bytes + 1023, 0x55, 8194);
    memset(draft_find(d, name)->bytes + 1024, 0, 8192);
    draft_save(d, "in.gguf");
    const json_t *finding =
        expect_diagnosis(run(1, "gguf-verify in.gguf --json"), "weights.zeroed", "let it finish");
    ck_assert_str_eq(text_of(finding, "tensor"), name);
    ck_assert(number_of(finding, "byte") == (double)at);
}
END_TEST

/* Each cuts the pack in twelve, and leaves a file that the join must not take in. */
static const struct {
    const char *cut, *first, *later;
} cuts[] = {
    {"split -n 12 -d -a 3 " PACK " 'a b.gguf.'", "a b.gguf.000", "a b.gguf.011"},
    {"split -n 12 " PACK " 'a b.gguf.'", "a b.gguf.aa", "a b.gguf.ab"},
    {"split -n 12 -a 1 " PACK " 'a b.gguf-split-'", "a b.gguf-split-a", "a b.gguf-split-c"},
    {"for n in {1..12}; do split -n $n/12 " PACK " > 'a b.gguf.part'${n}of12; done",
     "a b.gguf.part1of12", "a b.gguf.part10of12"},
};

START_TEST(byte_split_parts_are_joined)
{
    run(0, "%s; echo 0 > 'a b.gguf.sha256'", cuts[_i].cut);
    const char *parts[] = {cuts[_i].first, cuts[_i].later};
    for (size_t i = 0; i < TK_COUNT(parts); i++) {
        const json_t *finding = expect_diagnosis(run(1, "gguf-inspect '%s' --json", parts[i]),
                                                 "file.byte_split", "join them");
        follow_advice(finding, "'a b.gguf'");
        expect_same_file("a b.gguf", PACK);
        run(1, "%s", text_of(finding, "fix")); /* it replaces nothing */
        run(0, "rm 'a b.gguf'");
    }
}
END_TEST

START_TEST(a_second_download_is_no_part)
{
    run(0, "head -c 90000 " PACK " > in.gguf.1");
    expect_diagnosis(run(1, "gguf-inspect in.gguf.1 --json"), "file.truncated", "Resume");
}
END_TEST

#define SHARD(n) " m-0000" #n "-of-00003.gguf"

static const struct {
    const char *harm, *path, *code, *advice;
} shard_faults[] = {
    {"rm" SHARD(2), SHARD(3), "shard.missing", "Shard 2 of 3 is missing: m-00002-of-00003.gguf"},
    {"rm" SHARD(1), SHARD(2), "shard.missing", "Shard 1 of 3 is missing"},
    {"cp" SHARD(2) SHARD(3), SHARD(1), "shard.repeated", "Download shard 3 again"},
    {"gguf-edit packs/llama-TQ1_0.gguf x.gguf --split 8 && mv x-00002-*" SHARD(2), SHARD(1),
     "shard.foreign", "m-00002-of-00003.gguf is not from the same set"},
    {"gguf-edit " PACK " x.gguf --split 9 && mv x-00002-*" SHARD(2), SHARD(1), "shard.foreign",
     "Download the set again"},
    {"truncate -s -100" SHARD(2), SHARD(1), "file.truncated", "m-00002-of-00003.gguf is truncated"},
    {"cat m-* > all.gguf", "all.gguf", "shard.joined", "FIRST-SHARD OUT --merge"},
    {"mv" SHARD(1) " blob", "blob", "shard.missing", "use the path under snapshots"},
};

START_TEST(a_shard_of_another_edition_is_named)
{
    run(0,
        "gguf-edit packs/qwen35-PQ2_0.gguf m.gguf --split 10 && gguf-verify" SHARD(1) " --strict");
    run(0, "gguf-edit packs/qwen35-PTQ1_0.gguf x.gguf --split 10 && mv x-00002-*" SHARD(2));
    expect_diagnosis(run(0, "gguf-inspect" SHARD(1) " --json"), "shard.edition",
                     "PTQ1_0 in m-00002-of-00003.gguf");
}
END_TEST

START_TEST(a_faulty_shard_is_named)
{
    run(0, "gguf-edit " PACK " m.gguf --split 8 && %s", shard_faults[_i].harm);
    for (int reads = 0; reads < 2; reads++)
        expect_diagnosis(
            run(1, "gguf-%s %s --json", reads ? "verify" : "inspect", shard_faults[_i].path),
            shard_faults[_i].code, shard_faults[_i].advice);
}
END_TEST

START_TEST(trailing_bytes_are_cut_off)
{
    run(0, "cat " PACK " %s > in.gguf", _i ? PACK : "packs/README.md");
    follow_advice(expect_diagnosis(run(0, "gguf-verify in.gguf --json"), "file.trailing_bytes",
                                   _i ? "start another GGUF file" : "compare its checksum"),
                  "out.gguf");
    expect_same_file("out.gguf", PACK);
}
END_TEST

START_TEST(a_misplaced_tensor_is_put_back)
{
    draft *d = draft_from(PACK);
    draft_find(d, "blk.0.attn_k.weight")->gap = 64;
    draft_save(d, "in.gguf");
    const json_t *finding = expect_diagnosis(run(1, "gguf-verify in.gguf --json"),
                                             "tensor.misplaced", "after blk.0.attn_q.weight");
    ck_assert_str_eq(text_of(finding, "tensor"), "blk.0.attn_k.weight");
    follow_advice(finding, "out.gguf");
    expect_same_file("out.gguf", PACK);
}
END_TEST

START_TEST(an_overlap_names_both)
{
    draft *d = draft_from(PACK);
    draft_find(d, "blk.0.attn_k.weight")->skew = -32;
    draft_save(d, "in.gguf");
    expect_diagnosis(run(1, "gguf-verify in.gguf --json"), "tensor.overlap",
                     "blk.0.attn_k.weight overlaps blk.0.attn_q.weight by 32 bytes");
}
END_TEST

static const struct {
    uint32_t id;
    const char *code, *advice;
} foreign_types[] = {
    {36, "type.i2_s", "bitnet.cpp"},
    {31, "type.unknown", "plain Q4_0"},
    {134, "type.unknown", "ik_llama.cpp"},
    {150, "type.unknown", "another fork"},
    {999, "type.unknown", "the fork that wrote it"},
};

START_TEST(a_foreign_type_is_traced)
{
    draft *d = draft_new("bitnet");
    draft_add(d, "blk.0.ffn_up.weight", TK_I2_S, 128, 2, NULL)->id = foreign_types[_i].id;
    draft_save(d, "in.gguf");
    expect_diagnosis(run(0, "gguf-inspect in.gguf --json"), foreign_types[_i].code,
                     foreign_types[_i].advice);
}
END_TEST

START_TEST(legacy_id_42_is_converted)
{
    follow_advice(expect_diagnosis(run(0, "gguf-verify packs/qwen3-legacy42.gguf --json"),
                                   "type.legacy_42", "converts exactly"),
                  "out.gguf");
    expect_same_tensors("out.gguf", PACK);
}
END_TEST

START_TEST(a_faulty_key_is_mended)
{
    tk_value row = array_value(TK_VALUE_U8, NULL, 0);
    const struct {
        const char *key;
        tk_value value;
        int status;
        const char *code, *advice;
    } faults[] = {
        {"general.file_type", number_value(TK_VALUE_U32, 7), 0, "key.file_type",
         "says Q8_0 (7), but the weights are mostly PQ2_0"},
        {"general.file_type", number_value(TK_VALUE_I32, 141), 1, "key.type", "any type but u32"},
        {"general.alignment", number_value(TK_VALUE_U32, 48), 1, "key.alignment", "power of two"},
        {"it's nested", array_value(TK_VALUE_ARRAY, &row, 1), 1, "key.nested_array", "Remove it"},
    };
    draft *d = draft_from(PACK);
    draft_set(d, faults[_i].key, faults[_i].value);
    d->alignment = draft_get(d, "general.alignment") ? 48 : 32;
    draft_save(d, "in.gguf");
    follow_advice(expect_diagnosis(run(faults[_i].status, "gguf-verify in.gguf --json"),
                                   faults[_i].code, faults[_i].advice),
                  "out.gguf");
    expect_same_file("out.gguf", PACK);
}
END_TEST

START_TEST(a_mistyped_split_key_is_merged_away)
{
    draft *d = draft_from(PACK), *last = draft_new("qwen3");
    last->tensors[last->tensor_count++] = d->tensors[--d->tensor_count];
    for (int n = 0; n < 2; n++) {
        draft *shard = n ? last : d;
        draft_set(shard, "split.no", number_value(n ? TK_VALUE_U16 : TK_VALUE_U32, n));
        draft_set(shard, "split.count", number_value(TK_VALUE_U16, 2));
        draft_set(shard, "split.tensors.count", number_value(TK_VALUE_I32, d->tensor_count + 1));
        draft_save(shard, text("m-0000%d-of-00002.gguf", n + 1));
    }
    remove("packs");
    follow_advice(expect_diagnosis(run(1, "gguf-verify . --json"), "key.type", "u16"), "out.gguf");
    expect_same_file("out.gguf", SOURCE_DIR "/tests/" PACK);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_impostor_gets_one_message, 0, TK_COUNT(impostors));
    tcase_add_test(tests, a_cut_gzip_file_gets_one_message);
    tcase_add_test(tests, a_preallocated_download_is_found);
    tcase_add_loop_test(tests, byte_split_parts_are_joined, 0, TK_COUNT(cuts));
    tcase_add_test(tests, a_second_download_is_no_part);
    tcase_add_test(tests, a_shard_of_another_edition_is_named);
    tcase_add_loop_test(tests, a_faulty_shard_is_named, 0, TK_COUNT(shard_faults));
    tcase_add_loop_test(tests, trailing_bytes_are_cut_off, 0, 2);
    tcase_add_test(tests, a_misplaced_tensor_is_put_back);
    tcase_add_test(tests, an_overlap_names_both);
    tcase_add_loop_test(tests, a_foreign_type_is_traced, 0, TK_COUNT(foreign_types));
    tcase_add_test(tests, legacy_id_42_is_converted);
    tcase_add_loop_test(tests, a_faulty_key_is_mended, 0, 4);
    tcase_add_test(tests, a_mistyped_split_key_is_merged_away);
}
