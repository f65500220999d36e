#include "tests/support/advice.h"

const json_t *expect_diagnosis(outcome result, const char *code, const char *advice)
{
    const json_t *finding = expect_finding(result, code);
    bool is_note = strcmp(text_of(finding, "severity"), "note") == 0;
    ck_assert_str_eq(fault_codes(result), is_note ? "" : code);
    expect_text(text_of(finding, "message"), advice);
    return finding;
}

void follow_advice(const json_t *entry, const char *path)
{
    run(0, "%s", text_of(entry, "fix"));
    run(0, "gguf-verify %s --strict", path);
}
