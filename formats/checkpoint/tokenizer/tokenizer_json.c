/* Reading tokenizer.json. Its three long lists (added_tokens, vocab and merges) are walked, for
 * the reason that core/text/json_walk.h gives. The small members that matter are kept as trees
 * in the table's `steps`. */
#include "formats/checkpoint/tokenizer/vocabulary.h"

#include "core/bytes.h"

#include <inttypes.h>

/* GGUF separates the halves of a merge by a space, so one within a half is written as in byte-level
 * BPE. */
#define SPACE_IN_MERGE "Ġ"

static bool read_added_tokens(tk_token_table *v, tk_json_walk *w)
{
    bool ok = tk_json_enter(w, '[');
    while (ok && tk_json_next_item(w)) {
        json_t *token = tk_json_take(w);
        uint64_t id;
        ok = token && (tk_json_count(tk_json_get(token, "id"), &id) ||
                       TK_FAIL(w->report, "checkpoint.tokenizer", tk_nowhere(),
                               "%s has an added token with no id. Download it again.", w->path));
        ok = ok && tk_enter_added_token(v, id, token);
        json_decref(token);
    }
    return ok;
}

static bool read_tokens(tk_token_table *v, tk_json_walk *w)
{
    if (!tk_json_enter(w, '{'))
        return false;
    size_t size;
    for (const char *text; (text = tk_json_next_member(w, &size));) {
        uint64_t id;
        tk_token_entry *token =
            tk_json_take_count(w, &id) ? tk_token_entry_at(v, id, TK_TOKENIZER_FILE) : NULL;
        if (!token)
            return false;
        if (token->text && !token->is_added)
            return TK_FAIL(w->report, "checkpoint.tokenizer", tk_nowhere(),
                           "%s gives the id %" PRIu64 " to two tokens. Download it again.", w->path,
                           id);
        if (!token->is_added)
            *token = (tk_token_entry){text, (uint32_t)size, TK_TOKEN_NORMAL};
    }
    return true;
}

static bool append_half(tk_buffer *merges, tk_json_walk *w)
{
    size_t size;
    const char *text = tk_json_take_string(w, &size);
    for (const char *space; text && (space = memchr(text, ' ', size)); text = space + 1) {
        if (!tk_buffer_append(merges, text, (size_t)(space - text), w->report) ||
            !tk_buffer_append(merges, SPACE_IN_MERGE, strlen(SPACE_IN_MERGE), w->report))
            return false;
        size -= (size_t)(space + 1 - text);
    }
    return text && tk_buffer_append(merges, text, size, w->report);
}

/* "a b", or ["a", "b"]. */
static bool append_merge(tk_buffer *merges, tk_json_walk *w)
{
    size_t size, halves = 0;
    if (tk_json_peek(w) != '[') {
        const char *text = tk_json_take_string(w, &size);
        return text && tk_buffer_append(merges, text, size, w->report);
    }
    for (tk_json_enter(w, '['); tk_json_next_item(w); halves++)
        if ((halves > 0 && !tk_buffer_append(merges, " ", 1, w->report)) || !append_half(merges, w))
            return false;
    return !w->has_failed &&
           (halves == 2 || TK_FAIL(w->report, "checkpoint.tokenizer", tk_nowhere(),
                                   "%s has a merge that is no pair. Download it again.", w->path));
}

static bool read_merges(tk_token_table *v, tk_json_walk *w)
{
    for (tk_json_enter(w, '['); tk_json_next_item(w); v->merge_count++) {
        size_t start = v->merges.size;
        if (!tk_buffer_extend(&v->merges, sizeof(uint64_t), w->report) ||
            !append_merge(&v->merges, w))
            return false;
        tk_store64((char *)v->merges.data + start, v->merges.size - start - sizeof(uint64_t));
    }
    return true;
}

static bool keep_member(tk_token_table *v, tk_json_walk *w, const char *name)
{
    static const char *const wanted[] = {
        "normalizer",        "pre_tokenizer", "post_processor", "type",
        "unk_token",         "byte_fallback", "ignore_merges",  "continuing_subword_prefix",
        "end_of_word_suffix"};
    json_t *value = tk_json_take(w);
    bool ok = true;
    for (size_t i = 0; value && i < TK_COUNT(wanted); i++)
        ok &= strcmp(name, wanted[i]) != 0 || json_object_set(v->steps, name, value) == 0;
    json_decref(value);
    return ok || tk_out_of_memory(w->report);
}

static bool refuse_kind(const tk_json_walk *w, const char *kind)
{
    return TK_FAIL(w->report, "checkpoint.tokenizer", tk_nowhere(),
                   "%s is of the kind %s, and ternkit imports only BPE over bytes. Convert the "
                   "model with llama.cpp's convert_hf_to_gguf.py.",
                   w->path, kind);
}

static bool read_model(tk_token_table *v, tk_json_walk *w)
{
    bool ok = tk_json_enter(w, '{');
    for (const char *name; ok && (name = tk_json_next_member(w, NULL));)
        ok = strcmp(name, "merges") == 0  ? read_merges(v, w)
             : strcmp(name, "vocab") != 0 ? keep_member(v, w, name)
             : tk_json_peek(w) == '['     ? refuse_kind(w, "Unigram")
                                          : read_tokens(v, w);
    return ok;
}

/* Gives a SentencePiece token its type, and the worst score until a merge is found that makes it.
 */
static void type_piece(const tk_token_table *v, tk_token_entry *t)
{
    if (tk_json_is_text(tk_json_get(v->steps, "unk_token"), t->text))
        t->type = TK_TOKEN_UNKNOWN;
    else if (t->size == strlen("<0x00>") && tk_starts_with(t->text, "<0x") &&
             tk_ends_with(t->text, ">"))
        t->type = TK_TOKEN_BYTE;
    t->score = t->type == TK_TOKEN_NORMAL ? -(float)v->merge_count : 0;
}

/* SentencePiece merges the pair whose result has the best score, so a token's score is the rank of
 * the first merge that makes it. */
static bool score_pieces(tk_token_table *v)
{
    tk_index ids = {0};
    bool ok = tk_index_reserve(&ids, v->count, v->c->report);
    for (tk_token_entry *t = v->tokens; ok && t < v->tokens + v->count; t++) {
        if (t->text)
            type_piece(v, t);
        ok =
            !t->text || tk_index_add(&ids, t->text, t->size, (size_t)(t - v->tokens), v->c->report);
    }
    char *at = v->merges.data;
    for (size_t rank = 0; ok && rank < v->merge_count; rank++) {
        size_t size = tk_load64(at);
        char *text = at + sizeof(uint64_t), *space = memchr(text, ' ', size);
        at = text + size;
        if (!space)
            continue;
        memmove(space, space + 1, (size_t)(at - space - 1));
        size_t id = tk_index_find(&ids, text, size - 1);
        if (id != TK_ABSENT && v->tokens[id].score < -(float)rank)
            v->tokens[id].score = -(float)rank;
    }
    tk_index_free(&ids);
    return ok;
}

static bool is_byte_level(const tk_token_table *v)
{
    const json_t *stage = tk_json_get(v->steps, "pre_tokenizer"), *step;
    for (size_t i = 0; (step = tk_tokenizer_step(stage, "pretokenizers", i)); i++)
        if (tk_json_is_text(tk_json_get(step, "type"), "ByteLevel"))
            return true;
    return false;
}

bool tk_read_tokenizer_json(tk_token_table *v)
{
    tk_json_walk w;
    v->steps = json_object();
    bool ok = tk_checkpoint_walk(v->c, TK_TOKENIZER_FILE, &w) && tk_json_enter(&w, '{');
    for (const char *name; ok && (name = tk_json_next_member(&w, NULL));)
        ok = strcmp(name, "model") == 0          ? read_model(v, &w)
             : strcmp(name, "added_tokens") == 0 ? read_added_tokens(v, &w)
                                                 : keep_member(v, &w, name);
    if (!ok || !tk_json_finish(&w))
        return false;
    const json_t *type = tk_json_get(v->steps, "type");
    if (type && !tk_json_is_text(type, "BPE"))
        return refuse_kind(&w, tk_json_label(type).text);
    if (json_string_length(tk_json_get(v->steps, "continuing_subword_prefix")) +
            json_string_length(tk_json_get(v->steps, "end_of_word_suffix")) >
        0)
        return refuse_kind(&w, "BPE with marks on the parts of a word");
    v->kind = is_byte_level(v) ? TK_TOKENIZER_BPE : TK_TOKENIZER_SENTENCEPIECE;
    return v->kind == TK_TOKENIZER_BPE || (json_is_true(tk_json_get(v->steps, "byte_fallback"))
                                               ? score_pieces(v)
                                               : refuse_kind(&w, "BPE over letters"));
}
