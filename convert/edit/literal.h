/* Metadata values as people type them. */
#ifndef TK_CONVERT_EDIT_LITERAL_H
#define TK_CONVERT_EDIT_LITERAL_H

#include "core/memory.h"
#include "gguf/value.h"

#define TK_VALUE_TYPE_LIST                                                                         \
    "u8, i8, u16, i16, u32, i32, u64, i64, f32, f64, bool and string, each with [] for a list"

#define TK_BLANKS " \t\r\n"

/* Real vocabularies and merges have under 2^19. */
enum { TK_MAX_LIST_ITEMS = 2000000 };

/* A value that is being built. Free `bytes` after use. */
typedef struct tk_literal {
    const char *key; /* for messages */
    tk_value_type type;
    bool is_list; /* of items of that type */
    uint64_t count;
    tk_buffer bytes;
    bool is_typed_in; /* it comes from a user's text, so TK_MAX_LIST_ITEMS applies */
} tk_literal;

/* An empty literal with the type of `value`. */
tk_literal tk_literal_like(const char *key, const tk_value *value);

/* Sets the type from `length` bytes such as "u32", "UINT32" or "string[]", if they name one. */
bool tk_literal_name_type(tk_literal *literal, const char *name, size_t length);

/* Each adds one item: from its text, from an item of another value, or from its stored bytes. The
 * first two fail if the item does not fit the literal's type. */
bool tk_literal_parse_item(tk_literal *literal, const char *text, tk_report *report);
bool tk_literal_add(tk_literal *literal, const tk_value *item, tk_report *report);
bool tk_literal_push(tk_literal *literal, const void *bytes, size_t size, tk_report *report);

/* Says that `text` does not fit as the next item, and returns false. */
bool tk_literal_refuse(const tk_literal *literal, const char *text, tk_report *report);

/* A view that lasts until the literal next changes. */
tk_value tk_literal_value(const tk_literal *literal);

/* lists.c: lists as people type and save them: JSON, or one item on each line. */

/* Adds the items of a JSON list to `list`, in little more memory than the result takes. */
bool tk_list_parse_json(tk_literal *list, const char *text, tk_report *report);

/* The same for the text of a file, in either form. It overwrites the text. `old` is the key's
 * present value, or NULL; it decides whether a blank line or a comment is an item. */
bool tk_list_parse_file(tk_literal *list, char *text, const tk_value *old, tk_report *report);

#endif
