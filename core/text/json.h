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

/* As json_loadb, but it fails only for lack of memory. `*json` is NULL if the text is no JSON. */
bool tk_json_load(const char *text, size_t size, size_t flags, json_t **json, json_error_t *error,
                  tk_report *report);

/* Gives the value, if it is a whole number from 0 to 2^53. */
bool tk_json_count(const json_t *json, uint64_t *count);
bool tk_json_is_text(const json_t *json, const char *text);

/* A member, or NULL if it is absent or null. */
json_t *tk_json_get(const json_t *object, const char *name);

/* The value as JSON, cut to fit, or "absent" for NULL. */
tk_label tk_json_label(const json_t *json);

/* Python writes NaN and Infinity, which are no JSON. Gives the text with those as strings. */
char *tk_json_quote_non_finite(tk_arena *arena, const char *text, size_t *size, tk_report *report);

/* For a setting that is a list or a single value: its items, and then NULL. */
static inline const json_t *tk_json_item(const json_t *setting, size_t index)
{
    return json_is_array(setting) ? json_array_get(setting, index) : index == 0 ? setting : NULL;
}

/* These build a tree without a test after each step. A NULL tree stands for a lack of memory. A
 * step that fails, or is given a NULL value, frees the tree and sets it to NULL, and later steps
 * only free their values. So build the inner trees first, and test the outermost once, as
 * tk_json_append and tk_json_text do. */

/* Sets a member of an object, and takes over `value`. */
static inline void tk_json_put(json_t **object, const char *name, json_t *value)
{
    if (json_object_set_new(*object, name, value) != 0) {
        json_decref(*object);
        *object = NULL;
    }
}

/* Appends to an array, and takes over `value`. */
static inline void tk_json_push(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

static inline json_t *tk_json_uint(uint64_t number)
{
    return json_integer((json_int_t)number);
}

#endif
