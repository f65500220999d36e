/* Which parts of a conversation a prompt has, how it spells them, and in what order. go.c writes
 * the loop of tk_list_parts once more, in Go. */
#include "convert/modelfile/format.h"

#include "core/bytes.h"
#include "model/runtimes/ollama.h"

#include <assert.h>

/* Gives "" on failure. */
static const char *spell(prober *p, spelling how, const json_t *value)
{
    static const char *const in_jinja[SPELLINGS] = {
        [AS_IT_IS] = "{{ x }}",
        [WITHOUT_LINE_ENDS] = "{{ x | trim('\\n') }}",
        [AS_JSON] = "{{ x | tojson }}",
        [AS_COMPACT_JSON] = "{{ x | tojson(separators=(',', ':')) }}",
        [AS_JSON_BY_2] = "{{ x | tojson(indent=2) }}",
        [AS_JSON_BY_4] = "{{ x | tojson(indent=4) }}",
        [TRIMMED] = "{{ x | trim }}",
        [AS_TEXT_OR_JSON] = "{{ x if x is string else x | tojson }}",
    };
    json_t *variables = json_pack("{sO?}", "x", value);
    tk_jinja *template = variables ? tk_jinja_parse(in_jinja[how], strlen(in_jinja[how]), p->report)
                                   : (tk_out_of_memory(p->report), NULL);
    const char *text =
        template ? tk_jinja_render(template, variables, &p->now, &(size_t){0}, &p->arena, p->report)
                 : NULL;
    tk_jinja_free(template);
    json_decref(variables);
    return text ? text : "";
}

static json_t *message_of(const probe *tried, size_t index)
{
    return json_array_get(json_object_get(tried->conversation, "messages"), index);
}

static json_t *call_of(const json_t *message, size_t index)
{
    return json_array_get(json_object_get(message, "tool_calls"), index);
}

/* `owner` is the message, or for the parts of a call the call. */
static json_t *value_of(part_kind kind, const json_t *owner)
{
    const json_t *function = json_object_get(owner, "function");
    switch (kind) {
    case PART_THINKING:
        return json_object_get(owner, "reasoning_content");
    case PART_CALL_NAME:
        return json_object_get(function, "name");
    case PART_CALL_ID:
        return json_object_get(owner, "id");
    case PART_ARGUMENTS:
    case PART_KEY:
        return json_object_get(function, "arguments");
    case PART_RESULT_NAME:
        return json_object_get(owner, "name");
    case PART_RESULT_ID:
        return json_object_get(owner, "tool_call_id");
    default:
        return json_object_get(owner, "content");
    }
}

static const json_t *tool_of(const chat_format *f, const probe *tried, size_t index)
{
    const json_t *tools = json_object_get(tried->conversation, "tools");
    if (f->tools == LIST_OF_TOOLS)
        return index == 0 ? tools : NULL;
    const json_t *tool = f->tools == NO_TOOLS ? NULL : json_array_get(tools, index);
    return f->tools == EACH_FUNCTION ? json_object_get(tool, "function") : tool;
}

/* Where the prompt has the value, from `from` on, in the first spelling that fits; or NULL. That
 * spelling becomes the format's. Go cannot print what is no string as Python does. */
static const char *find(prober *p, chat_format *f, part_kind kind, const char *from,
                        const json_t *value)
{
    for (spelling how = json_is_string(value) ? AS_IT_IS : AS_JSON;
         from && how <= (json_is_string(value) ? TRIMMED : AS_JSON_BY_4); how++) {
        const char *found = strstr(from, spell(p, how, value));
        if (found) {
            f->spellings[kind] = how;
            return found;
        }
    }
    return NULL;
}

/* The same for a part of a script's message. Texts are padded, to show whether they get trimmed. */
static const char *find_in(prober *p, chat_format *f, part_kind kind, const probe *tried,
                           size_t message)
{
    return find(p, f, kind, tried->prompt, value_of(kind, message_of(tried, message)));
}

/* Where a message's text is, whatever its spelling. */
static const char *place_of(prober *p, const probe *tried, size_t message)
{
    const char *text = spell(p, TRIMMED, value_of(PART_USER, message_of(tried, message)));
    return tried->prompt ? strstr(tried->prompt, text) : NULL;
}

static bool is_after(const char *a, const char *b)
{
    return a && b && a > b;
}

static void find_turns(prober *p, chat_format *f, thinking_switch on)
{
    probe turns = tk_probe(p, "~ u a u", on), system = tk_probe(p, "~ s u a u", on);
    probe later = tk_probe(p, "~ u a s u", on);
    f->is_late[PART_SYSTEM] =
        is_after(find_in(p, f, PART_SYSTEM, &system, 0), place_of(p, &system, 2));
    find_in(p, f, PART_USER, &turns, 0);
    find_in(p, f, PART_ANSWER, &turns, 1);
    find_in(p, f, PART_LATER_SYSTEM, &later, 2);
}

static void find_thinking(prober *p, chat_format *f)
{
    probe early = tk_probe(p, "~ u ta u", SWITCH_ON), recent = tk_probe(p, "~+ u tc r", SWITCH_ON);
    f->thinking = find_in(p, f, PART_THINKING, &early, 1)    ? ALL_THINKING
                  : find_in(p, f, PART_THINKING, &recent, 1) ? RECENT_THINKING
                                                             : NO_THINKING;
}

/* Fills `order` with those of the three kinds from `first` on that have a place. */
static void sort_by_place(part_kind first, const char *const places[3], part_kind *order)
{
    for (size_t i = 0; i < 3; i++) {
        size_t rank = 0;
        for (size_t other = 0; other < 3; other++)
            rank += is_after(places[i], places[other]);
        if (places[i])
            order[rank] = first + (part_kind)i;
    }
}

/* Gives false if calls are in a form that Ollama could not read back from the model. A template
 * that leaves them out shows their form only if it names the usual tag. */
static bool find_calls(prober *p, chat_format *f, thinking_switch on)
{
    probe tried = tk_probe(p, "~+ u c r", on), worded = tk_probe(p, "~+ u ac r", on);
    json_t *call = call_of(message_of(&tried, 1), 0), *result = message_of(&tried, 2);
    if (!tried.prompt)
        return false;
    /* So that the result's can be told from the call's. */
    json_string_set(value_of(PART_RESULT_NAME, result), "another_name");
    json_string_set(value_of(PART_RESULT_ID, result), "anotherid");
    tk_probe_again(p, &tried);

    const char *from = place_of(p, &tried, 0), *in_call[3], *in_result[3];
    for (part_kind i = 0; i < 3; i++) {
        in_call[i] = find(p, f, PART_CALL_NAME + i, from, value_of(PART_CALL_NAME + i, call));
        in_result[i] =
            find(p, f, PART_RESULT_NAME + i, from, value_of(PART_RESULT_NAME + i, result));
    }
    sort_by_place(PART_CALL_NAME, in_call, f->call);
    sort_by_place(PART_RESULT_NAME, in_result, f->result);
    f->calls_hide_answer = in_call[0] && !place_of(p, &worded, 1);
    if (!in_call[0])
        return tk_chat_template_has(p->header, USUAL_CALL_TAG);
    if (in_call[2])
        return true;

    f->parser = tk_ollama_parser_for(in_call[0], f->thinking_tags != NULL);
    f->call[1] = PART_KEY;
    f->spellings[PART_VALUE] = AS_TEXT_OR_JSON;
    return f->parser && !in_call[1];
}

static void find_tools(prober *p, chat_format *f, thinking_switch on)
{
    probe with = tk_probe(p, "+ u a u", on), without = tk_probe(p, "u a u", on);
    if (with.is_refused || (with.prompt && without.prompt && !strcmp(with.prompt, without.prompt)))
        return;
    const char *place = NULL;
    while (!place && f->tools < LIST_OF_TOOLS) {
        f->tools++;
        place = find(p, f, PART_TOOL, with.prompt, tool_of(f, &with, 0));
    }
    if (!place || !find_calls(p, f, on)) {
        tk_name_list_add(&f->differences, "tools, which it will refuse");
        f->tools = NO_TOOLS;
        f->parser = NULL;
        return;
    }
    probe both = tk_probe(p, "+ s u", on);
    f->is_late[PART_TOOL] = is_after(place, place_of(p, &with, 1));
    f->tools_precede_system =
        is_after(place_of(p, &both, 0), find(p, f, PART_TOOL, both.prompt, tool_of(f, &both, 0)));
}

static const char *const *thinking_tags(const tk_header *header)
{
    static const char *const tags[][2] = {
        {"<think>", "</think>"},
        {"[THINK]", "[/THINK]"},
        {"<seed:think>", "</seed:think>"},
        {"<mm:think>", "</mm:think>"},
        {"<|START_THINKING|>", "<|END_THINKING|>"},
        {"<|inner_prefix|>", "<|inner_suffix|>"},
    };
    for (size_t i = 0; i < TK_COUNT(tags); i++)
        if (tk_chat_template_has(header, tags[i][1]))
            return tags[i];
    return NULL;
}

void tk_find_parts(prober *p, chat_format *format)
{
    format->thinking_tags = thinking_tags(p->header);
    thinking_switch on = format->thinking_tags ? SWITCH_ON : SWITCH_UNSET;
    find_turns(p, format, on);
    if (format->thinking_tags)
        find_thinking(p, format);
    find_tools(p, format, on);
}

typedef struct listing {
    prober *p;
    const chat_format *f;
    const probe *tried;
    part *parts;
    size_t count;
    unsigned context;
} listing;

static void add_text(listing *l, part_kind kind, const char *text)
{
    assert(l->count < MOST_PARTS);
    l->parts[l->count++] = (part){kind, l->context, text};
}

static void add(listing *l, part_kind kind, const json_t *value)
{
    const char *key;
    json_t *member;
    if (kind != PART_KEY) {
        add_text(l, kind, spell(l->p, l->f->spellings[kind], value));
        return;
    }
    json_object_foreach((json_t *)value, key, member)
    {
        add_text(l, PART_KEY, key);
        add_text(l, PART_VALUE, spell(l->p, l->f->spellings[PART_VALUE], member));
    }
}

static void add_in_order(listing *l, const part_kind *order, const json_t *owner)
{
    for (; *order; order++)
        add(l, *order, value_of(*order, owner));
}

static bool has_role(const json_t *message, const char *role)
{
    return tk_json_is_text(json_object_get(message, "role"), role);
}

static void add_preamble(listing *l, bool is_late)
{
    const json_t *first = message_of(l->tried, 0), *tool;
    for (size_t turn = 0; turn < 2; turn++) {
        part_kind kind = (turn == 0) == l->f->tools_precede_system ? PART_TOOL : PART_SYSTEM;
        if (l->f->is_late[kind] != is_late)
            continue;
        if (kind == PART_SYSTEM && has_role(first, "system"))
            add(l, kind, value_of(kind, first));
        for (size_t i = 0; kind == PART_TOOL && (tool = tool_of(l->f, l->tried, i)); i++)
            add(l, kind, tool);
    }
}

static void add_answer(listing *l, const json_t *message)
{
    const chat_format *f = l->f;
    const json_t *thinking = value_of(PART_THINKING, message), *call = call_of(message, 0);
    if (thinking && f->thinking >= (l->context & IS_RECENT ? RECENT_THINKING : ALL_THINKING))
        add(l, PART_THINKING, thinking);
    if (!call || (json_string_length(value_of(PART_ANSWER, message)) > 0 && !f->calls_hide_answer))
        add(l, PART_ANSWER, value_of(PART_ANSWER, message));
    for (size_t i = 0; (call = call_of(message, i)); i++)
        add_in_order(l, f->call, call);
}

void tk_list_parts(prober *p, const chat_format *format, const probe *tried, part *parts)
{
    listing l = {p, format, tried, parts};
    const json_t *message;
    size_t last_user = 0;
    for (size_t i = 0; (message = message_of(tried, i)); i++)
        last_user = has_role(message, "user") ? i : last_user;
    l.context = (json_object_get(tried->conversation, "tools") ? HAS_TOOLS : 0U) |
                (tried->thinking_is_off ? THINKING_IS_OFF : 0U);
    add_preamble(&l, false);
    for (size_t i = 0; (message = message_of(tried, i)); i++) {
        l.context |= i > last_user ? IS_RECENT : 0U;
        if (i == last_user)
            add_preamble(&l, true);
        if (has_role(message, "assistant"))
            add_answer(&l, message);
        else if (has_role(message, "tool"))
            add_in_order(&l, format->result, message);
        else if (has_role(message, "user"))
            add(&l, PART_USER, value_of(PART_USER, message));
        else if (i > 0)
            add(&l, PART_LATER_SYSTEM, value_of(PART_LATER_SYSTEM, message));
    }
    add_text(&l, PART_END, "");
}
