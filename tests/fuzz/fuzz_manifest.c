/* Any bytes as a saved manifest, checked against the model that $FUZZ_MODEL names. */
#include "tests/fuzz/input.h"

#include "core/text/textfile.h"
#include "verify/digest/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_arena arena = {0};
    const char *text = tk_read_text(&arena, input_file(data, size), &size, report);
    tk_manifest *manifest = text ? tk_manifest_parse(text, size, "manifest", report) : NULL;
    tk_digest_choice all;
    for (tk_digest_kind kind = 0; kind < TK_DIGEST_KINDS; kind++)
        all.whole[kind] = all.tensors[kind] = true;
    explained(manifest && tk_manifest_check(manifest, fixed_model(), &all, &(tk_work){1}, report),
              report);
    tk_manifest_free(manifest);
    tk_arena_free(&arena);
    return 0;
}
