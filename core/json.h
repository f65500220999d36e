/* Jansson, with its lack of memory told apart. */
#ifndef TK_CORE_JSON_H
#define TK_CORE_JSON_H

#include "core/memory.h"

#include <jansson.h>

/* Compact JSON in ASCII, which takes over `json`. A NULL one means that memory ran out. */
const char *tk_json_text(tk_arena *arena, json_t *json, tk_report *report);

/* Whether that is why Jansson failed to parse. */
bool tk_json_lacked_memory(const json_error_t *error);

#endif
