/* Compares how two models chat: the prompts that their templates make of the same conversations,
 * and the tokens of those. A template may be reworded, and still do the same. */
#include "verify/against/pair.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "infer/tokenizer/vocabulary.h"
#include "verify/chat/chat.h"

enum { TESTED, REFERENCE, BEFORE = 20, SHOWN = 60 };

static const struct sample {
    const char *name, *script, *unset;
} samples[] = {
    {"a question", "u"},
    {"several turns", "~ u a u a u"},
    {"a system prompt", "~ s u a u"},
    {"a finished chat", "s u a", "add_generation_prompt"},
    {"a question with thinking off", "u", "enable_thinking"},
    {"earlier thinking", "u ta u"},
    {"a system message in mid-chat", "u a s u"},
    {"tools", "++ u"},
    {"a call of a tool", "+ s u c r"},
    {"several calls of tools", "++ u tacc r r a u"},
};

typedef struct chats {
    const tk_header *headers[2];
    tk_chat_template *templates[2];
    const char *path; /* the reference's */
    tk_arena arena;
    tk_report *report;
} chats;

static void offer_templates(const chats *c)
{
    static const char *const keys[] = {TK_KEY_CHAT_TEMPLATE, TK_KEY_TOOL_TEMPLATE};
    for (size_t i = 0; i < TK_COUNT(keys); i++)
        tk_offer_reference_key(c->report, c->headers[TESTED], c->headers[REFERENCE], c->path,
                               keys[i]);
}

/* The prompt from a little before `at`, in whole characters. */
static tk_label excerpt(const char *prompt, size_t at)
{
    if (!prompt)
        return (tk_label){"an error"};
    size_t start = at - tk_min(at, BEFORE);
    while (start > 0 && (prompt[start] & 0xC0) == 0x80)
        start--;
    size_t size = tk_utf8_valid_size(prompt + start, tk_min(strlen(prompt + start), SHOWN));
    return tk_label_format("\"%s%.*s%s\"", start > 0 ? "..." : "", (int)size, prompt + start,
                           prompt[start + size] ? "..." : "");
}

/* Gives how many samples both render, or 0 once it has reported a difference. */
static size_t compare_prompts(chats *c, bool *differs)
{
    size_t rendered = 0;
    for (const struct sample *s = samples; s < samples + TK_COUNT(samples); s++) {
        const char *prompts[2];
        for (size_t i = 0; i < 2; i++)
            prompts[i] = tk_render_sample(c->templates[i], s->script, s->unset, &c->arena,
                                          tk_report_quiet(c->report));
        size_t at = 0;
        while (prompts[0] && prompts[1] && prompts[0][at] && prompts[0][at] == prompts[1][at])
            at++;
        rendered += prompts[0] && prompts[1];
        if (prompts[0] && prompts[1] ? prompts[0][at] == prompts[1][at] : prompts[0] == prompts[1])
            continue;
        *differs = true;
        tk_error(c->report, "against.chat", tk_at_key(TK_KEY_CHAT_TEMPLATE),
                 "The chat templates differ. For %s this one gives %s, and the reference's %s. "
                 "Unless that is meant, give it the reference's.",
                 s->name, excerpt(prompts[TESTED], at).text, excerpt(prompts[REFERENCE], at).text);
        offer_templates(c);
        return 0;
    }
    return rendered;
}

static bool has_same_key(const chats *c, const char *key)
{
    const tk_value *a = tk_header_get(c->headers[TESTED], key),
                   *b = tk_header_get(c->headers[REFERENCE], key);
    return a && b ? tk_value_equal(a, b) : a == b;
}

static void compare_templates(chats *c)
{
    bool has[2] = {tk_header_get(c->headers[TESTED], TK_KEY_CHAT_TEMPLATE),
                   tk_header_get(c->headers[REFERENCE], TK_KEY_CHAT_TEMPLATE)};
    bool differs = false;
    if (c->templates[TESTED] && c->templates[REFERENCE] && compare_prompts(c, &differs) > 0) {
        tk_note(
            c->report, "against.reworded", tk_at_key(TK_KEY_CHAT_TEMPLATE),
            "The chat template's text is not the reference's, but it gives the same prompts for "
            "all %zu conversations that were tried.",
            TK_COUNT(samples));
    } else if (!differs) {
        tk_error(
            c->report, "against.chat", tk_at_key(TK_KEY_CHAT_TEMPLATE), "%s",
            has[TESTED] == has[REFERENCE]
                ? "The chat template is not the reference's, and the two could not be compared by "
                  "what they render. Unless that is meant, give it the reference's."
            : has[REFERENCE] ? "The reference has a chat template, and this model has lost it, so "
                               "runtimes would make up its prompts. Give it the reference's."
                             : "This model has a chat template, and the reference has none. Unless "
                               "that is meant, remove it.");
        offer_templates(c);
    }
}

/* Shows what a difference of the vocabularies, which has been reported, does to a chat. */
static void compare_tokens(chats *c)
{
    tk_report *quiet = tk_report_quiet(c->report);
    const char *prompt =
        tk_render_sample(c->templates[REFERENCE], "s u a u", NULL, &c->arena, quiet);
    tk_vocabulary *vocabularies[2] = {NULL};
    tk_buffer ids[2] = {{0}};
    bool ok = prompt != NULL;
    for (size_t i = 0; i < 2; i++)
        ok = ok && (vocabularies[i] = tk_vocabulary_read(c->headers[i], quiet)) &&
             tk_tokenize(vocabularies[i], prompt, strlen(prompt), TK_TEXT_CHAT, &ids[i], quiet);
    const uint32_t *ours = ids[TESTED].data, *theirs = ids[REFERENCE].data;
    size_t at = 0, count = tk_min(ids[0].size, ids[1].size) / sizeof *ours;
    while (ok && at < count && ours[at] == theirs[at])
        at++;
    if (ok && at < count)
        tk_error(c->report, "against.chat", tk_nowhere(),
                 "So the same chat gets other tokens: number %zu is %u (\"%.40s\") here, and %u "
                 "(\"%.40s\") in the reference.",
                 at + 1, (unsigned)ours[at], tk_detokenize(vocabularies[TESTED], ours + at, 1).text,
                 (unsigned)theirs[at], tk_detokenize(vocabularies[REFERENCE], theirs + at, 1).text);
    for (size_t i = 0; i < 2; i++) {
        tk_vocabulary_free(vocabularies[i]);
        tk_buffer_free(&ids[i]);
    }
}

void tk_compare_chats(const tk_header *tested, const tk_header *reference, const char *path,
                      tk_report *report)
{
    chats c = {{tested, reference}, .path = path, .report = report};
    bool has_same_texts =
        has_same_key(&c, TK_KEY_CHAT_TEMPLATE) && has_same_key(&c, TK_KEY_TOOL_TEMPLATE);
    bool has_same_vocabulary = !tk_report_find(report, "against.vocabulary");
    if (has_same_texts && has_same_vocabulary)
        return;
    for (size_t i = 0; i < 2; i++)
        c.templates[i] = tk_chat_template_open(c.headers[i], tk_report_quiet(report));
    if (!has_same_vocabulary && c.templates[REFERENCE])
        compare_tokens(&c);
    if (!has_same_texts)
        compare_templates(&c);
    for (size_t i = 0; i < 2; i++)
        tk_chat_template_free(c.templates[i]);
    tk_arena_free(&c.arena);
}
