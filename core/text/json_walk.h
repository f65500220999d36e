/* Reading JSON that is too large for Jansson's trees. A walk steps into the outer objects and
 * arrays itself, and hands their values to Jansson one at a time, so it needs no memory beyond the
 * text.
 *
 * Use plain Jansson for anything else. The walk exists because a conversion is meant to fit in
 * 64 MiB, and these are the peaks, with the text, and the times of json_loadb and of a walk:
 *
 *                                                     text      tree              walk
 *     tokenizer.json, 248k tokens and 248k merges     18 MB     119 MiB, 0.5 s    18 MiB, 0.1 s
 *     tokenizer.json, 262k tokens and 515k merges     31 MB     209 MiB, 0.7 s    31 MiB, 0.1 s
 *     safetensors header, TK_MAX_ARRAYS tensors       38 MB     307 MiB, 1.5 s    37 MiB, 0.5 s
 */
#ifndef TK_CORE_TEXT_JSON_WALK_H
#define TK_CORE_TEXT_JSON_WALK_H

#include "core/text/text.h"

#include <jansson.h>

/* The most text for one value that becomes a tree. A hostile one takes 80 times as much memory. */
enum { TK_MAX_JSON_VALUE = 4 << 20 };

/* Set the first four fields, and zero the rest. The walk overwrites the text. It reports its first
 * error, and after that every call fails. */
typedef struct tk_json_walk {
    const char *path; /* for messages */
    char *at, *end;
    tk_report *report;
    size_t line_ends;
    bool is_first, has_failed;
} tk_json_walk;

/* Steps into the next value, which must open with this bracket. */
bool tk_json_enter(tk_json_walk *walk, char bracket);

/* Go on to the next member or item, whose value the caller must then take or enter. After the last
 * one they step out, and give NULL or false. `size`, which may be NULL, gets the name's length. */
const char *tk_json_next_member(tk_json_walk *walk, size_t *size);
bool tk_json_next_item(tk_json_walk *walk);

/* The first character of the next value, or 0. */
char tk_json_peek(tk_json_walk *walk);

/* Takes the next value as a tree, in which every number is a real. The caller owns the tree. */
json_t *tk_json_take(tk_json_walk *walk);

/* Takes a string. It stays in the text, unescaped and with a NUL after it; it may hold NULs too. */
const char *tk_json_take_string(tk_json_walk *walk, size_t *size);

/* Takes a whole number from 0 to 2^53. */
bool tk_json_take_count(tk_json_walk *walk, uint64_t *count);

/* Fails if the walk met an error, or if any text is left. */
bool tk_json_finish(tk_json_walk *walk);

/* Takes one line of JSON Lines, counted from 1. `record` is NULL if that is no JSON, and `error`
 * then says why. It may set `*is_done`. */
typedef bool tk_line_visitor(void *context, size_t line, const json_t *record, const char *error,
                             bool *is_done);

/* Visits each line that is not blank. `flags` are Jansson's. */
bool tk_walk_json_lines(const char *text, size_t size, size_t flags, tk_line_visitor *visit,
                        void *context, tk_report *report);

#endif
