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
    size_t enough;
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
static bool append_conversation(reader *r, size_t line, json_t *record)
{
    tk_label name = tk_label_format("line %zu of the text", line);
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
static bool append_record(void *context, size_t line, const json_t *record, const char *error,
                          bool *is_done)
{
    reader *r = context;
    tk_place place = {.unit = "line", .index = line};
    const json_t *text = tk_json_get(record, "text");
    if (!record)
        return TK_FAIL(r->report, "text.record", place,
                       "The text looks like JSON, but line %zu is no JSON by itself: %s." FORM,
                       line, error);
    if (!tk_json_get(record, "messages") && !json_is_string(text))
        return TK_FAIL(
            r->report, "text.record", place,
            "Line %zu of the text is JSON with neither a \"text\" nor \"messages\"." FORM, line);
    bool ok = tk_json_get(record, "messages")
                  ? append_conversation(r, line, (json_t *)record)
                  : append(r, json_string_value(text), json_string_length(text), false);
    *is_done = r->rendered->size > r->enough;
    return ok;
}

bool tk_render_records(const tk_header *header, const char *text, size_t size, size_t enough,
                       tk_buffer *rendered, tk_report *report)
{
    reader r = {header, .enough = enough, rendered, report};
    if (tk_vocabulary_setting(header, TK_KEY_ADDS_START) == 1)
        r.start = tk_token_text(header, tk_vocabulary_setting(header, TK_KEY_START_TOKEN));
    bool ok = tk_walk_json_lines(text, size, JSON_ALLOW_NUL, append_record, &r, report);
    tk_chat_template_free(r.template);
    return ok;
}
