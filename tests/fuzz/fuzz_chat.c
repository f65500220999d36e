/* Any text as a chat template, of which a Modelfile's is made, and which is tried as llama-server
 * would; and as JSON Lines for a sound template. */
#include "tests/fuzz/input.h"

#include "convert/modelfile/format.h"
#include "infer/chat/records.h"
#include "model/tokenizers.h"
#include "verify/runtimes/obstacles.h"

#include <stdlib.h>
#include <string.h>

static void derive(const tk_chat_template *template, const tk_header *header, tk_report *report)
{
    chat_format *format = calloc(1, sizeof *format);
    prober p = tk_prober_open(template, header, report);
    tk_buffer text = {0};
    tk_find_parts(&p, format);
    if (tk_find_gaps(&p, format))
        insist(tk_write_go_template(format, &text, report) && !strstr(text.data, "\"\"\""));
    tk_buffer_free(&text);
    tk_prober_close(&p);
    free(format);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_header *header = tk_header_new(report);
    tk_buffer rendered = {0};
    insist(header && tk_header_set_text(header, TK_KEY_CHAT_TEMPLATE, "{{ messages }}", report));
    if (tk_looks_like_records((const char *)data, size))
        explained(tk_render_records(header, (const char *)data, size, SIZE_MAX, &rendered, report),
                  report);

    const tk_value source = {TK_VALUE_STRING, .data = (const char *)data, .size = size};
    insist(tk_header_set(header, TK_KEY_CHAT_TEMPLATE, &source, report));
    tk_chat_template *template = tk_chat_template_open(header, fresh_report());
    if (template) {
        derive(template, header, fresh_report());
        tk_find_template_obstacle(header, TK_BUILD_B9222, fresh_report());
    }
    tk_chat_template_free(template);
    tk_buffer_free(&rendered);
    tk_header_free(header);
    return 0;
}
