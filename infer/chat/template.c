#include "infer/chat/template.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/tokenizers.h"

#include <stdlib.h>

struct tk_chat_template {
    tk_jinja *usual, *for_tools; /* the second is NULL unless the file has one of its own */
    json_t *defaults;            /* the variables that a conversation need not give */
};

/* As transformers has it: a null member is dropped, and reasoning goes by two names. */
static json_t *normal_message(json_t *message)
{
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    json_t *normal = json_object(), *reasoning = NULL, *member;
    const char *name;
    for (size_t i = 0; i < TK_COUNT(names) && !reasoning; i++)
        reasoning = tk_json_get(message, names[i]);
    if (reasoning)
        tk_json_put(&normal, "thinking", json_incref(reasoning));
    json_object_foreach(message, name, member)
    {
        if (!json_is_null(member))
            tk_json_put(&normal, name, json_incref(member));
    }
    if (reasoning)
        tk_json_put(&normal, "reasoning_content", json_incref(reasoning));
    return normal;
}

static void put_special_tokens(json_t **variables, const tk_header *header)
{
    static const char *const tokens[][2] = {{"bos_token", TK_KEY_START_TOKEN},
                                            {"eos_token", TK_KEY_END_TOKEN},
                                            {"unk_token", "tokenizer.ggml.unknown_token_id"},
                                            {"pad_token", TK_KEY_PADDING_TOKEN}};
    for (size_t i = 0; i < TK_COUNT(tokens); i++) {
        tk_value token = tk_token_text(header, tk_vocabulary_setting(header, tokens[i][1]));
        if (token.data)
            tk_json_put(variables, tokens[i][0],
                        json_stringn(token.data, tk_utf8_valid_size(token.data, token.size)));
    }
}

static bool is_jinja(const tk_value *source)
{
    return source && source->type == TK_VALUE_STRING && memchr(source->data, '{', source->size);
}

bool tk_has_chat_template(const tk_header *header)
{
    return is_jinja(tk_header_get(header, TK_KEY_CHAT_TEMPLATE)) ||
           is_jinja(tk_header_get(header, TK_KEY_TOOL_TEMPLATE));
}

bool tk_chat_template_has(const tk_header *header, const char *text)
{
    const tk_value *usual = tk_header_get(header, TK_KEY_CHAT_TEMPLATE);
    const tk_value *for_tools = tk_header_get(header, TK_KEY_TOOL_TEMPLATE);
    const tk_value part = {TK_VALUE_STRING, .data = text, .size = strlen(text)};
    return (is_jinja(usual) && tk_value_contains(usual, &part)) ||
           (is_jinja(for_tools) && tk_value_contains(for_tools, &part));
}

static bool parse(const tk_header *header, const char *key, tk_jinja **parsed, tk_report *report)
{
    const tk_value *source = tk_header_get(header, key);
    return !is_jinja(source) || (*parsed = tk_jinja_parse(source->data, source->size, report));
}

tk_chat_template *tk_chat_template_parse(const tk_header *header, tk_report *report)
{
    if (!tk_has_chat_template(header)) {
        tk_error(report, "template.absent", tk_at_key(TK_KEY_CHAT_TEMPLATE),
                 "%s has no chat template in Jinja, so it may be a base model." TK_CURE
                 "Give a plain text, as with --prompt, or set the model's template with gguf-edit.",
                 header->shell_path);
        return NULL;
    }
    tk_chat_template *t = tk_alloc(1, sizeof *t, report);
    if (!t)
        return NULL;
    if (parse(header, TK_KEY_CHAT_TEMPLATE, &t->usual, report) &&
        parse(header, TK_KEY_TOOL_TEMPLATE, &t->for_tools, report))
        return t;
    tk_chat_template_free(t);
    return NULL;
}

tk_chat_template *tk_chat_template_open(const tk_header *header, tk_report *report)
{
    tk_chat_template *t = tk_chat_template_parse(header, report);
    if (!t)
        return NULL;
    t->defaults = json_pack("{snsnsb}", "tools", "documents", "add_generation_prompt", true);
    put_special_tokens(&t->defaults, header);
    if (t->defaults)
        return t;
    tk_out_of_memory(report);
    tk_chat_template_free(t);
    return NULL;
}

void tk_chat_template_free(tk_chat_template *template)
{
    if (!template)
        return;
    tk_jinja_free(template->usual);
    tk_jinja_free(template->for_tools);
    json_decref(template->defaults);
    free(template);
}

const tk_jinja *tk_chat_jinja(const tk_chat_template *template, const json_t *conversation)
{
    bool prefers_tools = template->for_tools && tk_json_get(conversation, "tools");
    return prefers_tools || !template->usual ? template->for_tools : template->usual;
}

static void put_all(json_t **object, const json_t *members)
{
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)members, name, member)
    {
        tk_json_put(object, name, json_incref(member));
    }
}

static json_t *variables_for(const tk_chat_template *template, const json_t *conversation,
                             tk_report *report)
{
    json_t *variables = json_object(), *messages = json_array();
    json_t *given = json_object_get(conversation, "messages");
    put_all(&variables, template->defaults);
    put_all(&variables, conversation);
    for (size_t i = 0; i < json_array_size(given); i++)
        tk_json_push(&messages, normal_message(json_array_get(given, i)));
    tk_json_put(&variables, "messages", messages);
    if (!variables)
        tk_out_of_memory(report);
    return variables;
}

char *tk_chat_render(const tk_chat_template *template, const json_t *conversation,
                     const struct tm *now, size_t *size, tk_arena *arena, tk_report *report)
{
    json_t *variables = variables_for(template, conversation, report);
    char *text = variables ? tk_jinja_render(tk_chat_jinja(template, conversation), variables, now,
                                             size, arena, report)
                           : NULL;
    json_decref(variables);
    return text;
}

void tk_chat_warn_of_unused(const tk_chat_template *template, const json_t *conversation,
                            tk_report *report)
{
    tk_name_list unused = {0};
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)conversation, name, member)
    {
        if (!json_is_null(member) &&
            !tk_jinja_mentions(tk_chat_jinja(template, conversation), name))
            tk_name_list_add(&unused, name);
    }
    if (unused.count > 0)
        tk_warning(report, "chat.unused", tk_nowhere(),
                   "The chat template never reads %s, so the model is not told of that." TK_CURE
                   "Check the spelling, or put it into a message.",
                   unused.text);
}
