#include "infer/chat.h"

#include "core/bytes.h"
#include "core/text/json_walk.h"
#include "core/text/textfile.h"
#include "formats/jinja/jinja.h"
#include "gguf/names.h"
#include "model/tokenizers.h"

#include <errno.h>

#define FORM                                                                                       \
    "Give a list such as [{\"role\": \"user\", \"content\": \"Hello\"}], or an object with it as " \
    "\"messages\"."

static bool check_conversation(const json_t *conversation, const char *path, tk_report *report)
{
    /* Options of apply_chat_template and of servers, which as variables would do nothing. */
    static const char *const options[] = {"chat_template", "chat_template_kwargs",
                                          "continue_final_message"};
    const json_t *messages = json_object_get(conversation, "messages");
    if (json_array_size(messages) == 0)
        return TK_FAIL(report, "chat.messages", tk_nowhere(), "%s has no messages." TK_CURE FORM,
                       path);
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!json_is_string(json_object_get(json_array_get(messages, i), "role")))
            return TK_FAIL(report, "chat.messages", (tk_place){.unit = "item", .index = i},
                           "Message %zu of %s has no role." TK_CURE FORM, i + 1, path);
    for (size_t i = 0; i < TK_COUNT(options); i++)
        if (tk_json_get(conversation, options[i]))
            return TK_FAIL(report, "chat.messages", tk_nowhere(),
                           "%s has %s, which ternkit does not obey." TK_CURE
                           "Remove it, and put any variables for the template beside \"messages\".",
                           path, options[i]);
    return true;
}

/* A walk would make every number a real, and a template prints 1 and 1.0 differently. */
static json_t *parse(const char *text, size_t size, const char *path, tk_report *report)
{
    if (size > TK_MAX_JSON_VALUE) {
        tk_error(report, "limit.json", tk_nowhere(),
                 "%s has over %d bytes. Give a shorter conversation.", path, TK_MAX_JSON_VALUE);
        return NULL;
    }
    json_error_t error;
    errno = 0;
    json_t *json =
        json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
    if (errno == ENOMEM || (!json && tk_json_lacked_memory(&error))) {
        json_decref(json);
        tk_out_of_memory(report);
        return NULL;
    }
    if (!json)
        tk_error(report, "json.syntax", (tk_place){.unit = "line", .index = (uint64_t)error.line},
                 "%s is no JSON, in line %d: %s." TK_CURE FORM, path, error.line, error.text);
    return json;
}

json_t *tk_chat_read(const char *path, tk_report *report)
{
    tk_arena arena = {0};
    size_t size;
    const char *text = tk_read_text(&arena, path, &size, report);
    json_t *json = text ? parse(text, size, path, report) : NULL;
    tk_arena_free(&arena);
    if (json_is_array(json) && !(json = json_pack("{so}", "messages", json)))
        tk_out_of_memory(report);
    if (json && check_conversation(json, path, report))
        return json;
    json_decref(json);
    return NULL;
}

json_t *tk_chat_of_question(const char *question, tk_report *report)
{
    if (!tk_is_utf8(question)) {
        tk_error(report, "usage.text", tk_nowhere(), "The message is not UTF-8. Give it as UTF-8.");
        return NULL;
    }
    json_t *json = json_pack("{s[{ssss}]}", "messages", "role", "user", "content", question);
    if (!json)
        tk_out_of_memory(report);
    return json;
}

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
    const tk_value *all = tk_header_get(header, TK_KEY_TOKENS);
    for (size_t i = 0; i < TK_COUNT(tokens) && tk_value_is_array_of(all, TK_VALUE_STRING); i++) {
        uint64_t id;
        if (!tk_value_uint(tk_header_get(header, tokens[i][1]), &id) || id >= all->count)
            continue;
        tk_value rest = *all, token;
        for (uint64_t at = 0; at <= id; at++)
            tk_value_next(&rest, &token);
        const char *text = (const char *)token.data;
        tk_json_put(variables, tokens[i][0],
                    json_stringn(text, tk_utf8_valid_size(text, token.size)));
    }
}

static json_t *variables_for(const tk_header *header, const json_t *conversation, tk_report *report)
{
    json_t *variables = json_pack("{snsnsb}", "tools", "documents", "add_generation_prompt", true);
    json_t *given = json_object_get(conversation, "messages"), *messages = json_array(), *member;
    const char *name;
    put_special_tokens(&variables, header);
    json_object_foreach((json_t *)conversation, name, member)
    {
        tk_json_put(&variables, name, json_incref(member));
    }
    for (size_t i = 0; i < json_array_size(given); i++)
        tk_json_push(&messages, normal_message(json_array_get(given, i)));
    tk_json_put(&variables, "messages", messages);
    if (!variables)
        tk_out_of_memory(report);
    return variables;
}

static tk_jinja *template_for(const tk_header *header, const json_t *conversation,
                              tk_report *report)
{
    const tk_value *source = tk_header_get(header, TK_KEY_CHAT_TEMPLATE ".tool_use");
    if (!source || !tk_json_get(conversation, "tools"))
        source = tk_header_get(header, TK_KEY_CHAT_TEMPLATE);
    if (source && source->type == TK_VALUE_STRING && memchr(source->data, '{', source->size))
        return tk_jinja_parse((const char *)source->data, source->size, report);
    tk_error(report, "template.absent", tk_at_key(TK_KEY_CHAT_TEMPLATE),
             "%s has no chat template in Jinja, so it may be a base model." TK_CURE
             "Give a plain text with --prompt, or set the model's template with gguf-edit.",
             header->shell_path);
    return NULL;
}

static void warn_of_unused(const tk_jinja *template, const json_t *conversation, tk_report *report)
{
    tk_name_list unused = {0};
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)conversation, name, member)
    {
        if (!json_is_null(member) && !tk_jinja_mentions(template, name))
            tk_name_list_add(&unused, name);
    }
    if (unused.count > 0)
        tk_warning(report, "chat.unused", tk_nowhere(),
                   "The chat template never reads %s, so the model is not told of that." TK_CURE
                   "Check the spelling, or put it into a message.",
                   unused.text);
}

const char *tk_chat_render(const tk_header *header, const json_t *conversation,
                           const struct tm *now, size_t *size, tk_arena *arena, tk_report *report)
{
    tk_jinja *template = template_for(header, conversation, report);
    json_t *variables = template ? variables_for(header, conversation, report) : NULL;
    const char *text =
        variables ? tk_jinja_render(template, variables, now, size, arena, report) : NULL;
    if (text)
        warn_of_unused(template, conversation, report);
    json_decref(variables);
    tk_jinja_free(template);
    return text;
}
