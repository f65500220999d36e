/* Ordinary ways for a model to arrive. Every tool takes them all. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define PACK "packs/qwen35-PQ2_0.gguf"

static void save_big_endian(const char *path)
{
    draft *d = draft_from(PACK);
    d->big_endian = true;
    for (draft_tensor *t = d->tensors; t < d->tensors + d->tensor_count; t++) {
        size_t word = t->id == 0 ? 4 : 2, step = t->id == 142 ? 34 : word;
        for (size_t at = 0; at < t->size; at += step)
            tk_swap_words(t->bytes + at, 1, word);
    }
    draft_save(d, path);
}

#define SPLIT "mkdir d && gguf-edit " PACK " d/m.gguf --split 10"

/* How to make it, what to put before a tool, and how to name it. */
static const struct {
    const char *make, *pipe, *path;
} arrivals[] = {
    {SPLIT, "", "d/m-00002-of-00003.gguf"},
    {SPLIT " && gguf-edit " PACK
           " d/mmproj-F16.gguf --set general.type=mmproj && touch d/README.md",
     "", "d/"},
    {SPLIT " && gzip d/*", "", "d/m-00003-of-00003.gguf.gz"},
    {SPLIT " && mkdir s && for f in d/*; do b=${f//[!0-9]}; mv $f $b; ln -s ../$b s/${f#d/}; done",
     "", "s/m-00001-of-00003.gguf"},
    {"cp " PACK " sha256-9f86d0", "", "sha256-9f86d0"},
    {"cp " PACK " \"模型 it's \\$HOME%s.gguf\"", "", "\"模型 it's \\$HOME%s.gguf\""},
    {"gzip < " PACK " > m.gguf.gz", "", "m.gguf.gz"},
    {"true", "", "big.gguf"},
    {"true", "cat " PACK " |", "-"},
    {"true", "gzip < big.gguf |", "-"},
    {"true", "", "<(cat " PACK ")"},
};

START_TEST(every_tool_takes_it)
{
    static const struct {
        const char *tool, *arguments;
    } writers[] = {
        {"gguf-quantize", "PTQ1_0"},   {"gguf-hadamard unfold", ""},
        {"gguf-edit", "--set a=u8:1"}, {"gguf-repack", "--layout PQ2_0_4x8"},
        {"gguf-export", "--folded"},
    };
    const char *pipe = arrivals[_i].pipe, *path = arrivals[_i].path;
    save_big_endian("big.gguf");
    run(0, "%s", arrivals[_i].make);
    for (size_t i = 0; i < TK_COUNT(writers); i++) {
        const char *tool = writers[i].tool, *arguments = writers[i].arguments;
        const char *ending = strcmp(tool, "gguf-export") == 0 ? "npz" : "gguf";
        run(0, "%s " PACK " expected.%s %s --force --no-sync", tool, ending, arguments);
        run(0, "%s %s %s actual.%s %s --force --no-sync", pipe, tool, path, ending, arguments);
        expect_same_file(text("actual.%s", ending), text("expected.%s", ending));
    }
    run(0, "%s gguf-verify %s --strict", pipe, path);
    run(0, "%s gguf-diff %s " PACK, pipe, path);
    ck_assert_str_eq(run(0, "%s gguf-hash %s --weights | grep -Eo '[0-9a-f]{16,}'", pipe, path).out,
                     run(0, "gguf-hash " PACK " --weights | grep -Eo '[0-9a-f]{16,}'").out);
    run(0, "%s gguf-hadamard check %s --strict", pipe, path);
    outcome result = run(0, "%s gguf-inspect %s --strict --json", pipe, path);
    ck_assert(number_of(result.json, "tensor_count") == 28);
}
END_TEST

START_TEST(wrappings_come_off)
{
    if (_i)
        save_big_endian("in.gguf");
    else
        run(0, "gzip < " PACK " > in.gguf");
    follow_advice(expect_diagnosis(run(0, "gguf-verify in.gguf --json"),
                                   _i ? "file.big_endian" : "file.gzip",
                                   _i ? "makes it little-endian" : "Unpack it"),
                  "out.gguf");
    expect_same_file("out.gguf", PACK);

    run(0, "rm out.gguf");
    follow_advice(expect_diagnosis(run(1, "gguf-verify in.gguf --for prism --json"),
                                   "runtime.refuses", _i ? "big-endian" : "gzip"),
                  "out.gguf --for prism");
}
END_TEST

START_TEST(advice_quotes_the_path)
{
    static const char *const words[] = {"\"it's; \\$(touch oops) *\"", "$'new\\nline\\e[0m\\xff'",
                                        "-dash", "out.gguf"};
    run(0, "cp -- " PACK " %s", words[_i]);
    outcome result = run(1, "gguf-verify --for llama.cpp --json -- %s", words[_i]);
    follow_advice(expect_finding(result, "runtime.refuses"), _i == 3 ? "new.gguf" : "out.gguf");
    ck_assert(!file_exists("oops"));
}
END_TEST

START_TEST(the_start_of_a_download_tells_the_rest)
{
    size_t size;
    read_file(PACK, &size);
    run(0, "head -c 20000 " PACK " > start");
    outcome piped = run(0, "cat start | gguf-inspect - --json");
    outcome saved = run(1, "gguf-inspect start --json");
    ck_assert(number_of(piped.json, "expected_bytes") == size);
    ck_assert(number_of(saved.json, "expected_bytes") == size);
    ck_assert_str_eq(text_of(saved.json, "architecture"), "qwen35");
    expect_text(run(1, "gguf-inspect start").out, "Prism's fork");
    /* It stops reading after the header, so even an endless pipe will do. */
    expect_text(run(0, "cat start /dev/zero | gguf-inspect -").out, text("expect %zu bytes", size));
}
END_TEST

START_TEST(a_folder_needs_one_model)
{
    run(0, "mkdir empty");
    expect_diagnosis(run(2, "gguf-inspect empty --json"), "usage.no_model",
                     "Name the model's file");
    expect_diagnosis(run(2, "gguf-inspect packs --json"), "usage.several_models", "Name one");
}
END_TEST

static const struct {
    const char *architecture, *type, *tensor, *kind, *words;
    int status; /* of --for */
} companions[] = {
    {"clip", "mmproj", "v.blk.0.attn_q.weight", "projector", "multimodal projector", 0},
    {"llama", "adapter", "blk.0.attn_q.weight.lora_b", "adapter", "LoRA adapter", 0},
    {"controlvector", "", "direction.1", "control_vector", "control vector", 0},
    {NULL, "imatrix", "blk.0.attn_q.weight.in_sum2", "imatrix", "importance matrix", 0},
    {"llama", "model", "blk.0.attn_norm.weight", "fragment", "a fragment", 1},
    {"llama", "model", NULL, "vocabulary", "vocabulary only", 0},
};

START_TEST(each_kind_is_called_what_it_is)
{
    draft *d = companions[_i].tensor ? draft_new("") : draft_from("packs/llama-TQ2_0.gguf");
    d->tensor_count = 0;
    if (strcmp(companions[_i].kind, "adapter") == 0) {
        draft_set(d, "adapter.type", string_value("lora"));
        draft_add_gaussian(d, "blk.0.attn_q.weight.lora_a", 8, 256);
    }
    draft_unset(d, "general.architecture");
    if (companions[_i].architecture)
        draft_set(d, "general.architecture", string_value(companions[_i].architecture));
    draft_set(d, "general.type", string_value(companions[_i].type));
    if (companions[_i].tensor)
        draft_add_ternary(d, companions[_i].tensor, TK_TQ2_0, 256, 16);
    draft_save(d, "in.gguf");
    ck_assert_str_eq(text_of(run(0, "gguf-inspect in.gguf --json").json, "kind"),
                     companions[_i].kind);
    expect_text(run(0, "gguf-inspect in.gguf").out, companions[_i].words);
    run(companions[_i].status, "gguf-verify in.gguf --strict");
    run(1, "gguf-verify in.gguf --for llama.cpp");
}
END_TEST

START_TEST(a_url_gets_the_pipe_that_works)
{
    outcome result = run(2, "gguf-inspect \"file://$PWD/big.gguf?download=true&x\" --json");
    const json_t *finding = expect_diagnosis(result, "system.not_found", "offline");
    /* More than a pipe holds, so that curl is cut off. */
    run(0, "cp " PACK " big.gguf && chmod u+w big.gguf && truncate -s 50M big.gguf");
    expect_text(run(0, "set -o pipefail; %s", text_of(finding, "fix")).out, "qwen35");
    expect_text(run(2, "gguf-quantize https://example.org/a.gguf o.gguf F16").err, "offline");
}
END_TEST

START_TEST(advice_for_a_pipe_does_not_read_it_again)
{
    static const char *const jobs[] = {"cat " PACK " | gguf-verify -", "gguf-verify - < " PACK,
                                       "gguf-verify <(cat " PACK ")"};
    outcome result = run(1, "%s --for llama.cpp --json", jobs[_i]);
    ck_assert_str_eq(text_of(expect_finding(result, "runtime.refuses"), "fix"),
                     "gguf-quantize FILE out.gguf --for llama.cpp");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_tool_takes_it, 0, TK_COUNT(arrivals));
    tcase_add_loop_test(tests, wrappings_come_off, 0, 2);
    tcase_add_loop_test(tests, advice_quotes_the_path, 0, 4);
    tcase_add_test(tests, the_start_of_a_download_tells_the_rest);
    tcase_add_test(tests, a_folder_needs_one_model);
    tcase_add_loop_test(tests, each_kind_is_called_what_it_is, 0, TK_COUNT(companions));
    tcase_add_test(tests, a_url_gets_the_pipe_that_works);
    tcase_add_loop_test(tests, advice_for_a_pipe_does_not_read_it_again, 0, 3);
}
