#include "infer/tokenizer/pretokenize.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static bool fail_to_match(int error, tk_report *report)
{
    if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED)
        return tk_out_of_memory(report);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(error, reason, sizeof reason);
    return TK_FAIL(report, "system.pcre2", tk_nowhere(),
                   "PCRE2 cannot cut the text into words: %s." TK_CURE
                   "Give token ids with --tokens.",
                   (const char *)reason);
}

bool tk_pretokenize(const tk_pretokenizer *rule, const char *text, size_t size,
                    tk_word_visitor *visit, void *context, tk_report *report)
{
    int error = 0;
    PCRE2_SIZE where;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)rule->pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &where, NULL);
    if (!code)
        return fail_to_match(error, report);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool ok = match || fail_to_match(PCRE2_ERROR_NOMEMORY, report);
    /* Every pattern matches at least one character, wherever it starts. */
    for (size_t at = 0; ok && at < size; at = pcre2_get_ovector_pointer(match)[1]) {
        int result = pcre2_match(code, (PCRE2_SPTR)text, size, at, PCRE2_NO_UTF_CHECK, match, NULL);
        ok = result < 0
                 ? fail_to_match(result, report)
                 : visit(context, text + at, pcre2_get_ovector_pointer(match)[1] - at, report);
    }
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return ok;
}
