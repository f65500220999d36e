/* Catches what is often set as a chat template by mistake: the JSON file around it, a quoted
 * string, a web page, or a code fence. */
#include "convert/edit/known_keys.h"

#include "core/text/json.h"
#include "model/tokenizers.h"

#include <string.h>
#include <strings.h>

/* Real templates have some kilobytes, and a tokenizer_config.json under two megabytes. */
enum { LONGEST_PARSED = 8 << 20 };

/* The cure for a template that is still wrapped in this JSON. */
static const char *how_to_unwrap(const json_t *json)
{
    const json_t *inside = json_object_get(json, "chat_template");
    if (json_is_string(json))
        return "Take the quotes off first: jq -j . FILE > chat.jinja";
    if (json_is_string(inside))
        return "Take the template out first: jq -je '.chat_template | strings' FILE > chat.jinja";
    if (json_is_array(json) || json_is_array(inside))
        return "Take one template out first: jq -je '.. | objects | select(.name == "
               "\"default\").template' FILE > chat.jinja";
    return "This one holds no template: look for chat_template.jinja beside it.";
}

/* Reports text that is JSON and may have a template inside, and returns whether it is. */
static bool check_json(const char *key, const char *text, tk_report *report)
{
    json_error_t error;
    json_t *json;
    tk_json_load(text, strlen(text), JSON_ALLOW_NUL | JSON_DECODE_ANY, &json, &error, report);
    bool is_wrapped = json_is_string(json) || json_is_array(json) || json_is_object(json);
    if (json_is_object(json))
        tk_error(report, "edit.template_is_json", tk_at_key(key),
                 "%s would be a whole JSON object, such as tokenizer_config.json, and not a Jinja "
                 "template." TK_CURE "%s",
                 key, how_to_unwrap(json));
    else if (is_wrapped)
        tk_error(report, "edit.template_is_json", tk_at_key(key),
                 "%s would be a JSON %s, and runtimes would put its quotes and escapes into every "
                 "prompt." TK_CURE "%s",
                 key, json_is_array(json) ? "list" : "string", how_to_unwrap(json));
    json_decref(json);
    return is_wrapped;
}

/* Why the text is plainly no template, or NULL. llama.cpp takes the word chatml for one. */
static const char *objection(const char *text, size_t size)
{
    const char *start = text + strspn(text, " \t\r\n");
    if (size > LONGEST_PARSED)
        return "it is far too long";
    if (strncasecmp(start, "<!doctype html", strlen("<!doctype html")) == 0 ||
        strncasecmp(start, "<html", strlen("<html")) == 0)
        return "it is a web page";
    if (tk_starts_with(start, "```"))
        return "it is in a code fence";
    return strstr(text, "{{") || strstr(text, "{%") || strcmp(text, "chatml") == 0
               ? NULL
               : "it has no {{ and no {%";
}

static void check_template(const tk_key *key, tk_report *report)
{
    tk_arena arena = {0};
    size_t size = key->value.size;
    const char *text = tk_arena_copy(&arena, key->value.data, size, report), *why;
    if (text && (size > LONGEST_PARSED || !check_json(key->name, text, report)) &&
        (why = objection(text, size)))
        tk_error(report, "edit.template_is_none", tk_at_key(key->name),
                 "%s would be no Jinja template, since %s. It begins '%.*s'. Check what wrote it: "
                 "where tokenizer_config.json has no template, chat_template.jinja beside it does.",
                 key->name, why, (int)strnlen(text, 40), text);
    tk_arena_free(&arena);
}

void tk_check_new_templates(const tk_header *input, const tk_header *result, tk_report *report)
{
    for (const tk_key *key = result->keys; key < result->keys + result->key_count; key++) {
        bool is_template = strcmp(key->name, TK_KEY_CHAT_TEMPLATE) == 0 ||
                           tk_starts_with(key->name, TK_KEY_CHAT_TEMPLATE ".");
        if (is_template && key->value.type == TK_VALUE_STRING &&
            !tk_value_equal(&key->value, tk_header_get(input, key->name)))
            check_template(key, report);
    }
}
