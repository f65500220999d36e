/* Any bytes as a model's card, which is then written again; and as a file for --metadata. */
#include "tests/fuzz/input.h"

#include "core/text/textfile.h"
#include "formats/card.h"
#include "formats/metadata.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_header *header = tk_header_new(report);
    tk_buffer card = {0};
    insist(header && tk_import_card(header, input_file(data, size), report) &&
           tk_describe_card(header, &card, report));
    tk_arena arena = {0};
    const char *path = input_file(data, size), *text = tk_read_text(&arena, path, &size, report);
    explained(text && tk_import_metadata(header, path, text, size, report), report);
    tk_arena_free(&arena);
    tk_buffer_free(&card);
    tk_header_free(header);
    return 0;
}
