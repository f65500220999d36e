/* An HTML page being built in memory, with the model's tensors grouped into kinds. */
#include "cli/html/html.h"

#include "cli/output/print.h"
#include "model/names.h"

#include <string.h>

static cli_kind kind_of(const tk_tensor *tensor)
{
    uint64_t layer;
    const char *rest = tk_name_in_layer(tensor->name, &layer);
    return (cli_kind){rest ? rest : tensor->name, tensor, rest != NULL};
}

size_t cli_page_kind_of(const cli_page *page, const tk_tensor *tensor)
{
    cli_kind kind = kind_of(tensor);
    size_t k = 0;
    while (k < page->kind_count && (page->kinds[k].in_layers != kind.in_layers ||
                                    strcmp(page->kinds[k].name, kind.name) != 0))
        k++;
    return k;
}

void cli_page_start(cli_page *page, cli_app *app, const tk_model *model)
{
    *page = (cli_page){app, model};
    for (size_t i = 0; i < model->header->tensor_count; i++) {
        const tk_tensor *tensor = &model->header->tensors[i];
        size_t k = cli_page_kind_of(page, tensor);
        if (k == CLI_MAX_KINDS)
            continue;
        cli_kind *kind = &page->kinds[k];
        if (k == page->kind_count)
            page->kinds[page->kind_count++] = kind_of(tensor);
        kind->is_mixed |= tensor->id != kind->largest->id;
        kind->largest = tensor->count > kind->largest->count ? tensor : kind->largest;
        kind->tensors++;
        kind->weights += tensor->count;
        kind->bytes += tensor->size;
    }
}

void cli_markup(cli_page *page, const char *format, ...)
{
    tk_arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *markup = tk_arena_vformat(&arena, page->app->report, format, arguments);
    va_end(arguments);
    if (markup)
        tk_buffer_append(&page->html, markup, strlen(markup), page->app->report);
    tk_arena_free(&arena);
}

static void append_text(cli_page *page, const char *raw, size_t size)
{
    tk_arena arena = {0};
    const char *text = cli_escape(&arena, raw, size, page->app->report);
    while (text && *text) {
        size_t plain = strcspn(text, "&<>\"'");
        tk_buffer_append(&page->html, text, plain, page->app->report);
        text += plain;
        if (*text)
            cli_markup(page, "&#%d;", *text++);
    }
    tk_arena_free(&arena);
}

void cli_page_text(cli_page *page, const char *text)
{
    append_text(page, text, strlen(text));
}

void cli_page_kind(cli_page *page, const cli_kind *kind)
{
    size_t tail = tk_ends_with(kind->name, ".weight") ? strlen(".weight") : 0;
    append_text(page, kind->name, strlen(kind->name) - tail);
}
