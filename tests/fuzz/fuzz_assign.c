/* Edits of keys, one on each line: a byte that picks the edit, then its argument. */
#include "tests/fuzz/input.h"

#include "convert/edit/assign.h"
#include "core/bytes.h"
#include "core/memory.h"

#include <stdlib.h>

static void check_value(tk_value value)
{
    size_t width = tk_value_type_width(value.type);
    insist(width == 0 || value.size == width);
    for (tk_value item; tk_value_next(&value, &item);)
        check_value(item);
    insist(value.type != TK_VALUE_ARRAY || value.size == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool (*const edits[])(tk_header *, const char *, tk_report *) = {
        tk_header_assign, tk_header_append, tk_header_take, tk_header_retype, tk_header_rename,
    };
    tk_arena arena = {0};
    tk_header *header = tk_header_new(NULL);
    char *rest = tk_arena_copy(&arena, data, size, NULL), *line;
    insist(header && rest);
    while ((line = strsep(&rest, "\n")) && *line) {
        tk_report *report = fresh_report();
        explained(edits[(size_t)(uint8_t)(*line - '0') % TK_COUNT(edits)](header, line + 1, report),
                  report);
    }
    for (size_t i = 0; header && i < header->key_count; i++)
        check_value(header->keys[i].value);
    tk_header_free(header);
    tk_arena_free(&arena);
    return 0;
}
