/* Models by name, in the hub's cache and in Ollama's store. */
#include "tests/support/draft.h"

#define PACK "packs/llama-TQ2_0.gguf"
#define REPOSITORY "home/.cache/huggingface/hub/models--a--b"
#define STORE "home/.ollama/models"
#define MANIFESTS STORE "/manifests/registry.ollama.ai"
#define AT_HOME                                                                                    \
    "unset HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HOME XDG_CACHE_HOME OLLAMA_MODELS USERPROFILE; "  \
    "export HOME=$PWD/home; "

static void make_stores(void)
{
    run(0, "set -e; r=" REPOSITORY "; mkdir -p $r/{refs,blobs,snapshots/c0/sub} " STORE
           "/blobs " MANIFESTS "/{library/m,me/n}\n"
           "cp " PACK
           " $r/blobs/b0; ln -s ../../blobs/b0 $r/snapshots/c0/m.gguf; printf c0 > $r/refs/main\n"
           "cp -L packs/checkpoints/lfm2/* $r/snapshots/c0/sub; cp " PACK " " STORE
           "/blobs/sha256-ab\n"
           "jq -n '{layers: [{mediaType: \"application/vnd.ollama.image.license\", digest: "
           "\"sha256:00\"}, "
           "{mediaType: \"application/vnd.ollama.image.model\", digest: \"sha256:ab\"}]}' | "
           "tee " MANIFESTS "/library/m/latest > " MANIFESTS "/me/n/1b");
}

static const char *const found[] = {
    ("gguf-diff hf:a/b " PACK),
    ("gguf-diff " PACK " hf:a/b/m.gguf"),
    "gguf-diff hf:a/b/sub packs/checkpoints/lfm2 | grep -q '^same weights'",
    "gguf-verify ollama:m --against hf:a/b",
    "gguf-hash ollama:me/n:1b --weights",
    "gguf-run generate ollama:m:latest --tokens 1 -n 1",
    "mv home h; HF_HOME=h/.cache/huggingface gguf-verify hf:a/b",
    "mv home h; HF_HOME=nowhere HF_HUB_CACHE=h/.cache/huggingface/hub gguf-inspect hf:a/b",
    "mv home h; OLLAMA_MODELS=h/.ollama/models gguf-inspect ollama:m",
    "cp packs/qwen3-PQ2_0.gguf ollama:m; gguf-diff ollama:m packs/qwen3-PQ2_0.gguf",
    "gguf-quantize hf:a/b/m.gguf Q8_0 && test -f ggml-model-Q8_0.gguf",
};

START_TEST(a_name_stands_for_its_files)
{
    make_stores();
    run(0, AT_HOME "%s", found[_i]);
}
END_TEST

static const struct {
    const char *name, *code, *fix;
} absent[] = {
    {"hf:a/c", "system.not_downloaded", "hf download a/c"},
    {"'hf:a/b/x y.gguf'", "system.not_downloaded", "hf download a/b 'x y.gguf'"},
    {"ollama:m:7b", "system.not_downloaded", "ollama pull m:7b"},
    {"hf:a", "usage.name"},
    {"hf:a/b/../../blobs/b0", "usage.name"},
    {"ollama:../m", "usage.name"},
    {"'ollama:m;ls'", "usage.name"},
};

START_TEST(one_that_is_absent_gets_the_command_for_it)
{
    make_stores();
    const json_t *finding =
        expect_finding(run(2, AT_HOME "gguf-inspect %s --json", absent[_i].name), absent[_i].code);
    if (absent[_i].fix)
        ck_assert_str_eq(text_of(finding, "fix"), absent[_i].fix);
}
END_TEST

START_TEST(a_faulty_manifest_is_named)
{
    make_stores();
    run(0, "sed -i s,sha256:ab,sha256:../../x, " MANIFESTS
           "/library/m/latest; echo '{' > " MANIFESTS "/me/n/1b");
    expect_finding(run(1, AT_HOME "gguf-inspect ollama:m --json"), "store.manifest");
    expect_finding(run(1, AT_HOME "gguf-inspect ollama:me/n:1b --json"), "store.manifest");
}
END_TEST

static const char *const writes[] = {
    "gguf-quantize " PACK " hf:a/b/m.gguf Q8_0 --force",
    "gguf-quantize " PACK " ollama:m Q8_0 --force",
    "gguf-edit hf:a/b " REPOSITORY "/snapshots/c0/sub/new.gguf --set general.name=a",
    "gguf-export hf:a/b " REPOSITORY "/snapshots/c1 --format hf",
};

START_TEST(nothing_is_written_into_a_store)
{
    const char *listing = "find home -printf '%p %s\\n' | sort";
    make_stores();
    const char *before = run(0, "%s", listing).out;
    expect_finding(run(2, AT_HOME "%s --json", writes[_i]), "usage.in_store");
    ck_assert_str_eq(run(0, "%s", listing).out, before);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_name_stands_for_its_files, 0, TK_COUNT(found));
    tcase_add_loop_test(tests, one_that_is_absent_gets_the_command_for_it, 0, TK_COUNT(absent));
    tcase_add_test(tests, a_faulty_manifest_is_named);
    tcase_add_loop_test(tests, nothing_is_written_into_a_store, 0, TK_COUNT(writes));
}
