/* docs/findings.md lists exactly the codes that the source has. */
#include "tests/support/support.h"

#define CODE "[a-z][a-z0-9]*\\.[a-z0-9_]+"

/* Strings that look like codes, but name keys, tensors, files or programs. */
#define NO_CODE                                                                                    \
    "^(conv|encoder|mm|shortconv)\\.|^model\\.embedding_norm$|"                                    \
    "^(attention|classifier|clip|decision|general|indexer|license|mlp|mtp|nextn|qwen3|rope|sam|"   \
    "sampling|source|ssm)\\.|^"                                                                    \
    "tokenizer\\.chat|"                                                                            \
    "\\.(cpp|gguf|weight)$|^(model\\.safetensors|modules\\.json)$|"                                \
    "^(imatrix\\.(chunk_(count|size)|datasets)|output\\.bias|model\\.(embed_tokens|norm))$"

START_TEST(the_page_has_every_code_and_no_other)
{
    run(0,
        "(cd '%s' && grep -rhoE --include='*.c' --exclude-dir={tests,samples,'build*','.?*'} "
        "'\"%s\"' .) | tr -d '\"' | grep -vE '%s' | sort -u > source",
        SOURCE_DIR, CODE, NO_CODE);
    run(0,
        "grep -E '\\| (error|objection|warning|note)[a-z, ]* \\|' '%s/docs/findings.md' | cut "
        "-d'|' "
        "-f2 | "
        "grep -oE '%s' | sort > page",
        SOURCE_DIR, CODE);
    expect_text(read_file("source", NULL), "\nsystem.memory\n");
    const char *differences = run(ANY_STATUS, "diff source page").out;
    ck_assert_msg(!*differences, "only in the source (<) or on the page (>):\n%s", differences);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_page_has_every_code_and_no_other);
}
