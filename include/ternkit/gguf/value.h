/* Metadata values. A value is a view of little-endian bytes, laid out as in a file. */
#ifndef TERNKIT_GGUF_VALUE_H
#define TERNKIT_GGUF_VALUE_H

#include <ternkit/core/api.h>

TK_BEGIN_API

/* Numbered as in a file. */
typedef enum tk_value_type {
    TK_VALUE_U8,
    TK_VALUE_I8,
    TK_VALUE_U16,
    TK_VALUE_I16,
    TK_VALUE_U32,
    TK_VALUE_I32,
    TK_VALUE_F32,
    TK_VALUE_BOOL,
    TK_VALUE_STRING,
    TK_VALUE_ARRAY,
    TK_VALUE_U64,
    TK_VALUE_I64,
    TK_VALUE_F64,
    TK_VALUE_TYPE_COUNT
} tk_value_type;

typedef struct tk_value {
    tk_value_type type;
    tk_value_type item_type; /* of an array */
    uint64_t count;          /* of an array */
    /* A number's bytes; a string's bytes, which may be anything and have no terminator; or an
     * array's items, each string with its u64 length and each array with its type and count. */
    const char *data;
    size_t size;
} tk_value;

/* These convert from any type that holds such a number, and fail for any other, or for NULL. */
bool tk_value_uint(const tk_value *value, uint64_t *number);
bool tk_value_real(const tk_value *value, double *number);

/* Takes the first item off an array:  for (tk_value rest = *array, item; tk_value_next(...);) */
bool tk_value_next(tk_value *rest, tk_value *item);

TK_END_API

#endif
