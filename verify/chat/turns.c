#include "verify/chat/chat.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "infer/chat/conversation.h"
#include "model/end_tokens.h"
#include "verify/runtimes/obstacles.h"

const char *tk_render_sample(const tk_chat_template *template, const char *script,
                             const char *variable, tk_arena *arena, tk_report *report)
{
    json_t *conversation = tk_chat_sample(script, report);
    if (conversation && variable &&
        json_object_set_new(conversation, variable, json_false()) != 0) {
        tk_out_of_memory(report);
        json_decref(conversation);
        return NULL;
    }
    const char *prompt = conversation ? tk_chat_render(template, conversation, &tk_any_day,
                                                       &(size_t){0}, arena, report)
                                      : NULL;
    json_decref(conversation);
    return prompt;
}

/* Some templates are meant for other messages, and say so. Some need what only llama.cpp gives. */
static void report_failure(const tk_header *header, const tk_report *found, tk_report *report)
{
    bool is_broken =
        !tk_report_find(found, "template.raised") &&
        !tk_report_find(found, "template.unsupported") &&
        tk_find_template_obstacle(header, TK_BUILD_V0_9, report).outcome != TK_OUTCOME_RUNS;
    tk_report_add(report,
                  (tk_finding){is_broken ? TK_ERROR : TK_WARNING, "template.no_chat",
                               .place = tk_at_key(TK_KEY_CHAT_TEMPLATE),
                               .cure = is_broken
                                           ? "Set the model's own template again with gguf-edit."
                                           : "Try a chat in the runtime that it is for."},
                  "A plain chat was not rendered. %s", tk_report_first_error(found)->message);
}

/* What follows the model's answer, up to the next question. Empty if the answer is not there. */
static tk_value after_answer(const char *prompt)
{
    const char *answer = prompt ? strstr(prompt, TK_SAMPLE_ANSWER) : NULL;
    const char *rest = answer ? answer + strcspn(answer, ".") : "";
    rest += *rest != '\0';
    const char *question = strstr(rest, TK_SAMPLE_QUESTION);
    return (tk_value){TK_VALUE_STRING, .data = rest,
                      .size = question ? (size_t)(question - rest) : strlen(rest)};
}

/* A few templates end the last answer otherwise than earlier ones, and either will do. */
static void check_end(const tk_header *header, tk_value earlier, tk_value last, tk_report *report)
{
    tk_end_tokens ends = tk_end_tokens_of(header, TK_ENDS_IN_CHAT);
    for (size_t i = 0; i < ends.count; i++) {
        tk_value end = tk_token_text(header, ends.ids[i]);
        if (end.size > 0 && (tk_value_contains(&earlier, &end) || tk_value_contains(&last, &end)))
            return;
    }
    if (!tk_report_find(report, "template.no_stop"))
        tk_warning(
            report, "template.no_stop", tk_at_key(TK_KEY_END_TOKEN),
            "The chat template follows an answer with \"%.80s\", which holds no end token, so "
            "the model may never stop." TK_CURE "Make the token that ends its turn the end token, "
            "with gguf-edit, or set its own template.",
            tk_text_label(&earlier).text);
}

static void check_turns(const tk_header *header, const tk_chat_template *template, tk_report *found,
                        tk_report *report)
{
    tk_arena arena = {0};
    const char *question = tk_render_sample(template, "u", NULL, &arena, found);
    const char *chat = question ? tk_render_sample(template, "u a u", NULL, &arena, found) : NULL;
    if (!chat && !tk_report_blames_environment(found))
        report_failure(header, found, report);
    else if (chat && !strstr(question, TK_SAMPLE_QUESTION))
        tk_error(report, "template.no_chat", tk_at_key(TK_KEY_CHAT_TEMPLATE),
                 "The chat template leaves the user's message out of the prompt." TK_CURE
                 "Set the model's own template again with gguf-edit.");
    else if (chat && tk_header_get(header, TK_KEY_TOKENS))
        check_end(
            header, after_answer(chat),
            after_answer(tk_render_sample(template, "u a", "add_generation_prompt", &arena, found)),
            report);
    tk_arena_free(&arena);
}

/* A template that does not parse is reported with the header's other faults. */
void tk_check_turns(const tk_header *header, tk_report *report)
{
    tk_report *found = tk_has_chat_template(header) ? tk_report_begin(report) : NULL;
    tk_chat_template *template = found ? tk_chat_template_open(header, found) : NULL;
    if (template)
        check_turns(header, template, found, report);
    tk_chat_template_free(template);
    if (found)
        tk_report_end(tk_report_quiet(report), found);
}
