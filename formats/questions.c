/* Benchmarks name their members in several ways, and a record's other members, such as an id or a
 * subject, are harmless. They also give the answer in several ways, so the one guess that would be
 * wrong in silence, whether numbers count from 0 or from 1, is checked over the whole file. */
#include "formats/questions.h"

#include "core/bytes.h"
#include "core/text/json.h"
#include "core/text/json_walk.h"

#include <stdlib.h>

#define FORM                                                                                       \
    TK_CURE "Give one object on each line, such as {\"question\": \"...\", \"choices\": "          \
            "[\"...\", \"...\"], \"answer\": 0}."

static const char *const prompt_names[] = {"question", "prompt", "query", "ctx", NULL};
static const char *const choice_names[] = {"choices", "options", "endings", NULL};
static const char *const answer_names[] = {"answer", "answerKey", "label", "gold", NULL};

/* With this many answers as numbers, none of which is 0, they count from 1. */
enum { SUSPECT_NUMBERS = 40 };

typedef struct reader {
    const char *path;
    tk_buffer questions;
    size_t numbers, zeros; /* of the answers */
    tk_arena *arena;
    tk_report *report;
} reader;

static bool refuse(const reader *r, size_t line, const char *why)
{
    return TK_FAIL(r->report, "text.question", (tk_place){.unit = "line", .index = line},
                   "Line %zu of %s %s." FORM, line, r->path, why);
}

static bool refuse_answer(const reader *r, const tk_question *q, const json_t *answer,
                          const char *why)
{
    return TK_FAIL(r->report, "text.question", (tk_place){.unit = "line", .index = q->line},
                   "The answer in line %zu of %s is %s, which %s." TK_CURE
                   "Give its index from 0 to %zu, as a number without quotes.",
                   q->line, r->path, tk_json_label(answer).text, why, q->choice_count - 1);
}

static const json_t *member(const json_t *record, const char *const *names)
{
    while (names[1] && !tk_json_get(record, *names))
        names++;
    return tk_json_get(record, *names);
}

static size_t index_of(const json_t *list, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return i;
    return SIZE_MAX;
}

/* A label, an index, a letter or a choice's own text. */
static bool read_answer(reader *r, const json_t *answer, const json_t *texts, const json_t *labels,
                        tk_question *q)
{
    const char *word = json_is_string(answer) ? json_string_value(answer) : "";
    size_t as_text = index_of(texts, answer), length = strlen(word);
    uint64_t index = labels ? index_of(labels, answer) : SIZE_MAX;
    bool is_digits = length > 0 && length < 3 && strspn(word, "0123456789") == length;
    if (index == SIZE_MAX && (is_digits || tk_json_count(answer, &index))) {
        index = is_digits ? strtoul(word, NULL, 10) : index;
        r->numbers += as_text == SIZE_MAX;
        r->zeros += index == 0;
    } else if (index == SIZE_MAX && length == 1 && *word >= 'A' && *word <= 'Z') {
        index = (uint64_t)(*word - 'A');
    }
    if (!labels && index < q->choice_count && as_text != SIZE_MAX && as_text != index)
        return refuse_answer(r, q, answer,
                             "names one choice by its place, and another by its text");
    q->answer = index < q->choice_count ? index : as_text;
    return q->answer != SIZE_MAX || refuse_answer(r, q, answer, "names none of its choices");
}

static const char *copy_of(const reader *r, const json_t *text)
{
    return tk_arena_copy(r->arena, json_string_value(text), json_string_length(text), r->report);
}

/* ARC has its choices as {"text": [...], "label": [...]}. */
static bool read_record(reader *r, const json_t *record, tk_question *q)
{
    const json_t *prompt = member(record, prompt_names), *choices = member(record, choice_names);
    const json_t *texts = json_is_object(choices) ? tk_json_get(choices, "text") : choices;
    q->choice_count = json_array_size(texts);
    if (!json_is_string(prompt))
        return refuse(r, q->line, "has no question");
    if (q->choice_count < 2 || q->choice_count > TK_MAX_CHOICES)
        return refuse(r, q->line, "has no list of 2 to 26 choices");
    for (size_t i = 0; i < q->choice_count; i++) {
        if (json_string_length(json_array_get(texts, i)) == 0)
            return refuse(r, q->line, "has a choice that is empty, or no text");
        if (!(q->choices[i] = copy_of(r, json_array_get(texts, i))))
            return false;
    }
    return (q->prompt = copy_of(r, prompt)) &&
           read_answer(r, member(record, answer_names), texts, tk_json_get(choices, "label"), q);
}

static bool read_line(void *context, size_t line, const json_t *record, const char *error,
                      bool *is_done)
{
    reader *r = context;
    tk_question q = {line};
    *is_done = false;
    return record ? read_record(r, record, &q) &&
                        tk_buffer_append(&r->questions, &q, sizeof q, r->report)
                  : refuse(r, line, tk_label_format("is no JSON by itself: %s", error).text);
}

bool tk_parse_questions(const char *text, size_t size, const char *path, tk_questions *questions,
                        tk_arena *arena, tk_report *report)
{
    reader r = {path, .arena = arena, report};
    bool ok = tk_walk_json_lines(text, size, JSON_REJECT_DUPLICATES, read_line, &r, report);
    if (ok && r.questions.size == 0)
        ok = TK_FAIL(report, "text.question", tk_nowhere(), "%s has no questions." FORM, path);
    if (ok && r.numbers >= SUSPECT_NUMBERS && r.zeros == 0)
        ok = TK_FAIL(report, "text.question", tk_nowhere(),
                     "None of the %zu answers in %s is 0, so they seem to count from 1." TK_CURE
                     "Count them from 0, or give them as letters.",
                     r.numbers, path);
    *questions = (tk_questions){
        ok ? (void *)tk_arena_copy(arena, r.questions.data, r.questions.size, report) : NULL,
        r.questions.size / sizeof(tk_question)};
    tk_buffer_free(&r.questions);
    return questions->items != NULL;
}
