/* Given only the opening of a user's turn, a chat model writes a user's message (Xu et al., 2024,
 * "Magpie"). When it ends that, it is given the template's next tokens, and answers itself.
 *
 * Left alone, a model says much the same each time. So most chunks get a first few words, among
 * them a random word of the vocabulary, which also brings in its languages in their proportions.
 *
 * Nor does it wrap its lines, as mail, manuals and comments do. So some plain text is wrapped for
 * it. */
#include "infer/author.h"

#include "core/bytes.h"
#include "infer/chat/frame.h"
#include "infer/generate.h"
#include "model/end_tokens.h"

#include <ctype.h>

#define USUAL_MEMORY (UINT64_C(1536) << 20)

/* Tokens that are this much less likely than the likeliest are never drawn. One such soon leads a
 * small model into text that is like no real one. */
#define MIN_P 0.002

enum { LONGEST_QUESTION = 96 }; /* in tokens; some models never learnt to end one */
enum { WIDEST_MARGIN = 80, MARGINS = 16 };

typedef enum opener_kind {
    SUBJECT,
    QUIZ, /* each of a chat's questions: short ones, whose answers end soon */
    LANGUAGE,
    PROSE,
    ARTICLE, /* where the model goes on to names and dates */
    CODE,
    PARAGRAPH,
    LINE,
    OPENER_KINDS
} opener_kind;

static const struct {
    opener_kind kind;
    const char *text, *language; /* which the model must list in general.languages */
} openers[] = {
    {SUBJECT, "What is"},
    {SUBJECT, "Explain"},
    {SUBJECT, "Tell me about"},
    {SUBJECT, "Write a short text about"},
    {SUBJECT, "How does"},
    {SUBJECT, "In one sentence, what is"},
    {SUBJECT, "Give me three facts about"},
    {SUBJECT, "I have a question about"},
    {QUIZ, "Who"},
    {QUIZ, "When did"},
    {QUIZ, "Where"},
    {QUIZ, "Which"},
    {QUIZ, "What"},
    {QUIZ, "What is the"},
    {QUIZ, "How many"},
    {QUIZ, "Why"},
    {QUIZ, "Is"},
    {QUIZ, "Do"},
    {QUIZ, "Name"},
    {LANGUAGE, "What", "en"},
    {LANGUAGE, "Wie", "de"},
    {LANGUAGE, "Pourquoi", "fr"},
    {LANGUAGE, "¿Cómo", "es"},
    {LANGUAGE, "Perché", "it"},
    {LANGUAGE, "Você pode", "pt"},
    {LANGUAGE, "Waarom", "nl"},
    {LANGUAGE, "Dlaczego", "pl"},
    {LANGUAGE, "Почему", "ru"},
    {LANGUAGE, "Чому", "uk"},
    {LANGUAGE, "Neden", "tr"},
    {LANGUAGE, "كيف", "ar"},
    {LANGUAGE, "क्या", "hi"},
    {LANGUAGE, "Bagaimana", "id"},
    {LANGUAGE, "Tại sao", "vi"},
    {LANGUAGE, "ทำไม", "th"},
    {LANGUAGE, "请问", "zh"},
    {LANGUAGE, "どうして", "ja"},
    {LANGUAGE, "어떻게", "ko"},
    {PROSE, "The"},
    {PROSE, "This"},
    {PROSE, "The history of"},
    {PROSE, "In 1987, the"},
    {PROSE, "Chapter 1\n\nThe"},
    {PROSE, "Abstract\n\nWe study the"},
    {PROSE, "Officials said on Monday that the"},
    {PROSE, "Section 2. Any"},
    {PROSE, "Last week I"},
    {PROSE, "A guide to"},
    {ARTICLE, "Biography\n\nBorn in"},
    {ARTICLE, "History\n\nThe town of"},
    {ARTICLE, "Background\n\nDuring the"},
    {ARTICLE, "Career\n\nAfter"},
    {ARTICLE, "Encyclopedia\n\nThe"},
    {CODE, "```python\nimport"},
    {CODE, "```python\ndef"},
    {CODE, "```c\n#include <"},
    {CODE, "```javascript\nfunction"},
    {CODE, "```java\npublic class"},
    {CODE, "```sql\nSELECT"},
    {CODE, "```bash\n#!/bin/bash\n"},
    {CODE, "```html\n<!DOCTYPE html>\n"},
    {PARAGRAPH, "\n\n"},
    {LINE, "\n"},
    {LINE, "\n"},
    {LINE, "\n "},
    {LINE, "\n   "},
};

/* What wrapping needs to know of a token. */
typedef struct extent {
    uint8_t size; /* of its bytes, or of those after its last line break */
    bool starts_word, breaks_line;
} extent;

struct tk_author {
    size_t length;
    tk_chunks start; /* the start token, if the model has one */
    tk_chat_frame frame;
    tk_end_tokens ends;
    tk_chunks openers[OPENER_KINDS][TK_COUNT(openers)];
    size_t opener_counts[OPENER_KINDS];
    extent *extents; /* by token */
    size_t word_count;
    uint32_t words[];
};

const char *tk_genre_name(tk_genre genre)
{
    static const char *const names[TK_GENRE_COUNT] = {"chats", "plain text", "code"};
    return names[genre];
}

/* A whole word: a space and some letters, or in a script without spaces some characters. */
static bool is_word(const tk_vocabulary *vocabulary, uint32_t id)
{
    enum { FEWEST_BYTES = 6 };
    char bytes[64];
    size_t size = tk_token_bytes(vocabulary, id, bytes, sizeof bytes);
    if (size < FEWEST_BYTES || vocabulary->tokens[id].is_special ||
        tk_utf8_valid_size(bytes, size) < size)
        return false;
    for (size_t i = 0; i < size; i++)
        if (!(bytes[i] & 0x80) && !(i == 0 ? bytes[i] == ' ' : isalpha((unsigned char)bytes[i])))
            return false;
    return true;
}

static void find_words(tk_author *a, const tk_vocabulary *vocabulary)
{
    enum { FEWEST_WORDS = 256 };
    for (uint32_t id = 0; id < vocabulary->count; id++)
        if (is_word(vocabulary, id))
            a->words[a->word_count++] = id;
    if (a->word_count < FEWEST_WORDS) /* a vocabulary of bytes, or a toy */
        for (a->word_count = 0; a->word_count < vocabulary->count; a->word_count++)
            a->words[a->word_count] = (uint32_t)a->word_count;
}

static extent extent_of(const tk_vocabulary *vocabulary, uint32_t id)
{
    char bytes[64];
    size_t size = tk_token_bytes(vocabulary, id, bytes, sizeof bytes), start = size;
    while (start > 0 && bytes[start - 1] != '\n')
        start--;
    return (extent){(uint8_t)(size - start), size > 1 && bytes[0] == ' ', start > 0};
}

static bool find_extents(tk_author *a, const tk_network *network, const tk_vocabulary *vocabulary,
                         tk_arena *arena, tk_report *report)
{
    a->extents = tk_arena_alloc(arena, tk_max(network->model.vocabulary, vocabulary->count),
                                sizeof *a->extents, report);
    for (uint32_t id = 0; a->extents && id < vocabulary->count; id++)
        a->extents[id] = extent_of(vocabulary, id);
    return a->extents != NULL;
}

/* A code may go on with a region, as in "pt-BR". */
static bool lists_language(const tk_header *header, const char *code)
{
    const tk_value *list = tk_header_get(header, "general.languages");
    if (!tk_value_is_array_of(list, TK_VALUE_STRING))
        return false;
    for (tk_value rest = *list, item; tk_value_next(&rest, &item);)
        if (item.size >= 2 && memcmp(item.data, code, 2) == 0 &&
            (item.size == 2 || !isalpha((unsigned char)item.data[2])))
            return true;
    return false;
}

/* Those that the vocabulary cannot spell are left out. */
static bool find_openers(tk_author *a, const tk_network *network, const tk_vocabulary *vocabulary,
                         tk_arena *arena, tk_report *report)
{
    for (size_t i = 0; i < TK_COUNT(openers); i++) {
        tk_chunks all;
        if ((!openers[i].language || lists_language(network->model.header, openers[i].language)) &&
            tk_tokenize_for(network, vocabulary, openers[i].text, strlen(openers[i].text),
                            TK_TEXT_PLAIN, &all, arena, tk_report_quiet(report)) &&
            all.length > a->start.length && all.length <= a->length / 2)
            a->openers[openers[i].kind][a->opener_counts[openers[i].kind]++] =
                (tk_chunks){all.ids + a->start.length, all.length - a->start.length, 1};
    }
    return !tk_report_blames_environment(report);
}

tk_author *tk_author_new(const tk_network *network, size_t length, tk_arena *arena,
                         tk_report *report)
{
    tk_vocabulary *vocabulary = tk_vocabulary_read(network->model.header, report);
    tk_author *a =
        vocabulary
            ? tk_arena_alloc(arena, 1, sizeof *a + vocabulary->count * sizeof *a->words, report)
            : NULL;
    if (a) {
        a->length = length;
        a->ends = tk_end_tokens_of(network->model.header, TK_ENDS_IN_CHAT);
        find_words(a, vocabulary);
    }
    bool ok =
        a && tk_tokenize_for(network, vocabulary, "", 0, TK_TEXT_PLAIN, &a->start, arena, report) &&
        tk_find_chat_frame(network, vocabulary, &a->frame, arena, report) &&
        find_extents(a, network, vocabulary, arena, report) &&
        find_openers(a, network, vocabulary, arena, report);
    tk_vocabulary_free(vocabulary);
    return ok ? a : NULL;
}

bool tk_author_can_write(const tk_author *author, tk_genre genre)
{
    size_t framing = author->frame.opening.length + author->frame.to_answer.length;
    return genre == TK_GENRE_CHAT ? framing > 0 && framing <= author->length / 2
                                  : genre != TK_GENRE_CODE || author->opener_counts[CODE] > 0;
}

uint64_t tk_draft_memory(const tk_network *network, size_t length)
{
    return tk_pass_cache_memory(network, length) + network->model.vocabulary * sizeof(float);
}

size_t tk_author_batch(const tk_network *network, size_t length, uint64_t memory)
{
    uint64_t count = (memory ? memory : USUAL_MEMORY) / tk_draft_memory(network, length);
    return tk_min(tk_max(count, 1), TK_MOST_DRAFTS);
}

/* A chunk in the making. Tokens that are given are put in it ahead of the model. */
typedef struct page {
    const tk_author *author;
    tk_draft draft;
    uint64_t random;
    size_t filled;
    size_t question; /* where the one that is being written began; 0 in an answer */
    tk_chunks line;  /* what starts a new one; empty unless the text is wrapped */
    size_t column, margin;
    bool is_quiz;
} page;

static void put(page *p, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count && p->filled < p->author->length; i++) {
        extent e = p->author->extents[ids[i]];
        p->column = e.size + (e.breaks_line ? 0 : p->column);
        p->draft.ids[p->filled++] = ids[i];
    }
}

static void put_word(page *p)
{
    put(p, &p->author->words[tk_random(&p->random) % p->author->word_count], 1);
}

static tk_chunks draw_opener(page *p, opener_kind kind)
{
    size_t count = p->author->opener_counts[kind];
    return count ? p->author->openers[kind][tk_random(&p->random) % count] : (tk_chunks){0};
}

/* Those for a subject or for prose lead up to a random word. */
static void put_opener(page *p, opener_kind kind)
{
    tk_chunks opener = draw_opener(p, kind);
    put(p, opener.ids, opener.length);
    if (kind == SUBJECT || kind == PROSE)
        put_word(p);
}

/* Of eight chats, one begins with nothing. */
static void begin_chat(page *p)
{
    static const opener_kind kinds[] = {SUBJECT, SUBJECT, SUBJECT, QUIZ, QUIZ, LANGUAGE, LANGUAGE};
    uint64_t choice = tk_random(&p->random) % (TK_COUNT(kinds) + 1);
    put(p, p->author->frame.opening.ids, p->author->frame.opening.length);
    p->question = p->filled;
    if (choice < TK_COUNT(kinds)) {
        p->is_quiz = kinds[choice] == QUIZ;
        put_opener(p, kinds[choice]);
    }
}

/* This gives at least one token, whatever the vocabulary can spell. */
static void begin_text(page *p)
{
    if (p->draft.genre == TK_GENRE_CODE)
        put_opener(p, CODE);
    else if (tk_random(&p->random) % 3 == 0 && p->author->opener_counts[ARTICLE] > 0)
        put_opener(p, ARTICLE);
    else
        put_opener(p, PROSE);
}

static void end_turn(page *p)
{
    tk_chunks next = p->question ? p->author->frame.to_answer : p->author->frame.to_question;
    put(p, next.ids, next.length);
    p->question = p->question ? 0 : p->filled;
    if (p->question && p->is_quiz)
        put_opener(p, QUIZ);
}

static void begin(page *p)
{
    if (p->draft.genre == TK_GENRE_CHAT) {
        begin_chat(p);
        return;
    }
    if (p->draft.genre == TK_GENRE_PLAIN && tk_random(&p->random) % 2) {
        p->line = draw_opener(p, LINE);
        p->margin = WIDEST_MARGIN - tk_random(&p->random) % MARGINS;
    }
    put(p, p->author->start.ids, p->author->start.length);
    begin_text(p);
}

/* Adds the token that the model has drawn, or what takes its place. A text gets no end token, since
 * a chat model would then end every later one at once. */
static void go_on(page *p, uint32_t id)
{
    bool is_end = tk_end_tokens_has(&p->author->ends, id);
    extent e = p->author->extents[id];
    if (p->line.length > 0 && e.starts_word && p->column + e.size > p->margin) {
        put(p, p->line.ids, p->line.length);
    } else if (!is_end && !(p->question && p->filled - p->question >= LONGEST_QUESTION)) {
        put(p, &id, 1);
    } else if (p->draft.genre == TK_GENRE_CHAT) {
        end_turn(p);
    } else {
        put_opener(p, PARAGRAPH);
        begin_text(p);
    }
}

typedef struct writing {
    page pages[TK_MOST_DRAFTS];
    size_t count;
    size_t at; /* the tokens of each that the model has had */
    tk_work *work;
} writing;

static bool take_tokens(void *context, uint32_t *ids, bool *is_done, tk_report *report)
{
    writing *w = context;
    for (size_t i = 0; i < w->count; i++) {
        if (w->pages[i].filled == w->at)
            go_on(&w->pages[i], ids[i]);
        ids[i] = w->pages[i].draft.ids[w->at];
    }
    *is_done = ++w->at == w->pages->author->length;
    return tk_work_advance(w->work, w->count, report);
}

bool tk_author_write(const tk_author *author, const tk_network *network, const tk_draft *drafts,
                     size_t count, uint64_t seed, tk_work *work, tk_report *report)
{
    writing w = {.count = count, 1, work};
    uint32_t firsts[TK_MOST_DRAFTS];
    for (size_t i = 0; i < count; i++) {
        w.pages[i] = (page){author, drafts[i], tk_random(&seed)};
        begin(&w.pages[i]);
        firsts[i] = drafts[i].ids[0];
    }
    const tk_generation job = {
        {firsts, 1, count}, author->length - 1, .temperature = 1, .min_p = MIN_P,
        .seed = seed,       TK_PRECISION_FAST,  take_tokens,      &w};
    tk_work inner = tk_work_within(work);
    return tk_work_advance(work, count, report) && tk_generate(network, &job, &inner, report);
}
