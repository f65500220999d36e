/* Asking a chat model a short question, to see that its answer ends. */
#include "verify/run/explain.h"

#include "core/bytes.h"
#include "infer/chat/conversation.h"
#include "infer/chat/template.h"
#include "infer/generate.h"
#include "model/end_tokens.h"
#include "verify/rules.h"

enum { MOST_TOKENS = 64 };

typedef struct answer {
    tk_end_tokens ends;
    uint32_t ids[MOST_TOKENS];
    size_t count;
    bool has_ended;
} answer;

static bool take(void *context, uint32_t *id, bool *is_done, tk_report *report)
{
    (void)report;
    answer *a = context;
    *is_done = a->has_ended = tk_end_tokens_has(&a->ends, *id);
    if (!a->has_ended)
        a->ids[a->count++] = *id;
    return true;
}

static const char *render_question(const tk_header *header, size_t *size, tk_arena *arena,
                                   tk_report *report)
{
    tk_chat_template *template = tk_chat_template_open(header, report);
    json_t *conversation = template ? tk_chat_of_question(TK_RUN_QUESTION, report) : NULL;
    const char *prompt = NULL;
    if (conversation && json_object_set_new(conversation, "enable_thinking", json_false()) != 0)
        tk_out_of_memory(report);
    else if (conversation)
        prompt = tk_chat_render(template, conversation, &tk_any_day, size, arena, report);
    json_decref(conversation);
    tk_chat_template_free(template);
    return prompt;
}

static bool is_thinking(const char *prompt, const char *said)
{
    const char *opening = strstr(prompt, "<think>");
    return !strstr(said, "</think>") &&
           (strstr(said, "<think>") || (opening && !strstr(opening, "</think>")));
}

/* A model that has finished, and is not stopped, writes the marker that it was taught to end with.
 */
static void explain(const tk_vocabulary *v, const answer *a, const char *prompt, const char *said,
                    tk_report *report)
{
    if (is_thinking(prompt, said)) {
        tk_note(report, "run.unfinished", tk_nowhere(),
                "The model was still thinking after %d tokens, so whether it stops was not "
                "seen." TK_CURE "Ask it with gguf-run generate --chat.",
                MOST_TOKENS);
        return;
    }
    size_t at = 1;
    while (at < a->count && !(a->ids[at] < v->count && v->tokens[a->ids[at]].is_control))
        at++;
    tk_label marker = at < a->count ? tk_detokenize(v, a->ids + at, 1) : (tk_label){""};
    if (*marker.text && tk_chat_template_has(v->header, marker.text)) {
        tk_warning(
            report, "run.endless", tk_at_key(TK_KEY_END_TOKEN),
            "The model follows its answer with %s (token %u), which is no end token, and goes "
            "on. If that is how it ends a turn, make it the end token.",
            marker.text, (unsigned)a->ids[at]);
        tk_offer_u32(report, v->header, TK_KEY_END_TOKEN, a->ids[at]);
    } else {
        tk_warning(
            report, "run.endless", tk_nowhere(),
            "The answer to a short question had not ended after %d tokens. The model may be a "
            "base model, or damaged, or its template may be another's." TK_CURE
            "See all of it with gguf-run generate --chat.",
            MOST_TOKENS);
    }
}

bool tk_ask_question(const tk_network *network, const tk_vocabulary *vocabulary,
                     tk_precision precision, tk_run_result *result, tk_arena *arena, tk_work *work,
                     tk_report *report)
{
    const tk_header *header = network->model.header;
    if (!tk_has_chat_template(header) || network->model.pooling != 0)
        return true;
    answer a = {tk_end_tokens_of(header, TK_ENDS_IN_CHAT)};
    tk_generation job = {.count = MOST_TOKENS, .precision = precision, take, &a};
    tk_report *found = tk_report_begin(report);
    size_t size;
    const char *prompt = found ? render_question(header, &size, arena, found) : NULL;
    tk_work_begin(work, "asking", 0);
    bool has_answer = prompt &&
                      tk_tokenize_for(network, vocabulary, prompt, size, TK_TEXT_CHAT, &job.prompts,
                                      arena, found) &&
                      job.prompts.length > 0 && job.prompts.length <= TK_RUN_MAX_TOKENS * 8 &&
                      tk_generate(network, &job, work, found);
    bool ok = found && !tk_report_blames_environment(found);
    if (ok && tk_report_first_error(found))
        tk_quote(report, TK_WARNING, "run.not_asked", "Whether an answer ends was not checked. ",
                 tk_report_first_error(found));
    tk_report_end(ok ? NULL : report, found);
    if (!has_answer)
        return ok;
    result->answer =
        tk_arena_format(arena, report, "%s", tk_detokenize(vocabulary, a.ids, a.count).text);
    result->answer_tokens = a.count;
    result->answer_ends = a.has_ended;
    if (result->answer && !a.has_ended)
        explain(vocabulary, &a, prompt, result->answer, report);
    return result->answer != NULL;
}
