/* Whether llama-server can chat by a model's template.
 *
 * As it starts, it renders a lone question and a short chat, each with and without the start of the
 * model's turn, and learns from a call of a tool how to read one. It gives up if any of that fails.
 * Other conversations fail only when a client sends them. */
#include "verify/runtimes/obstacles.h"

#include "core/bytes.h"
#include "infer/chat/conversation.h"
#include "infer/chat/template.h"

typedef struct server {
    const tk_header *header;
    const tk_chat_template *template;
    tk_builds build;
    tk_arena arena;
    tk_report *found;  /* of the last rendering */
    tk_report *report; /* for failures of the system */
} server;

enum { IS_UNPROMPTED = 1 << 0, HAS_PARTS = 1 << 1 }; /* with parts, a content is a list of texts */

/* It rewrites the messages for a few templates, which it knows by a text of theirs. */
static bool adapt(const server *s, json_t *message, unsigned how)
{
    static const struct {
        tk_builds builds;
        const char *text, *role;
        bool adds_reasoning; /* or else it makes parts */
        const char *unless;
    } rewrites[] = {
        {TK_BUILD_V0_9, "<|ifm|im_start|>", "assistant", true},
        {TK_BUILD_V0_9, "[source_lang_code]", "user"},
        {TK_BUILD_V0_9 | TK_BUILD_B9222, "[ARGS]", "system", .unless = "[CALL_ID]"},
        {TK_BUILD_V0_9 | TK_BUILD_B9222, "[ARGS]", "assistant", .unless = "[CALL_ID]"},
    };
    bool has_parts = how & HAS_PARTS;
    for (size_t i = 0; i < TK_COUNT(rewrites); i++) {
        if (!(rewrites[i].builds & s->build) ||
            !tk_json_is_text(json_object_get(message, "role"), rewrites[i].role) ||
            !tk_chat_template_has(s->header, rewrites[i].text) ||
            (rewrites[i].unless && tk_chat_template_has(s->header, rewrites[i].unless)))
            continue;
        has_parts |= !rewrites[i].adds_reasoning;
        if (rewrites[i].adds_reasoning && !json_object_get(message, "reasoning_content") &&
            json_object_set_new(message, "reasoning_content", json_string("")) != 0)
            return false;
    }
    return !has_parts ||
           json_object_set_new(message, "content",
                               json_pack("[{sssOssss}]", "type", "text", "text",
                                         json_object_get(message, "content"), "source_lang_code",
                                         "en-GB", "target_lang_code", "en-GB")) == 0;
}

/* Unlike transformers, it leaves undefined what is absent or false. The tokens' texts and the date
 * make no difference here. */
static char *render(server *s, const char *script, unsigned how)
{
    static const char *const texts[] = {"bos_token", "eos_token", "datetime", "date_string"};
    tk_report_merge(tk_report_quiet(s->report), s->found);
    tk_report_clear(s->found);
    json_t *variables = tk_chat_sample(script, s->found), *message;
    for (size_t i = 0; (message = json_array_get(json_object_get(variables, "messages"), i)); i++)
        if (!adapt(s, message, how))
            tk_json_put(&variables, "messages", NULL);
    for (size_t i = 0; i < TK_COUNT(texts); i++)
        tk_json_put(&variables, texts[i], json_string(texts[i]));
    tk_json_put(&variables, "enable_thinking", json_true());
    if (!(how & IS_UNPROMPTED))
        tk_json_put(&variables, "add_generation_prompt", json_true());
    char *prompt = variables ? tk_jinja_try_in(s->build, tk_chat_jinja(s->template, variables),
                                               variables, &s->arena, s->found)
                             : (tk_out_of_memory(s->found), NULL);
    json_decref(variables);
    return prompt;
}

static bool failed_with(const server *s, const char *code)
{
    return tk_report_find(s->found, code) != NULL;
}

/* For the rendering that has just failed. */
static tk_obstacle explain(const server *s)
{
    const tk_finding *error = tk_report_first_error(s->found);
    unsigned line = (unsigned)error->place.index;
    tk_obstacle o = {.outcome = TK_OUTCOME_REFUSED};
    if (failed_with(s, "template.lacking"))
        o.reason = tk_label_format("cannot render the chat template, since %s", error->message);
    else if (failed_with(s, "template.raised") || failed_with(s, "template.fails"))
        o.reason =
            tk_label_format("cannot chat, since line %u of the template %s a plain conversation",
                            line, failed_with(s, "template.raised") ? "refuses" : "fails on");
    else
        o = (tk_obstacle){tk_label_format("may or may not render the chat template, which ternkit "
                                          "cannot beyond line %u",
                                          line),
                          .outcome = TK_OUTCOME_UNKNOWN};
    return o;
}

/* If a template refuses the system's role, which it then says in words like these, the server moves
 * that prompt into the question. */
static bool renders_chats(server *s, unsigned how)
{
    if (!render(s, "u", how) || !render(s, "u a u", how))
        return false;
    const tk_finding *raised =
        render(s, "s u a u", how) ? NULL : tk_report_find(s->found, "template.raised");
    return !tk_report_first_error(s->found) ||
           (raised && (strstr(raised->message, "role") || strstr(raised->message, "ystem") ||
                       strstr(raised->message, "user")));
}

/* The server gives parts to a template that loses a content that is a string. */
static bool wants_parts(server *s)
{
    const char *prompt = render(s, "u", 0);
    return prompt && !strstr(prompt, TK_SAMPLE_QUESTION);
}

/* Whether the server would take the call for JSON: it has the tool's name as a key or a value. */
static bool looks_like_json(const char *call)
{
    const char *name = strstr(call, "\"" TK_SAMPLE_TOOL "\"");
    while (name && name > call && strchr(" \n\t", name[-1]))
        name--;
    return name && name > call && strchr("{:", name[-1]);
}

/* The call is what its prompt has in place of an answer's. From its first brace to its last must be
 * JSON, if it looks like that. */
static bool writes_faulty_json(server *s)
{
    char *answer = render(s, "+ u a", IS_UNPROMPTED), *call = render(s, "+ u c", IS_UNPROMPTED);
    if (!answer || !call)
        return false;
    size_t same = 0, end = strlen(call), other_end = strlen(answer);
    while (call[same] && call[same] == answer[same])
        same++;
    while (end > same && other_end > same && call[end - 1] == answer[other_end - 1])
        end--, other_end--;
    call[end] = '\0';
    const char *open = strchr(call + same, '{'), *close = strrchr(call + same, '}');
    json_t *json = NULL;
    bool is_faulty =
        looks_like_json(call + same) &&
        (!open || close < open ||
         (tk_json_load(open, (size_t)(close - open) + 1, 0, &json, &(json_error_t){0}, s->report) &&
          !json));
    json_decref(json);
    return is_faulty;
}

static tk_obstacle find_obstacle(server *s)
{
    unsigned how = wants_parts(s) ? HAS_PARTS : 0;
    if (!renders_chats(s, how) || !renders_chats(s, how | IS_UNPROMPTED))
        return explain(s);
    if (writes_faulty_json(s))
        return (tk_obstacle){
            {"does not start, since the chat template writes calls of tools as faulty JSON"},
            .outcome = TK_OUTCOME_REFUSED};
    if (!render(s, "+ u tc r", 0) && failed_with(s, "template.lacking"))
        return (tk_obstacle){.tools_fail = explain(s).reason};
    return (tk_obstacle){0};
}

tk_obstacle tk_find_template_obstacle(const tk_header *header, tk_builds build, tk_report *report)
{
    if (!tk_has_chat_template(header))
        return (tk_obstacle){0};
    tk_report *found = tk_report_begin(report);
    tk_chat_template *template = found ? tk_chat_template_parse(header, found) : NULL;
    server s = {header, template, build, .found = found, .report = report};
    tk_obstacle o = template ? find_obstacle(&s)
                             : (tk_obstacle){{"may not render the chat template"},
                                             .outcome = TK_OUTCOME_UNKNOWN};
    tk_arena_free(&s.arena);
    tk_chat_template_free(template);
    if (found)
        tk_report_end(tk_report_quiet(report), found);
    return o;
}
