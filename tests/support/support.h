/* What every suite uses. Each test runs in an empty folder of its own, and but on Windows in a
 * process of its own. There "packs" leads to tests/packs and the tools are on the PATH. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "core/bytes.h"
#include "core/text/text.h"
#include "gguf/model.h"

#include <check.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

/* Each suite defines this. */
void add_tests(TCase *tests);

/* Empty at the start of each test. */
extern tk_report *report;

/* Zeroed memory, and formatted text, that last until the test ends. */
void *allocate(size_t count, size_t size);
char *text(const char *format, ...) TK_PRINTF(1);

/* Room that ends at an unreadable page, so that an overrun faults. */
void *guarded(size_t size);

/* A fixed sequence, new for each test. */
uint64_t random_below(uint64_t limit);
float random_gaussian(void);
void random_bytes(void *bytes, size_t size);

/* The content, with a NUL after it. `size` may be NULL. */
char *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *bytes, size_t size);
bool file_exists(const char *path);

/* A model that is closed when the test ends. */
tk_model *open_model(const char *path);
const uint8_t *tensor_bytes(const tk_tensor *tensor);
const float *tensor_floats(const tk_tensor *tensor);

void expect_same_file(const char *a, const char *b);

/* The same names, shapes, types and bytes, in the same order. */
void expect_same_tensors(const char *a, const char *b);
void expect_text(const char *haystack, const char *needle);

/* Fails, showing the first finding, unless `ok`. */
void expect_ok(bool ok);

typedef struct outcome {
    const char *command;
    const char *out;
    const char *err;
    json_t *json; /* standard output parsed, if the command has --json */
    int status;
} outcome;

enum { ANY_STATUS = -1 };

/* Runs a command in bash, or on Windows in no shell, and fails unless it exits with `status`. What
 * it prints with --json must fit the tool's schema. */
outcome run(int status, const char *format, ...) TK_PRINTF(2);

/* The start of a command that limits its memory. It is empty where a sanitizer or an emulator
 * needs the address space. */
const char *memory_cap(int mebibytes);

/* From a run with --json: the first finding with this code, which must be there. */
json_t *expect_finding(outcome result, const char *code);

/* The codes of all errors and warnings, in order, with spaces between. */
const char *fault_codes(outcome result);

/* A member that must be there, of that type. */
const char *text_of(const json_t *object, const char *key);
double number_of(const json_t *object, const char *key);

#endif
