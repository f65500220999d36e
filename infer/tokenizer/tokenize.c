/* Text to tokens. Special tokens are found first. BPE cuts the rest into words and SentencePiece
 * does not; then each part is spelt as in the vocabulary, and merged. */
#include "infer/tokenizer/vocabulary.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "gguf/names.h"
#include "infer/tokenizer/merge.h"
#include "infer/tokenizer/pretokenize.h"

#include <ctype.h>
#include <stdlib.h>

#define KEY_START TK_KEY_START_TOKEN

enum { MAX_MERGE_BYTES = 4096 }; /* real ones have a few hundred */

typedef struct tokenizing {
    const tk_vocabulary *vocabulary;
    const tk_pretokenizer *rule; /* NULL for SentencePiece */
    bool adds_space, composes, is_corpus;
    size_t markers; /* control tokens in the text */
    size_t lacking; /* characters of a corpus that had no token */
    tk_buffer spelling;
    tk_merger merger;
    tk_buffer *ids;
} tokenizing;

static bool rank_by_merges(const void *context, const char *pair, size_t left, size_t size,
                           float *rank)
{
    const tk_vocabulary *v = context;
    char merge[MAX_MERGE_BYTES];
    if (size >= sizeof merge)
        return false;
    memcpy(merge, pair, left);
    merge[left] = ' ';
    memcpy(merge + left + 1, pair + left, size - left);
    size_t position = tk_index_find(&v->merge_ranks, merge, size + 1);
    *rank = (float)position;
    return position != TK_ABSENT;
}

static bool rank_by_score(const void *context, const char *pair, size_t left, size_t size,
                          float *rank)
{
    (void)left;
    const tk_vocabulary *v = context;
    size_t id = tk_index_find(&v->ids, pair, size);
    if (id != TK_ABSENT)
        *rank = -v->tokens[id].score;
    return id != TK_ABSENT;
}

static bool add_id(tokenizing *t, size_t id, tk_report *report)
{
    return tk_buffer_append(t->ids, &(uint32_t){(uint32_t)id}, sizeof(uint32_t), report);
}

/* BPE drops what it cannot spell, as llama.cpp and transformers do. */
static bool add_unknown(tokenizing *t, tk_report *report)
{
    const tk_vocabulary *v = t->vocabulary;
    uint64_t id = 0; /* as llama.cpp assumes */
    t->lacking++;
    tk_value_uint(tk_header_get(v->header, "tokenizer.ggml.unknown_token_id"), &id);
    return v->is_bpe || id >= v->count || add_id(t, id, report);
}

/* A piece that is no token is given as the tokens of its bytes, where there are such. */
static bool add_piece(tokenizing *t, const char *piece, size_t size, tk_report *report)
{
    const tk_index *ids = &t->vocabulary->ids;
    size_t id = tk_index_find(ids, piece, size);
    if (id != TK_ABSENT)
        return add_id(t, id, report);
    for (size_t i = 0; i < size; i++) {
        id = tk_index_find(ids, tk_label_format("<0x%02X>", (uint8_t)piece[i]).text, 6);
        if (id == TK_ABSENT && t->is_corpus)
            return add_unknown(t, report);
        if (id == TK_ABSENT)
            return TK_FAIL(report, "run.unsupported", tk_at_key(TK_KEY_TOKENS),
                           "The vocabulary has no token for '%.*s', as it spells a part of the "
                           "text." TK_CURE "Give another text, or token ids with --tokens.",
                           (int)size, piece);
        if (!add_id(t, id, report))
            return false;
    }
    return true;
}

static bool add_word(void *context, const char *word, size_t length, tk_report *report)
{
    tokenizing *t = context;
    const tk_vocabulary *v = t->vocabulary;
    t->spelling.size = 0;
    if (!tk_vocabulary_spell(v, " ", t->adds_space, &t->spelling, report) ||
        !tk_vocabulary_spell(v, word, length, &t->spelling, report))
        return false;
    const char *text = t->spelling.data;
    uint32_t size = (uint32_t)t->spelling.size;
    if (t->rule && t->rule->whole_words && tk_index_find(&v->ids, text, size) != TK_ABSENT)
        return add_piece(t, text, size, report);

    const uint32_t *ends =
        tk_merge(&t->merger, text, size, v->is_bpe ? rank_by_merges : rank_by_score, v, report);
    for (uint32_t at = 0; ends && at < size; at = ends[at])
        if (!add_piece(t, text + at, ends[at] - at, report))
            return false;
    return ends != NULL;
}

static bool is_inside_character(const char *text, size_t size, size_t at)
{
    return at < size && (text[at] & 0xC0) == 0x80;
}

/* Marks each byte of a special token with the token's size. Longer tokens have the first pick. */
static void mark_special(tokenizing *t, const char *text, size_t size, uint8_t *marks)
{
    const tk_vocabulary *v = t->vocabulary;
    for (size_t length = TK_MAX_SPECIAL_BYTES; length > 0; length--) {
        for (size_t at = 0; v->has_special_of_size[length] && at + length <= size; at++) {
            /* What is marked already is no shorter, so it cannot lie strictly inside. */
            if (marks[at] || marks[at + length - 1] || is_inside_character(text, size, at) ||
                is_inside_character(text, size, at + length))
                continue;
            size_t id = tk_index_find(&v->ids, text + at, length);
            if (id == TK_ABSENT || !v->tokens[id].is_special ||
                (t->is_corpus && v->tokens[id].is_unknown))
                continue;
            t->markers += v->tokens[id].is_control;
            memset(marks + at, (int)length, length);
        }
    }
}

static bool is_ascii(const char *text, size_t size)
{
    while (size > 0 && !(text[size - 1] & 0x80))
        size--;
    return size == 0;
}

/* What lies between special tokens. */
static bool add_plain(tokenizing *t, const char *text, size_t size, tk_report *report)
{
    char *composed = NULL;
    if (t->composes && !is_ascii(text, size) && !(text = composed = tk_compose(text, size, &size)))
        return tk_out_of_memory(report);
    bool ok = t->rule ? tk_pretokenize(t->rule, text, size, add_word, t, report)
                      : add_word(t, text, size, report);
    free(composed);
    return ok;
}

static bool add_text(tokenizing *t, const char *text, size_t size, tk_report *report)
{
    uint8_t *marks = tk_alloc(size, 1, report);
    bool ok = marks != NULL, strips = tk_find_stripping_word(t->vocabulary->header);
    if (ok)
        mark_special(t, text, size, marks);
    for (size_t at = 0, length; ok && at < size; at += length) {
        for (length = 0; at + length < size && !marks[at + length];)
            length++;
        if (length > 0) {
            ok = add_plain(t, text + at, length, report);
            continue;
        }
        ok = add_piece(t, text + at, length = marks[at], report);
        bool swallows = strips && tk_token_would_strip(text + at, length, true);
        while (swallows && at + length < size && !marks[at + length] &&
               isspace((unsigned char)text[at + length]))
            length++;
    }
    free(marks);
    return ok;
}

static bool flag_of(const tk_header *header, const char *key, bool fallback)
{
    const tk_value *value = tk_header_get(header, key);
    return value ? tk_value_is_true(value) : fallback;
}

bool tk_vocabulary_adds_start(const tk_vocabulary *vocabulary)
{
    const tk_pretokenizer *rule =
        tk_pretokenizer_named(tk_header_get(vocabulary->header, TK_KEY_PRETOKENIZER));
    return flag_of(vocabulary->header, TK_KEY_ADDS_START,
                   !vocabulary->is_bpe ||
                       (rule ? rule : tk_pretokenizer_for_plain_text())->adds_start);
}

static bool add_start(tokenizing *t, tk_report *report)
{
    const tk_vocabulary *v = t->vocabulary;
    if (!tk_vocabulary_adds_start(v))
        return true;
    uint64_t id;
    if (!tk_value_uint(tk_header_get(v->header, KEY_START), &id))
        id = v->is_bpe ? 11 : 1; /* as llama.cpp assumes */
    if (id >= v->count)
        return TK_FAIL(report, "run.key", tk_at_key(KEY_START),
                       KEY_START " is beyond the %zu tokens of the vocabulary." TK_CURE
                                 "Correct it with gguf-edit.",
                       v->count);
    return add_id(t, id, report);
}

static void drop_repeated_start(tk_buffer *ids, size_t first)
{
    const size_t width = sizeof(uint32_t);
    uint8_t *start = (uint8_t *)ids->data + first;
    if (ids->size >= first + 2 * width && memcmp(start, start + width, width) == 0) {
        ids->size -= width;
        memmove(start, start + width, ids->size - first);
    }
}

bool tk_tokenize(const tk_vocabulary *vocabulary, const char *text, size_t size, tk_text_kind kind,
                 tk_buffer *ids, tk_report *report)
{
    const tk_value *pre = tk_header_get(vocabulary->header, TK_KEY_PRETOKENIZER);
    tokenizing t = {.vocabulary = vocabulary,
                    .composes = flag_of(vocabulary->header, TK_KEY_NFC, false),
                    .is_corpus = kind == TK_TEXT_CORPUS,
                    .ids = ids};
    if (!vocabulary->is_bpe)
        t.adds_space = flag_of(vocabulary->header, TK_KEY_ADDS_SPACE, true);
    else if (tk_pretokenizer_named(pre) || kind == TK_TEXT_PLAIN)
        t.rule = tk_pretokenizer_named(pre) ? tk_pretokenizer_named(pre)
                                            : tk_pretokenizer_for_plain_text();
    else
        return TK_FAIL(report, "run.unsupported", tk_at_key(TK_KEY_PRETOKENIZER),
                       TK_KEY_PRETOKENIZER " is '%s', and ternkit has only " TK_PRETOKENIZER_NAMES
                                           "." TK_CURE "%s",
                       tk_text_label(pre).text,
                       kind == TK_TEXT_CORPUS
                           ? "Correct it if it is wrong, or use a runtime that has this one."
                           : "Leave out the text, or give token ids with --tokens.");
    size_t first = ids->size;
    bool ok = add_start(&t, report) && add_text(&t, text, size, report);
    if (ok && (kind == TK_TEXT_CHAT || t.is_corpus) && tk_vocabulary_adds_start(vocabulary))
        drop_repeated_start(ids, first);
    if (ok && t.is_corpus && t.markers > 0)
        tk_note(report, "text.markers", tk_nowhere(),
                "The text has markers, which are read as their tokens. llama-perplexity would "
                "spell them out.");
    if (ok && t.lacking > 0)
        tk_note(report, "text.unspelt", tk_nowhere(),
                "The vocabulary cannot spell %zu character%s of the text, which %s.", t.lacking,
                tk_plural(t.lacking),
                vocabulary->is_bpe ? "runtimes leave out too" : "became the unknown token");
    tk_buffer_free(&t.spelling);
    tk_merger_free(&t.merger);
    return ok;
}
