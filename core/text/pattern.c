/* Patterns on tensor names. A glob is translated to a regular expression, and PCRE2 matches
 * both. */
#include "core/text/pattern.h"

#include "core/text/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

struct tk_pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    bool has_jit;
    char text[];
};

static tk_pattern *compile(const char *text, const char *expression, tk_report *report)
{
    tk_pattern *pattern = tk_alloc(1, sizeof *pattern + strlen(text) + 1, report);
    if (!pattern)
        return NULL;
    memcpy(pattern->text, text, strlen(text) + 1);

    int error = 0;
    PCRE2_SIZE where;
    pattern->code =
        pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, 0, &error, &where, NULL);
    pattern->match = pcre2_match_data_create(1, NULL);
    /* The first match takes the memory that later ones reuse, so that they cannot fail. */
    if (pattern->code && pattern->match &&
        pcre2_match(pattern->code, (PCRE2_SPTR) "", 0, 0, 0, pattern->match, NULL) !=
            PCRE2_ERROR_NOMEMORY) {
        pattern->has_jit = pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE) == 0;
        return pattern;
    }

    if (pattern->code || error == PCRE2_ERROR_HEAP_FAILED) {
        tk_out_of_memory(report);
    } else {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(error, reason, sizeof reason);
        tk_error(report, "usage.pattern", tk_nowhere(), "Correct the pattern '%s': %s.", text,
                 (const char *)reason);
    }
    tk_pattern_free(pattern);
    return NULL;
}

tk_pattern *tk_pattern_regex(const char *expression, tk_report *report)
{
    return compile(expression, expression, report);
}

tk_pattern *tk_pattern_new(const char *text, tk_report *report)
{
    if (strpbrk(text, "\\^$+(|") || tk_starts_with(text, ".*"))
        return compile(text, text, report);

    char *expression = tk_alloc(strlen(text) + 8, 2, report), *end = expression;
    if (!expression)
        return NULL;
    end = tk_put_text(end, text[0] == '.' ? "" : "(^|\\.)");
    for (const char *c = text; *c; c++) {
        const char *same = (char[]){*c, '\0'};
        bool negates = *c == '!' && c > text && c[-1] == '[';
        end = tk_put_text(end, *c == '*'   ? ".*"
                               : *c == '?' ? "."
                               : *c == '.' ? "\\."
                               : negates   ? "^"
                                           : same);
    }
    tk_put_text(end, tk_ends_with(text, ".") ? "" : "($|\\.)");
    tk_pattern *pattern = compile(text, expression, report);
    free(expression);
    return pattern;
}

/* Thousands of rules may meet thousands of names, so this skips pcre2_match's checks where it
 * can. */
static int match(const tk_pattern *pattern, const char *name, size_t length)
{
    return (pattern->has_jit ? pcre2_jit_match : pcre2_match)(pattern->code, (PCRE2_SPTR)name,
                                                              length, 0, 0, pattern->match, NULL);
}

bool tk_pattern_matches(const tk_pattern *pattern, const char *name)
{
    return match(pattern, name, strlen(name)) >= 0;
}

bool tk_pattern_test(const tk_pattern *pattern, const char *name, size_t length, bool *matches,
                     tk_report *report)
{
    int result = match(pattern, name, length);
    *matches = result >= 0;
    return result >= PCRE2_ERROR_NOMATCH ||
           TK_FAIL(report, "limit.pattern", tk_at_tensor(name),
                   "The pattern '%s' takes too long to decide on %s. Write it more simply.",
                   pattern->text, name);
}

const char *tk_pattern_text(const tk_pattern *pattern)
{
    return pattern->text;
}

void tk_pattern_free(tk_pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}
