/* Holding the tools to their advice. */
#ifndef TESTS_ADVICE_H
#define TESTS_ADVICE_H

#include "tests/support/support.h"

/* From a run with --json: the finding with this code, which is the only error or warning, and
 * whose message holds `advice`. */
const json_t *expect_diagnosis(outcome result, const char *code, const char *advice);

/* Runs the "fix" of a finding or of a runtime, and checks that `path` then passes, strictly. */
void follow_advice(const json_t *entry, const char *path);

#endif
