/* The file of a list: a byte that picks the type of its items, then the text. */
#include "tests/fuzz/input.h"

#include "convert/edit/literal.h"
#include "core/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    tk_arena arena = {0};
    char *text = tk_arena_copy(&arena, data + 1, size - 1, NULL);
    insist(text != NULL);
    tk_literal list = {"key", (uint8_t)(data[0] - 'a') % TK_VALUE_TYPE_COUNT, true};
    size_t width = tk_value_type_width(list.type);
    tk_report *report = fresh_report();
    bool ok = tk_list_parse_file(&list, text, NULL, report);
    explained(ok, report);
    insist(!ok || (list.count <= size && (width == 0 || list.bytes.size == list.count * width)));
    tk_buffer_free(&list.bytes);
    tk_arena_free(&arena);
    return 0;
}
