/* The values of a template, which are Python's. They are passed by value, and what they point to
 * never changes, except in a namespace, a loop or a generator. */
#ifndef TK_FORMATS_JINJA_VALUE_H
#define TK_FORMATS_JINJA_VALUE_H

#include "core/bytes.h"

/* Bits, so that a set of kinds is their OR. */
typedef enum value_kind {
    ABSENT = 0, /* an argument that was not given; no template sees it */
    UNDEFINED = 1 << 0,
    NONE = 1 << 1,
    BOOL = 1 << 2,
    INTEGER = 1 << 3,
    REAL = 1 << 4, /* always finite */
    STRING = 1 << 5,
    LIST = 1 << 6,
    TUPLE = 1 << 7,
    DICT = 1 << 8, /* its items are tuples of a key and a value */
    RANGE = 1 << 9,
    VIEW = 1 << 10,      /* of a dict's keys, values or items */
    GENERATOR = 1 << 11, /* what most filters of lists give; it can be read once */
    NAMESPACE = 1 << 12,
    LOOP = 1 << 13,
    MACRO = 1 << 14,
    FUNCTION = 1 << 15, /* a global function, or a method with its object */
} value_kind;

enum {
    WHOLE = BOOL | INTEGER,
    NUMBER = WHOLE | REAL,
    SCALAR = NONE | NUMBER | STRING,
    INDEXED = STRING | LIST | TUPLE | RANGE,
    SIZED = INDEXED | DICT | VIEW | UNDEFINED,
    ITERABLE = SIZED | GENERATOR,
};

typedef struct value {
    value_kind kind;
    bool is_markup; /* a string from the filter "safe"; + escapes what it joins to one */
    size_t count;   /* of a string's bytes, or of items */
    union {
        int64_t integer; /* also of a boolean */
        double real;
        const char *text; /* valid UTF-8; for an undefined value, what to call it */
        const struct value *items;
        struct generator *generator;
        struct scope *members;
        struct loop *loop;
        const struct closure *closure;
        const struct function *function;
    };
} value;

typedef enum operation {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_REMAINDER,
    OP_POWER,
    OP_CONCATENATE,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_IN,
    OP_NOT_IN,
} operation;

static inline bool is(value v, unsigned kinds)
{
    return (v.kind & kinds) != 0;
}

static inline value undefined(const char *name)
{
    return (value){UNDEFINED, .text = name};
}

static inline value boolean_of(bool flag)
{
    return (value){BOOL, .integer = flag};
}

static inline value integer_of(int64_t number)
{
    return (value){INTEGER, .integer = number};
}

static inline value string_of(const char *text, size_t size)
{
    return (value){STRING, .count = size, .text = text};
}

static inline value word_of(const char *text)
{
    return string_of(text, strlen(text));
}

/* unicode.c. The bytes of the character at `text`, and of the white space that starts or ends a
 * string, by Python's isspace. */
size_t tk_jinja_character_size(const char *text);
size_t tk_jinja_leading_space(const char *text, size_t size);
size_t tk_jinja_trailing_space(const char *text, size_t size);

/* Where the last character starts, in a string that is not empty. */
size_t tk_jinja_last_character(const char *text, size_t size);

#endif
