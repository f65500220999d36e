/* A token depends on its neighbours, so a piece of the prompt is not tokenized by itself. It is
 * what the prompt's tokens up to its end have beyond those up to its start. */
#include "infer/chat/frame.h"

#include "core/bytes.h"
#include "infer/chat/template.h"

#define FIRST "Tell me about owls"
#define ANSWER "They hunt at night"
#define SECOND "And what of larks"

typedef struct framer {
    const tk_network *network;
    const tk_vocabulary *vocabulary;
    const tk_chat_template *template;
    tk_arena *arena;
    tk_report *report;
} framer;

static const char *render(const framer *f, bool has_answer)
{
    json_t *messages = json_pack("[{ssss}]", "role", "user", "content", FIRST);
    if (has_answer) {
        tk_json_push(&messages, json_pack("{ssss}", "role", "assistant", "content", ANSWER));
        tk_json_push(&messages, json_pack("{ssss}", "role", "user", "content", SECOND));
    }
    json_t *conversation = json_object();
    tk_json_put(&conversation, "messages", messages);
    const char *prompt = conversation || tk_out_of_memory(f->report)
                             ? tk_chat_render(f->template, conversation, &tk_any_day, &(size_t){0},
                                              f->arena, f->report)
                             : NULL;
    json_decref(conversation);
    return prompt;
}

/* The tokens between two messages of the prompt; NULL stands for its start or its end. A space
 * before a message is left to that message's first token. */
static bool take_between(const framer *f, const char *prompt, const char *before, const char *after,
                         tk_chunks *piece)
{
    const char *start = prompt && before ? strstr(prompt, before) : prompt;
    const char *end = !start ? NULL : after ? strstr(start, after) : start + strlen(start);
    if (!end)
        return false;
    start += before ? strlen(before) : 0;
    end -= after && end > start && end[-1] == ' ';
    tk_chunks known = {0};
    if ((before && !tk_tokenize_for(f->network, f->vocabulary, prompt, (size_t)(start - prompt),
                                    TK_TEXT_CHAT, &known, f->arena, f->report)) ||
        !tk_tokenize_for(f->network, f->vocabulary, prompt, (size_t)(end - prompt), TK_TEXT_CHAT,
                         piece, f->arena, f->report) ||
        piece->length <= known.length)
        return false;
    *piece = (tk_chunks){piece->ids + known.length, piece->length - known.length, 1};
    return true;
}

bool tk_find_chat_frame(const tk_network *network, const tk_vocabulary *vocabulary,
                        tk_chat_frame *frame, tk_arena *arena, tk_report *report)
{
    tk_report *quiet = tk_report_quiet(report);
    tk_chat_template *template = tk_chat_template_open(network->model.header, quiet);
    const framer f = {network, vocabulary, template, arena, quiet};
    const char *question = template ? render(&f, false) : NULL;
    if (!take_between(&f, question, NULL, FIRST, &frame->opening) ||
        !take_between(&f, question, FIRST, NULL, &frame->to_answer) ||
        !take_between(&f, render(&f, true), ANSWER, SECOND, &frame->to_question))
        *frame = (tk_chat_frame){0};
    tk_chat_template_free(template);
    return !tk_report_blames_environment(report);
}
