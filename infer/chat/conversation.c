#include "infer/chat/conversation.h"

#include "core/bytes.h"
#include "core/text/json_walk.h"
#include "core/text/textfile.h"

#define FORM                                                                                       \
    "Give a list such as [{\"role\": \"user\", \"content\": \"Hello\"}], or an object with it as " \
    "\"messages\"."

bool tk_chat_check(const json_t *conversation, const char *path, tk_report *report)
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
    json_t *json;
    const size_t flags = JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_REJECT_DUPLICATES;
    if (tk_json_load(text, size, flags, &json, &error, report) && !json)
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
    if (json && tk_chat_check(json, path, report))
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
