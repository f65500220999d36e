/* gguf-run prompt: the text that a conversation becomes. It needs no weights. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/system/system.h"
#include "infer/chat/conversation.h"
#include "infer/chat/template.h"

bool cli_has_chat(const cli_app *app)
{
    return cli_has(app, FLAG_CHAT) || cli_has(app, FLAG_MESSAGES);
}

const char *cli_render_chat(cli_app *app, const tk_header *header, size_t *size)
{
    const char *question = cli_value(app, FLAG_CHAT);
    json_t *conversation = question ? tk_chat_of_question(question, app->report)
                                    : tk_chat_read(cli_value(app, FLAG_MESSAGES), app->report);
    tk_chat_template *template = conversation ? tk_chat_template_open(header, app->report) : NULL;
    time_t now = time(NULL);
    const char *text = template ? tk_chat_render(template, conversation, localtime(&now), size,
                                                 &app->arena, app->report)
                                : NULL;
    if (text)
        tk_chat_warn_of_unused(template, conversation, app->report);
    tk_chat_template_free(template);
    json_decref(conversation);
    return text;
}

static bool put_prompt(cli_app *app, const tk_header *header, const char *text, size_t size)
{
    tk_buffer ids = {0};
    tk_vocabulary *vocabulary = tk_vocabulary_read(header, app->report);
    bool ok = vocabulary && tk_tokenize(vocabulary, text, size, TK_TEXT_CHAT, &ids, app->report);
    cli_put(app->json, "text", cli_json_bytes(text, size));
    if (ok)
        cli_put_ids(app->json, "tokens", ids.data, ids.size / sizeof(uint32_t));
    tk_vocabulary_free(vocabulary);
    tk_buffer_free(&ids);
    return ok;
}

static bool show_prompt(cli_app *app, const tk_header *header)
{
    size_t size;
    const char *text = cli_render_chat(app, header, &size);
    if (!text)
        return false;
    if (app->json)
        return put_prompt(app, header, text, size);
    if (!tk_is_terminal(TK_STDOUT)) {
        fwrite(text, 1, size, stdout);
        return true;
    }
    bool ok = cli_print_lines(app, text, size);
    if (size > 0 && text[size - 1] != '\n')
        putchar('\n');
    return ok;
}

bool cli_prompt(cli_app *app)
{
    const char *path = app->operands[1];
    if (!cli_has_chat(app))
        return cli_misuse(app, "prompt needs a conversation. Give --messages FILE or --chat TEXT.");
    if (!cli_exclusive(app, FLAG_CHAT, FLAG_MESSAGES))
        return false;
    cli_put_text(app->json, "file", path);
    if (!cli_has(app, FLAG_LORA)) {
        const tk_model *model = cli_open_header(app, path);
        return model && show_prompt(app, model->header);
    }
    tk_header *merged =
        cli_merged_header(app, cli_open(app, path)); /* an adapter may bring a template */
    bool ok = merged && show_prompt(app, merged);
    tk_header_free(merged);
    return ok;
}
