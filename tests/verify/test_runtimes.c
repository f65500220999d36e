/* Where a file runs. tests/peers/test_runtime_support.py puts the same to two real runtimes. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

static const char *const runtimes[] = {"llama.cpp",    "ollama",    "prism",
                                       "ik_llama.cpp", "koboldcpp", "llama.cpp@b9222",
                                       "ollama@0.24",  "prism-v5"};

/* For each runtime: '.' runs; 'e' or 'r' refuses, with an exact or a rounded route; 'E' or 'R' the
 * same for unknown; 'N' nonsense. */
static const struct {
    const char *make, *outcomes;
} files[] = {
    {"cp packs/llama-TQ1_0.gguf in.gguf", ".e.E..e."},
    {"cp packs/llama-PTQ1_0.gguf in.gguf", "ee..eeee"},
    {"cp packs/qwen3-legacy42.gguf in.gguf", "eeeeeee."},
    {"cp packs/qwen35-PQ2_0.gguf in.gguf", "ee..rrrr"},
    {"cp packs/qwen35-Q2_0.gguf in.gguf", "...ERrrr"},
    {"cp packs/qwen35-tied-PTQ1_0.gguf in.gguf", "ee.Rrrrr"},
    {"gguf-quantize packs/qwen3moe-PQ2_0.gguf in.gguf F16", "....RNNN"},
    {"gguf-quantize packs/qwen3-PQ2_0.gguf in.gguf Q2_0", "...E.eee"},
    {"gguf-repack packs/qwen3-PQ2_0.gguf in.gguf --layout PQ2_0_4x8", "eeeeeeee"},
    {"gguf-quantize packs/qwen3-PQ2_0.gguf q8 Q8_0 && gguf-repack q8 in.gguf --layout Q8_0_8x4",
     "eeeeeeee"},
    {"gguf-quantize packs/llama-TQ1_0.gguf q Q8_0 && gguf-edit q m.gguf --split 10 && mkdir "
     "in.gguf && mv m-* in.gguf",
     "......e."},
    {"gguf-edit packs/qwen35-PQ2_0.gguf m.gguf --split 10 && mkdir in.gguf && mv m-* in.gguf",
     "ee..rrrr"},
};

static void expect_route(const json_t *entry, const char *runtime, bool exact)
{
    size_t size;
    /* Ollama is promised nothing of the qwen packs, whose vocabulary is not BPE. */
    follow_advice(entry, "out.gguf");
    const char *codes =
        fault_codes(run(ANY_STATUS, "gguf-verify out.gguf --for %s --json", runtime));
    ck_assert(!*codes ||
              (strcmp(runtime, "ollama@0.24") == 0 && strcmp(codes, "runtime.unchecked") == 0));
    read_file("out.gguf", &size);
    ck_assert_uint_eq(size, (size_t)number_of(entry, "bytes"));
    ck_assert(json_is_true(json_object_get(entry, "exact")) == exact);
    if (exact) {
        run(0, "gguf-quantize in.gguf a F32 -f --no-sync && gguf-quantize out.gguf b F32 -f "
               "--no-sync");
        expect_same_tensors("a", "b");
    }
    run(0, "rm out.gguf");
}

START_TEST(each_route_arrives_at_its_size)
{
    run(0, "%s", files[_i].make);
    const json_t *entries = json_object_get(run(0, "gguf-inspect in.gguf --json").json, "runtimes");
    ck_assert_uint_eq(json_array_size(entries), TK_COUNT(runtimes));
    for (size_t r = 0; r < TK_COUNT(runtimes); r++) {
        const json_t *entry = json_array_get(entries, r);
        char mark = files[_i].outcomes[r];
        const char *word = mark == '.'          ? "runs"
                           : mark == 'N'        ? "nonsense"
                           : strchr("ER", mark) ? "unknown"
                                                : "refuses";
        ck_assert_str_eq(text_of(entry, "name"), runtimes[r]);
        ck_assert_str_eq(text_of(entry, "outcome"), word);
        outcome gate = run(mark != '.', "gguf-verify in.gguf --for %s --json", runtimes[r]);
        if (mark == '.')
            continue;
        const json_t *finding = expect_diagnosis(
            gate, text("runtime.%s", strchr("ER", mark) ? "unchecked" : word), "Convert it");
        ck_assert_str_eq(text_of(finding, "fix"), text_of(entry, "fix"));
        expect_route(entry, runtimes[r], strchr("eE", mark));
    }
}
END_TEST

START_TEST(the_summary_has_a_line_for_each_outcome)
{
    const char *out = run(0, "gguf-inspect packs/qwen35-Q2_0.gguf").out;
    expect_text(out, "\nruns on ");
    expect_text(out, "\nrefused by ");
    expect_text(out, "\nnot sure of ");
    expect_text(out, " gguf-quantize packs/qwen35-Q2_0.gguf out.gguf --for koboldcpp\n");
    expect_text(run(0, "gguf-inspect packs/qwen35-tied-PTQ1_0.gguf").out, "b10777");
}
END_TEST

START_TEST(apps_go_by_their_names)
{
    static const char *const later[] = {"Ollama",           "ollama@0.40.6",    "ollama@1",
                                        "llama.cpp@b11556", "llama.cpp@v0.9.0", "prism@v7"},
                             *const older[] = {"ollama@0.40.5",    "ollama@0.9",
                                               "llama.cpp@b11555", "llama.cpp-old",
                                               "llama.cpp-b9222",  "prism@v5"};
    for (size_t i = 0; i < TK_COUNT(later); i++) {
        run(0, "gguf-verify packs/qwen35-Q2_0.gguf --for %s", later[i]);
        run(1, "gguf-verify packs/qwen35-Q2_0.gguf --for llama.cpp --for %s", older[i]);
    }
    run(2, "gguf-verify packs/qwen35-Q2_0.gguf --for ollama@new");
    expect_text(run(0, "gguf-quantize packs/qwen35-PQ2_0.gguf o.gguf --for ollama").out,
                "give --for ollama@0.24");
    run(0, "gguf-diff o.gguf packs/qwen35-Q2_0.gguf | grep -q 'same weights'");
    run(0, "gguf-verify packs/llama-TQ2_0.gguf --for lm-studio --for koboldcpp");
    expect_diagnosis(run(2, "gguf-verify packs/llama-TQ2_0.gguf --for olama --json"),
                     "usage.runtime", "Did you mean ollama?");
}
END_TEST

START_TEST(a_faulty_file_runs_nowhere)
{
    draft *d = draft_from("packs/llama-TQ2_0.gguf");
    draft_drop(d, "output_norm.weight");
    draft_save(d, "in.gguf");
    expect_text(run(1, "gguf-inspect in.gguf").out, "until the errors are repaired");
    ck_assert_ptr_null(strstr(run(1, "gguf-verify in.gguf --for llama.cpp").out, "runs on"));
}
END_TEST

START_TEST(an_unknown_type_has_no_route)
{
    draft *d = draft_from("packs/llama-TQ2_0.gguf");
    draft_find(d, "output.weight")->id = 177;
    draft_save(d, "in.gguf");
    const json_t *finding =
        expect_finding(run(1, "gguf-verify in.gguf --for prism --json"), "runtime.refuses");
    expect_text(text_of(finding, "message"), "lacks type 177. Use another runtime");
    ck_assert_ptr_null(json_object_get(finding, "fix"));
}
END_TEST

START_TEST(late_types_and_foreign_repacks_are_named)
{
    expect_text(run(0, "gguf-verify packs/llama-PTQ1_0.gguf --for prism").out, "b10683");
    run(0, "gguf-quantize packs/llama-TQ2_0.gguf one.gguf Q1_0 --lossy");
    expect_text(run(0, "gguf-verify one.gguf --for llama.cpp@b9222").out, "predates Q1_0");
    expect_text(run(1, "gguf-verify one.gguf --for ollama@0.24").out, "in 0.24 lacks Q1_0");
    draft *d = draft_from("packs/llama-TQ2_0.gguf");
    draft_find(d, "output.weight")->id = 161;
    draft_save(d, "in.gguf");
    expect_text(run(0, "gguf-verify in.gguf").out, "PTQ1_0_R8");
}
END_TEST

START_TEST(a_shared_reason_is_given_once)
{
    const char *out = run(0, "cp packs/qwen35-PQ2_0.gguf m && gguf-inspect m | tee out").out;
    expect_text(out, "each of which lacks PQ2_0 (type 142) and ignores the rotation.");
    ck_assert_str_eq(run(0, "grep -c 'ignores the rotation' out").out, "2\n");
    run(0, "set -e; for p in packs/[lq]*.gguf; do cp -f $p m; gguf-inspect m; done > all");
    ck_assert_str_eq(run(0, "grep -c '^rotation ' all").out, "11\n");
    expect_text(run(0, "gguf-inspect packs/qwen35-Q2_0.gguf").out,
                "KoboldCpp and LM Studio, each of which is not known to apply the rotation");
    ck_assert_str_eq(run(0, "awk 'length > 100 && !/&&/' all").out, "");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_route_arrives_at_its_size, 0, TK_COUNT(files));
    tcase_add_test(tests, the_summary_has_a_line_for_each_outcome);
    tcase_add_test(tests, apps_go_by_their_names);
    tcase_add_test(tests, a_faulty_file_runs_nowhere);
    tcase_add_test(tests, an_unknown_type_has_no_route);
    tcase_add_test(tests, late_types_and_foreign_repacks_are_named);
    tcase_add_test(tests, a_shared_reason_is_given_once);
}
