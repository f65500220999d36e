/* The internal part of ternkit/core/pattern.h. */
#ifndef TK_CORE_PATTERN_INTERNAL_H
#define TK_CORE_PATTERN_INTERNAL_H

#include "ternkit/core/pattern.h"

/* tk_pattern_decides and tk_pattern_matches in one, for a name of known length. */
bool tk_pattern_test(const tk_pattern *pattern, const char *name, size_t length, bool *matches,
                     tk_report *report);

#endif
