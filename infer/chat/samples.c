/* Made-up conversations. Members are in the order in which Ollama prints them, since it keeps no
 * other; their order means nothing to a template. */
#include "infer/chat/conversation.h"

#include <string.h>

typedef struct writing {
    bool is_padded;
    unsigned messages, calls, results; /* so far */
} writing;

static json_t *text(const writing *w, const char *words)
{
    return json_sprintf(w->is_padded ? "\n\n\n\t%s %u.\t\n\n\n" : "%s %u.", words, w->messages);
}

static json_t *tool_name(unsigned number)
{
    return json_string(number % 2 == 0 ? TK_SAMPLE_TOOL : "look_up_tides");
}

/* Mistral's templates insist on nine characters. */
static json_t *call_id(unsigned number)
{
    return json_sprintf("call%05u", number);
}

static json_t *tool(unsigned number, bool has_quotes)
{
    return json_pack("{ss s{so ss s{ss s[s] s{s{ssss} s{ss s{ss} ss}}}}}", "type", "function",
                     "function", "name", tool_name(number), "description",
                     has_quotes ? "Look it \"up\"." : "Look it up, in °C & <now>.", "parameters",
                     "type", "object", "required", "city", "properties", "city", "type", "string",
                     "description", "Where", "days", "type", "array", "items", "type", "integer",
                     "description", "When");
}

static json_t *call(unsigned number, bool has_arguments)
{
    json_t *arguments = has_arguments
                            ? json_pack("{so s[ii]}", "city", json_sprintf("Zürich %u", number),
                                        "days", (int)number + 1, 70)
                            : json_object();
    return json_pack("{so ss s{so so}}", "id", call_id(number), "type", "function", "function",
                     "name", tool_name(number), "arguments", arguments);
}

static json_t *answer(writing *w, const char *word, size_t length)
{
    json_t *message =
        json_pack("{ssso}", "role", "assistant", "content",
                  memchr(word, 'a', length) ? text(w, TK_SAMPLE_ANSWER) : json_string(""));
    if (memchr(word, 't', length))
        tk_json_put(&message, "reasoning_content", text(w, "I think about step"));
    if (!memchr(word, 'c', length))
        return message;
    json_t *calls = json_array();
    for (size_t i = 0; i < length; i++)
        if (word[i] == 'c')
            tk_json_push(&calls, call(w->calls++, !memchr(word, '0', length)));
    tk_json_put(&message, "tool_calls", calls);
    return message;
}

static json_t *message(writing *w, const char *word, size_t length)
{
    w->messages++;
    if (*word == 's')
        return json_pack("{ssso}", "role", "system", "content", text(w, "Always obey rule"));
    if (*word == 'u')
        return json_pack("{ssso}", "role", "user", "content", text(w, TK_SAMPLE_QUESTION));
    if (*word != 'r')
        return answer(w, word, length);
    unsigned number = w->results++;
    return json_pack("{sssososo}", "role", "tool", "name", tool_name(number), "tool_call_id",
                     call_id(number), "content", text(w, "It came to"));
}

json_t *tk_chat_sample(const char *script, tk_report *report)
{
    writing w = {.is_padded = strchr(script, '~') != NULL};
    json_t *conversation = json_object(), *messages = json_array(), *tools = json_array();
    unsigned tool_count = 0;
    for (; *script && strchr("+\"~ ", *script); script++)
        if (*script == '+')
            tk_json_push(&tools, tool(tool_count++, script[1] == '"'));
    for (size_t length; *script; script += length + (script[length] == ' ')) {
        length = strcspn(script, " ");
        tk_json_push(&messages, message(&w, script, length));
    }
    tk_json_put(&conversation, "messages", messages);
    if (tool_count > 0)
        tk_json_put(&conversation, "tools", tools);
    else
        json_decref(tools);
    if (!conversation)
        tk_out_of_memory(report);
    return conversation;
}
