/* Any text as a list of sums. */
#include "tests/fuzz/input.h"

#include "formats/sums.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    if (!text)
        return 0;
    tk_buffer list = {0};
    tk_report *report = fresh_report();
    explained(tk_parse_sums(text, "sums", &list, report), report);
    const tk_sum *sums = (const tk_sum *)list.data;
    for (size_t i = 0; i < list.size / sizeof *sums; i++)
        insist(strlen(sums[i].digits) == TK_SUM_DIGITS && (!sums[i].name || *sums[i].name));

    tk_buffer_free(&list);
    free(text);
    return 0;
}
