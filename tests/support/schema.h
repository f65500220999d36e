/* Holding the tools' JSON to schemas/. */
#ifndef TESTS_SCHEMA_H
#define TESTS_SCHEMA_H

#include "tests/support/support.h"

/* A file of that folder, such as "gguf-run.schema.json". */
const json_t *schema_named(const char *name);

/* The first place where a tool's object breaks its schema, and how; or NULL. */
const char *schema_breach(const json_t *printed);

/* Call it before each test, since JSON lasts only as long as one. */
void forget_schemas(void);

#endif
