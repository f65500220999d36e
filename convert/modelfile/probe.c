/* Rendering made-up conversations, with marks in place of the date. */
#include "convert/modelfile/format.h"

#include "core/bytes.h"
#include "infer/chat/conversation.h"
#include "model/tokenizers.h"

#include <zlib.h>

/* Two moments that differ in every field. What differs between their prompts is the date. */
static const struct tm moments[2] = {
    {.tm_year = 187, .tm_mon = 10, .tm_mday = 23, .tm_wday = 0, .tm_hour = 21, .tm_min = 46},
    {.tm_year = 194, .tm_mon = 2, .tm_mday = 7, .tm_wday = 3, .tm_hour = 5, .tm_min = 19},
};

static const struct field {
    char letter;
    const char *texts[2];
} fields[] = {
    {'Y', {"2087", "2094"}}, {'B', {"November", "March"}}, {'b', {"Nov", "Mar"}},
    {'m', {"11", "03"}},     {'d', {"23", "07"}},
};

static const struct field *field_at(const char *a, const char *b)
{
    for (const struct field *f = fields; f < fields + TK_COUNT(fields); f++)
        if (tk_starts_with(a, f->texts[0]) && tk_starts_with(b, f->texts[1]))
            return f;
    return NULL;
}

/* Puts marks into the first moment's prompt, unless the two differ in more than those fields. No
 * field is shorter than its mark. */
static bool mark_dates(char *prompt, const char *other)
{
    const char *from = prompt;
    while (*from || *other) {
        const struct field *f = field_at(from, other);
        if (f) {
            *prompt++ = *DATE_MARK;
            *prompt++ = f->letter;
            from += strlen(f->texts[0]);
            other += strlen(f->texts[1]);
        } else if ((*prompt++ = *from++) != *other++) {
            return false;
        }
    }
    *prompt = '\0';
    return true;
}

static size_t size_of_start(const prober *p, const char *prompt)
{
    size_t size = p->start.size;
    return size > 0 && size <= strlen(prompt) && memcmp(prompt, p->start.data, size) == 0 ? size
                                                                                          : 0;
}

static char *render_at(prober *p, probe *tried, const struct tm *moment)
{
    size_t size = 0;
    tk_report *found = p->is_too_slow || !tried->conversation ? NULL : tk_report_begin(p->report);
    if (!found)
        return NULL;
    char *prompt =
        tk_chat_render(p->template, tried->conversation, moment, &size, &p->arena, found);
    tried->is_refused =
        tk_report_find(found, "template.raised") || tk_report_find(found, "template.fails");
    p->is_too_slow = tk_report_find(found, "limit.template") != NULL;
    tk_report_end(tk_report_quiet(p->report), found);
    if (!prompt || strcspn(prompt, DATE_MARK) < size)
        return NULL;
    return prompt + (p->adds_start ? size_of_start(p, prompt) : 0);
}

void tk_probe_again(prober *p, probe *changed)
{
    char *prompt = render_at(p, changed, &moments[0]);
    const char *other = prompt && p->tells_date ? render_at(p, changed, &moments[1]) : NULL;
    if (prompt && p->tells_date && !(other && mark_dates(prompt, other))) {
        p->freezes_date = true;
        prompt = render_at(p, changed, &p->now);
    }
    changed->prompt = prompt;
}

/* Templates have two names for the switch. */
probe tk_probe(prober *p, const char *script, thinking_switch thinking)
{
    probe tried = {tk_chat_sample(script, p->report), .thinking_is_off = thinking == SWITCH_OFF};
    if (thinking != SWITCH_UNSET) {
        tk_json_put(&tried.conversation, "enable_thinking", json_boolean(thinking == SWITCH_ON));
        tk_json_put(&tried.conversation, "thinking", json_boolean(thinking == SWITCH_ON));
    }
    if (json_array_append_new(p->conversations, tried.conversation) != 0) {
        tk_out_of_memory(p->report);
        tried.conversation = NULL;
    }
    tk_probe_again(p, &tried);
    return tried;
}

uint32_t tk_fingerprint(prober *p)
{
    static const char *const scripts[] = {"u", "u", "s u a u", "+ s u", "+ u c r"};
    uLong sum = 0;
    for (size_t i = 0; i < TK_COUNT(scripts); i++) {
        const char *prompt = tk_probe(p, scripts[i], i == 0 ? SWITCH_OFF : SWITCH_ON).prompt;
        prompt = prompt ? prompt + size_of_start(p, prompt) : "";
        sum = crc32_z(sum, (const Bytef *)prompt, strlen(prompt));
    }
    return (uint32_t)sum;
}

prober tk_prober_open(const tk_chat_template *template, const tk_header *header, tk_report *report)
{
    time_t now = time(NULL);
    prober p = {template, header, .now = *localtime(&now), .conversations = json_array(),
                .report = report};
    p.tells_date = tk_chat_template_has(header, "strftime_now");
    p.adds_start = tk_vocabulary_setting(header, TK_KEY_ADDS_START) == 1;
    p.start = tk_token_text(header, tk_vocabulary_setting(header, TK_KEY_START_TOKEN));
    return p;
}

void tk_prober_close(prober *p)
{
    json_decref(p->conversations);
    tk_arena_free(&p->arena);
}
