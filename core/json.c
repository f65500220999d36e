#include "core/json.h"

const char *tk_json_text(tk_arena *arena, json_t *json, tk_report *report)
{
    const size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII;
    size_t size = json_dumpb(json, NULL, 0, flags);
    char *text = size > 0 ? tk_arena_alloc(arena, size + 1, 1, report) : NULL;
    bool ok = text && json_dumpb(json, text, size, flags) == size;
    json_decref(json);
    if (!ok)
        tk_out_of_memory(report);
    return ok ? text : NULL;
}

/* Jansson often gives no reason when its memory runs out. */
bool tk_json_lacked_memory(const json_error_t *error)
{
    return !error->text[0] || json_error_code(error) == json_error_out_of_memory;
}
