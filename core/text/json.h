/* Jansson, with its lack of memory told apart, and a way through texts too large for its trees. */
#ifndef TK_CORE_TEXT_JSON_H
#define TK_CORE_TEXT_JSON_H

#include "core/text/text.h"

#include <jansson.h>

/* Compact JSON in ASCII, which takes over `json`. A NULL one means that memory ran out. */
const char *tk_json_text(tk_arena *arena, json_t *json, tk_report *report);

/* Appends JSON in UTF-8, indented unless it is one string or number, and takes over `json`. */
bool tk_json_append(tk_buffer *text, json_t *json, tk_report *report);

/* Whether that is why Jansson failed to parse. */
bool tk_json_lacked_memory(const json_error_t *error);

/* Of one value that becomes a tree, which takes up to a hundred times as much memory. */
enum { TK_MAX_JSON_VALUE = 4 << 20 };

/* A walk steps into objects and arrays, and gives their values to Jansson one by one. It writes
 * over the text. After a fault, which it reports, every call fails. */
typedef struct tk_json_walk {
    const char *path; /* for messages */
    char *at, *end;
    tk_report *report;
    size_t line_ends;
    bool is_first, has_failed;
} tk_json_walk;

/* Steps into the next value, which must open with this bracket. */
bool tk_json_enter(tk_json_walk *walk, char bracket);

/* These go on to the next member or item, whose value must then be taken. Past the last they step
 * out, and give NULL or false. */
const char *tk_json_next_member(tk_json_walk *walk);
const char *tk_json_next_sized_member(tk_json_walk *walk, size_t *size); /* for names with NULs */
bool tk_json_next_item(tk_json_walk *walk);

/* The first character of the next value, or 0. */
char tk_json_peek(tk_json_walk *walk);

/* These take the next value. In a tree every number is a real. A string stays in the text, with a
 * NUL after it. */
json_t *tk_json_take(tk_json_walk *walk);
const char *tk_json_take_string(tk_json_walk *walk, size_t *size);
bool tk_json_take_count(tk_json_walk *walk, uint64_t *count);

/* Whether all went well, and nothing is left. */
bool tk_json_finish(tk_json_walk *walk);

/* Whether it is a whole number from 0 to 2^53. */
bool tk_json_count(const json_t *json, uint64_t *count);
bool tk_json_is_text(const json_t *json, const char *text);

/* A member, or NULL if it is absent or null. */
json_t *tk_json_get(const json_t *object, const char *name);

/* As it would be written, cut to fit. */
tk_label tk_json_label(const json_t *json);

/* Python writes NaN and Infinity, which are no JSON. Gives the text with those as strings. */
char *tk_json_quote_non_finite(tk_arena *arena, const char *text, size_t *size, tk_report *report);

#endif
