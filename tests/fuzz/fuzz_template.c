/* Any text as a chat template, which is parsed and then rendered. */
#include "tests/fuzz/input.h"

#include "formats/jinja/jinja.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static json_t *variables;
    if (!variables)
        variables = json_loads(
            "{\"messages\": [{\"role\": \"user\", \"content\": \" \\u00e9\\n\"}], \"n\": 3, "
            "\"xs\": [3, 1.5], \"d\": {\"b\": [1, {\"c\": null}], \"a\": true}}",
            0, NULL);
    tk_report *report = fresh_report();
    tk_jinja *template = tk_jinja_parse((const char *)data, size, report);
    if (!explained(template != NULL, report))
        return 0;
    tk_arena arena = {0};
    const char *text =
        tk_jinja_render(template, variables, &(struct tm){.tm_mday = 1}, &size, &arena, report);
    if (explained(text != NULL, report))
        insist(tk_report_size(report) == 0 && tk_utf8_valid_size(text, size) == size);
    tk_arena_free(&arena);
    tk_jinja_free(template);
    return 0;
}
