/* Cutting prompts into their parts and the gaps between them. */
#include "convert/modelfile/format.h"

#include "core/bytes.h"

/* Between them, the scripts put each kind of part after each other that it can follow. Where two
 * prompts disagree on a gap the first wins, so what is most common comes first. */
static const struct topic {
    const char *name;
    bool needs_tools, needs_thinking;
    const char *scripts[10];
} topics[] = {
    {"a question", .scripts = {"u"}},
    {"several turns", .scripts = {"u a u", "u a u a u"}},
    {"a system prompt", .scripts = {"s u", "s u a u", "s u a u a u"}},
    {"earlier thinking", .needs_thinking = true, .scripts = {"u ta u", "s u ta u ta u"}},
    {"tools", true, .scripts = {"+ u", "++ s u", "++ u a u", "+ s u a u a u"}},
    {"quotes in a tool's description", true, .scripts = {"+\" u"}},
    {"calls of tools", true,
     .scripts = {"+ u c r", "+ s u c r c r", "+ u c r a u", "+ u a u c r", "+ u c0 r",
                 "+ u c r u"}},
    {"several calls at once", true, .scripts = {"++ u cc r r", "++ u cc r r a u", "++ u cc0 r r"}},
    {"words beside a call", true, .scripts = {"+ u ac r", "+ u ac r ac r a u", "+ u c r ac r"}},
    {"thinking before a call",
     true,
     true,
     {"+ u tc r", "+ u tac r tc r", "+ u tc r ta u", "+ u tac r ta u tc r"}},
    {"a chat that the model opens", .scripts = {"a u", "s a u"}},
    {"a system message in mid-chat", .scripts = {"u a s u", "s u s a u", "u s", "s u a s u a u"}},
    {"white space around a message", .scripts = {"~ u a u", "~ s u"}},
    {"white space in a chat with tools", true, .scripts = {"~+ s u c r", "~+ u tc r"}},
};

/* Whether the gap holds a part, which the template then prints twice. Short ones prove nothing. */
static bool repeats_a_part(const char *gap, const part *parts)
{
    for (; parts->kind != PART_END; parts++)
        if (strlen(parts->text) >= 8 && strstr(gap, parts->text))
            return true;
    return false;
}

/* Adds the probe's gaps to the format if all of them fit it, and gives whether they do. */
static bool take_gaps(prober *p, chat_format *f, const probe *tried)
{
    part parts[MOST_PARTS];
    const char **added[MOST_PARTS], *at = tried->prompt;
    size_t count = 0;
    tk_list_parts(p, f, tried, parts);
    for (const part *next = parts;; next++) {
        const char *end = next->kind == PART_END ? at + strlen(at) : strstr(at, next->text);
        const char *gap = end ? tk_arena_copy(&p->arena, at, (size_t)(end - at), p->report) : NULL;
        const char **known =
            &f->gaps[next == parts ? PART_START : next[-1].kind][next->kind][next->context];
        if (!gap || (*known ? strcmp(*known, gap) != 0 : repeats_a_part(gap, parts)))
            break;
        if (!*known)
            *(added[count++] = known) = gap;
        if (next->kind == PART_END)
            return true;
        at = end + strlen(next->text);
    }
    while (count > 0)
        *added[--count] = NULL;
    return false;
}

/* What the source refuses is no difference: nobody relies on it. */
static bool fits(prober *p, chat_format *f, const char *script, thinking_switch thinking)
{
    probe tried = tk_probe(p, script, thinking);
    return tried.prompt ? take_gaps(p, f, &tried) : tried.is_refused;
}

static void try_topic(prober *p, chat_format *f, const struct topic *t)
{
    bool all_fit = true;
    for (const char *const *script = t->scripts; *script; script++) {
        all_fit &= fits(p, f, *script, f->thinking_tags ? SWITCH_ON : SWITCH_UNSET);
        all_fit &= !f->thinking_tags || fits(p, f, *script, SWITCH_OFF);
    }
    if (!all_fit)
        tk_name_list_add(&f->differences, t->name);
}

/* The first marker that stands before a call, and neither before an answer nor around thinking. It
 * goes into the Modelfile as it is, so it may have no quote, brace or control character. */
static tk_label find_call_tag(const chat_format *f)
{
    const char *at = f->call[0] ? tk_any_gap(f, PART_USER, f->call[0]) : NULL;
    const char *answer = tk_any_gap(f, PART_USER, PART_ANSWER);
    if (!at)
        return (tk_label){USUAL_CALL_TAG};
    for (; (at = strpbrk(at, "<[")); at++) {
        size_t size = 1;
        while ((unsigned char)at[size] > ' ' && !strchr("<>[]{}\"\x7F", at[size]))
            size++;
        tk_label tag = tk_label_format("%.*s", (int)size + 1, at);
        bool is_marker = size > 1 && size < 100 && at[size] == (*at == '<' ? '>' : ']');
        bool is_thinking = f->thinking_tags && (strcmp(tag.text, f->thinking_tags[0]) == 0 ||
                                                strcmp(tag.text, f->thinking_tags[1]) == 0);
        if (is_marker && !is_thinking && !(answer && strstr(answer, tag.text)))
            return tag;
    }
    return (tk_label){""};
}

static bool differ(probe a, probe b)
{
    return a.prompt && b.prompt && strcmp(a.prompt, b.prompt) != 0;
}

bool tk_find_gaps(prober *p, chat_format *format)
{
    for (const struct topic *t = topics; t < topics + TK_COUNT(topics); t++)
        if ((format->tools || !t->needs_tools) && (format->thinking_tags || !t->needs_thinking))
            try_topic(p, format, t);
    if (!format->thinking_tags &&
        (differ(tk_probe(p, "u", SWITCH_ON), tk_probe(p, "u", SWITCH_OFF))))
        tk_name_list_add(&format->differences,
                         "thinking, which it can neither switch nor part from the answer");
    if (format->tools && !format->parser)
        format->call_tag = find_call_tag(format);
    if (p->freezes_date)
        tk_name_list_add(&format->differences, "the date or the time, which stays as it is now");
    return format->gaps[PART_USER][PART_END][0] != NULL;
}

const char *tk_any_gap(const chat_format *format, part_kind before, part_kind after)
{
    for (unsigned context = 0; context < CONTEXTS; context++)
        if (format->gaps[before][after][context])
            return format->gaps[before][after][context];
    return NULL;
}

bool tk_has_gaps(const chat_format *format, part_kind after)
{
    for (part_kind before = 0; before < PART_KINDS; before++)
        if (tk_any_gap(format, before, after))
            return true;
    return false;
}
