#include "infer/chat/records.h"

#include "core/bytes.h"
#include "core/text/json_walk.h"
#include "infer/chat/conversation.h"
#include "infer/chat/template.h"
#include "model/tokenizers.h"

#define FORM                                                                                       \
    TK_CURE "Give one JSON object on each line: {\"text\": \"...\"}, or {\"messages\": [...]} as " \
            "--messages takes it."

typedef struct reader {
    const tk_header *header;
    tk_chat_template *template; /* opened for the first conversation */
    tk_value start;             /* the start token's text, if the model has one added */
    size_t line;
    tk_buffer *rendered;
    tk_report *report;
} reader;

bool tk_looks_like_records(const char *text, size_t size)
{
    tk_label head = tk_label_format("%.*s", (int)tk_min(size, sizeof head.text), text);
    const char *first = head.text + strspn(head.text, " \t\n");
    const char *key = first + strspn(first, "[{ \t\n");
    return key > first && memchr(first, '{', (size_t)(key - first)) && *key == '"' &&
           tk_starts_with(key + 1 + strcspn(key + 1, "\"\n"), "\":");
}

static bool append(reader *r, const char *text, size_t size, bool is_chat)
{
    tk_value start = r->start;
    bool is_first = r->rendered->size == 0;
    if (is_first ||
        (start.size > 0 && size >= start.size && memcmp(text, start.data, start.size) == 0))
        start.size = 0;
    return (is_first || is_chat || tk_buffer_append(r->rendered, "\n\n", 2, r->report)) &&
           (start.size == 0 || tk_buffer_append(r->rendered, start.data, start.size, r->report)) &&
           (size == 0 || tk_buffer_append(r->rendered, text, size, r->report));
}

/* The date is always the same, so that a score or a calibration can be repeated. */
static bool append_conversation(reader *r, json_t *record)
{
    tk_label name = tk_label_format("line %zu of the text", r->line);
    if (!tk_chat_check(record, name.text, r->report) ||
        (!r->template && !(r->template = tk_chat_template_open(r->header, r->report))))
        return false;
    if (!json_object_get(record, "add_generation_prompt") &&
        json_object_set_new(record, "add_generation_prompt", json_false()) != 0)
        return tk_out_of_memory(r->report);
    tk_arena arena = {0};
    size_t size;
    const char *text = tk_chat_render(r->template, record, &tk_any_day, &size, &arena, r->report);
    if (!text && !tk_report_blames_environment(r->report))
        tk_advise(r->report, "Correct %s, or take it out.", name.text);
    bool ok = text && append(r, text, size, true);
    tk_arena_free(&arena);
    return ok;
}

/* A record's other members, such as an id, are harmless. */
static bool append_record(reader *r, const char *line, size_t size)
{
    json_t *record = NULL;
    json_error_t error = {.text = "it is too long"};
    tk_place place = {.unit = "line", .index = r->line};
    if (size <= TK_MAX_JSON_VALUE &&
        !tk_json_load(line, size, JSON_ALLOW_NUL, &record, &error, r->report))
        return false;
    const json_t *text = tk_json_get(record, "text");
    bool ok = false;
    if (!record)
        tk_error(r->report, "text.record", place,
                 "The text looks like JSON, but line %zu is no JSON by itself: %s." FORM, r->line,
                 error.text);
    else if (tk_json_get(record, "messages"))
        ok = append_conversation(r, record);
    else if (json_is_string(text))
        ok = append(r, json_string_value(text), json_string_length(text), false);
    else
        tk_error(r->report, "text.record", place,
                 "Line %zu of the text is JSON with neither a \"text\" nor \"messages\"." FORM,
                 r->line);
    json_decref(record);
    return ok;
}

bool tk_render_records(const tk_header *header, const char *text, size_t size, size_t enough,
                       tk_buffer *rendered, tk_report *report)
{
    reader r = {header, .rendered = rendered, .report = report};
    if (tk_vocabulary_setting(header, TK_KEY_ADDS_START) == 1)
        r.start = tk_token_text(header, tk_vocabulary_setting(header, TK_KEY_START_TOKEN));
    bool ok = true;
    for (const char *at = text, *end; ok && at < text + size && rendered->size <= enough;
         at = end + 1) {
        end = memchr(at, '\n', (size_t)(text + size - at));
        end = end ? end : text + size;
        r.line++;
        while (at < end && (*at == ' ' || *at == '\t' || *at == '\r'))
            at++;
        ok = at == end || append_record(&r, at, (size_t)(end - at));
    }
    tk_chat_template_free(r.template);
    return ok;
}
