/* What users stored with a release still opens. */
#include "tests/support/support.h"

#define RELEASE SOURCE_DIR "/tests/release/"

START_TEST(stored_files_and_digests_hold)
{
    run(0, "cp '" RELEASE "'*.gguf '" RELEASE "'*.manifest .");
    run(0, "gguf-repack repacked.gguf plain.gguf --layout plain");
    expect_same_file("plain.gguf", "plain-rows.gguf");
    run(0, "gguf-hash repacked.gguf --check repacked.manifest --strict");

    run(0, "gguf-verify set-00002-of-00003.gguf --strict");
    run(0, "gguf-hash set-00001-of-00003.gguf --check set.manifest --strict");
    run(0, "gguf-edit set-00003-of-00003.gguf merged.gguf --merge");
    expect_same_file("merged.gguf", "packs/llama-PTQ1_0.gguf");

    run(0, "for f in $(cut -d' ' -f5 packs.manifest); do gguf-hash $f --weights --no-layer; done | "
           "cmp - packs.manifest");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, stored_files_and_digests_hold);
}
