/* Any text as a chat template, and as the lines of a SHA256SUMS. */
#include "tests/fuzz/input.h"

#include "core/textfile.h"
#include "formats/jinja.h"
#include "formats/sums.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), *rest = text;
    if (!text)
        return 0;
    insist(strchr(text, '{') || !*tk_jinja_fault(text).text);
    tk_jinja_fault(text);
    tk_sum sum;
    for (char *line; (line = tk_next_line(&rest));)
        insist(!tk_parse_sum(line, &sum) || (strlen(sum.digits) == TK_SUM_DIGITS && *sum.name));
    free(text);
    return 0;
}
