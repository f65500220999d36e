/* Building a Jansson tree without a test after each step.
 *
 * A NULL tree stands for a lack of memory. A step that fails, or is given a NULL value, frees the
 * tree and sets it to NULL, and later steps only free their values. So build the inner trees
 * first, and test the outermost once; tk_json_append and tk_json_text do that, and report it. */
#ifndef TK_FORMATS_JSON_TREE_H
#define TK_FORMATS_JSON_TREE_H

#include "core/text/json.h"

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
