/* YAML, read by LibYAML into Jansson's trees. */
#ifndef TK_CORE_TEXT_YAML_H
#define TK_CORE_TEXT_YAML_H

#include "core/text/json.h"

/* Cards that list their benchmarks have up to 1 MB, and nest 8 deep. */
enum { TK_MAX_YAML_BYTES = 8 << 20, TK_MAX_YAML_DEPTH = 32 };

/* Gives the first document, which the caller owns. Every scalar but a null is a string, so that the
 * language "no" stays a language. An alias shares its anchor's tree. Fails with "yaml.syntax". */
json_t *tk_yaml_load(const char *text, size_t size, const char *path, tk_report *report);

#endif
