/* Reading and writing JSON with Jansson, telling a lack of memory apart from bad input. */
#ifndef TK_CORE_TEXT_JSON_H
#define TK_CORE_TEXT_JSON_H

#include "core/text/text.h"

#include <jansson.h>

/* Gives `json` as compact text in ASCII, and drops the reference to it. A NULL `json` is
 * reported as a lack of memory. */
const char *tk_json_text(tk_arena *arena, json_t *json, tk_report *report);

/* Appends `json` as UTF-8, indented unless it is one string or number, and drops the reference
 * to it. */
bool tk_json_append(tk_buffer *text, json_t *json, tk_report *report);

/* Whether Jansson failed to parse for lack of memory. */
bool tk_json_lacked_memory(const json_error_t *error);

/* Gives the value, if it is a whole number from 0 to 2^53. */
bool tk_json_count(const json_t *json, uint64_t *count);
bool tk_json_is_text(const json_t *json, const char *text);

/* A member, or NULL if it is absent or null. */
json_t *tk_json_get(const json_t *object, const char *name);

/* The value as JSON, cut to fit, or "absent" for NULL. */
tk_label tk_json_label(const json_t *json);

/* Python writes NaN and Infinity, which are no JSON. Gives the text with those as strings. */
char *tk_json_quote_non_finite(tk_arena *arena, const char *text, size_t *size, tk_report *report);

#endif
