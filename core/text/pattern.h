/* Matching tensor names. The public part is ternkit/core/pattern.h. */
#ifndef TK_CORE_TEXT_PATTERN_H
#define TK_CORE_TEXT_PATTERN_H

#include "core/report/report.h"
#include "ternkit/core/pattern.h"

/* A Perl-style regular expression that may match anywhere in a name, as in llama-quantize. */
tk_pattern *tk_pattern_regex(const char *expression, tk_report *report);

bool tk_pattern_matches(const tk_pattern *pattern, const char *name);

/* The text that the pattern was made from. */
const char *tk_pattern_text(const tk_pattern *pattern);

/* As tk_pattern_matches, but fails if the pattern backtracks too much to decide on this name,
 * which tk_pattern_matches takes for no match. */
bool tk_pattern_test(const tk_pattern *pattern, const char *name, size_t length, bool *matches,
                     tk_report *report);

#endif
