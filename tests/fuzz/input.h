/* What the fuzzers share. */
#ifndef TESTS_FUZZ_INPUT_H
#define TESTS_FUZZ_INPUT_H

#include "gguf/model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a file that holds the bytes, and a path to write to. Both are in $TMPDIR, and
 * removed on exit. */
const char *input_file(const uint8_t *data, size_t size);
const char *output_path(void);

/* The model that $FUZZ_MODEL names, opened once. */
const tk_model *fixed_model(void);

/* A report that is emptied on each call. */
tk_report *fresh_report(void);

/* Aborts unless a failure came with an error. Returns `ok`. */
bool explained(bool ok, const tk_report *report);

/* Aborts unless a promise of the library holds. */
void insist(bool holds);

#endif
