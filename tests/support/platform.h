/* What posix.c and windows.c each give the rest of this folder, besides `guarded`. */
#ifndef TESTS_PLATFORM_H
#define TESTS_PLATFORM_H

#include "tests/support/support.h"

/* Puts the tools on the PATH. `root` is the new folder that will hold those of the tests. */
bool prepare_suite(const char *root);

/* Where a test finds schemas/. */
extern const char schema_folder[];

/* Starts a test, and gives the current folder its "packs". */
void prepare_test(void);

/* Runs a command with no input, and its output in .out and .err. Returns its exit code. */
int run_command(const char *command);

#endif
