/* The values of keys. The public part is ternkit/gguf/value.h. */
#ifndef TK_GGUF_VALUE_H
#define TK_GGUF_VALUE_H

#include "ternkit/gguf/value.h"

/* "u32", "string"... */
const char *tk_value_type_name(tk_value_type type);

/* The bytes of a number or a bool; 0 for a string or an array. */
size_t tk_value_type_width(tk_value_type type);

/* As tk_value_uint. */
bool tk_value_int(const tk_value *value, int64_t *number);

/* Each of these is false for a NULL value. */
bool tk_value_is_true(const tk_value *value);
bool tk_value_is_text(const tk_value *value, const char *text);
bool tk_value_is_array_of(const tk_value *value, tk_value_type item_type);
bool tk_value_equal(const tk_value *a, const tk_value *b);

#endif
