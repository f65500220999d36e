/* The table of tokens: the order in which files fill it, and the header's lists that it becomes. */
#include "formats/checkpoint/tokenizer/vocabulary.h"

#include "core/bytes.h"

#include <inttypes.h>
#include <stdlib.h>

enum { GAP_SCORE = -10000 };

tk_token_entry tk_token_entry_of(const tk_header *header, size_t id, const tk_value *text)
{
    const tk_value *types = tk_header_get(header, TK_KEY_TOKEN_TYPES),
                   *scores = tk_header_get(header, TK_KEY_SCORES);
    tk_token_entry t = {text->data, (uint32_t)text->size, TK_TOKEN_NORMAL};
    if (tk_value_is_array_of(types, TK_VALUE_I32) && id < types->count)
        memcpy(&t.type, types->data + id * sizeof t.type, sizeof t.type);
    if (tk_value_is_array_of(scores, TK_VALUE_F32) && id < scores->count)
        memcpy(&t.score, scores->data + id * sizeof t.score, sizeof t.score);
    t.is_added = tk_token_is_special(t.type);
    return t;
}

tk_token_entry *tk_token_entry_at(tk_token_table *v, uint64_t id, const char *file)
{
    if (id < v->count)
        return &v->tokens[id];
    tk_error(v->c->report, "checkpoint.tokenizer", tk_nowhere(),
             "%s/%s has token %" PRIu64
             ", and the embedding has %zu rows, so the two are from different models. Get the "
             "tokenizer that belongs to these weights.",
             v->c->path, file, id, v->count);
    return NULL;
}

/* Some models leave their control tokens unmarked, and llama.cpp knows those by their shape. */
bool tk_enter_added_token(tk_token_table *v, uint64_t id, const json_t *token)
{
    const json_t *text = tk_json_get(token, "content");
    size_t size = json_string_length(text);
    if (size == 0)
        return true;
    const char *copy = tk_arena_copy(&v->c->scratch, json_string_value(text), size, v->c->report);
    if (!copy)
        return false;
    bool is_special = json_is_true(tk_json_get(token, "special")) ||
                      (tk_starts_with(copy, "<|") && tk_ends_with(copy, "|>")) ||
                      (tk_starts_with(copy, "<｜") && tk_ends_with(copy, "｜>"));
    tk_token_entry added = {copy,
                            (uint32_t)size,
                            is_special ? TK_TOKEN_CONTROL : TK_TOKEN_USER,
                            .is_added = true,
                            .strips_left = json_is_true(tk_json_get(token, "lstrip")),
                            .strips_right = json_is_true(tk_json_get(token, "rstrip")),
                            .is_word = json_is_true(tk_json_get(token, "single_word"))};
    if (id >= v->count)
        return tk_buffer_append(&v->beyond, &added, sizeof added, v->c->report);
    added.score = v->tokens[id].score;
    v->tokens[id] = added;
    return true;
}

/* tokenizer_config.json and added_tokens.json list added tokens too, which matters where
 * tokenizer.json is absent or older. */
static bool add_listed_tokens(tk_token_table *v)
{
    json_t *by_id = tk_json_get(v->settings, "added_tokens_decoder"), *value;
    json_t *by_text = tk_checkpoint_json(v->c, TK_ADDED_TOKENS_FILE, false);
    const char *name;
    uint64_t id;
    json_object_foreach(by_id, name, value)
    {
        id = strtoull(name, NULL, 10);
        if ((id < v->count ? !v->tokens[id].is_added : !v->steps) &&
            !tk_enter_added_token(v, id, value))
            return false;
    }
    json_object_foreach(by_text, name, value)
    {
        if (tk_json_count(value, &id) && id < v->count && !v->tokens[id].text)
            v->tokens[id] = (tk_token_entry){name, (uint32_t)strlen(name), TK_TOKEN_USER, 0, true};
    }
    return by_text != NULL;
}

/* Adds an array key. The header takes over the bytes of `items`, which is left empty. */
static bool set_list(tk_checkpoint *c, const char *key, tk_value_type type, size_t count,
                     tk_buffer *items)
{
    tk_key list = {key, {TK_VALUE_ARRAY, type, count, items->data ? items->data : "", items->size}};
    bool ok = !items->data || tk_header_adopt(c->header, items->data, c->report);
    *items = (tk_buffer){0};
    return ok && tk_header_add_key(c->header, &list, c->report);
}

static bool set_tokens(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    tk_buffer texts = {0}, types = {0}, scores = {0};
    bool ok = true;
    for (size_t id = 0; ok && id < v->count; id++) {
        tk_token_entry t = v->tokens[id];
        tk_label gap;
        if (!t.text) {
            gap = tk_label_format("[PAD%zu]", id);
            t = (tk_token_entry){gap.text, (uint32_t)strlen(gap.text), TK_TOKEN_UNUSED, GAP_SCORE};
        }
        ok = tk_buffer_append(&texts, &(uint64_t){t.size}, sizeof(uint64_t), c->report) &&
             tk_buffer_append(&texts, t.text, t.size, c->report) &&
             tk_buffer_append(&types, &t.type, sizeof t.type, c->report) &&
             tk_buffer_append(&scores, &t.score, sizeof t.score, c->report);
    }
    ok = ok && set_list(c, TK_KEY_TOKENS, TK_VALUE_STRING, v->count, &texts) &&
         set_list(c, TK_KEY_TOKEN_TYPES, TK_VALUE_I32, v->count, &types) &&
         (v->kind == TK_TOKENIZER_BPE
              ? v->is_borrowed ||
                    set_list(c, TK_KEY_MERGES, TK_VALUE_STRING, v->merge_count, &v->merges)
              : set_list(c, TK_KEY_SCORES, TK_VALUE_F32, v->count, &scores));
    tk_buffer_free(&texts);
    tk_buffer_free(&types);
    tk_buffer_free(&scores);
    return ok;
}

static bool warn_of_no_tokenizer(tk_checkpoint *c)
{
    tk_warning(c->report, "checkpoint.no_tokenizer", tk_nowhere(),
               "%s has no " TK_TOKENIZER_FILE
               ", so the model has no vocabulary, and a runtime can give it only token ids. Put "
               "the tokenizer's files into the folder.",
               c->path);
    return tk_header_set_number(c->header,
                                tk_parameter_key(c->header, TK_PARAMETER_VOCABULARY).text,
                                TK_VALUE_U32, c->model.vocabulary, c->report);
}

static bool read_tokens(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    return (!tk_checkpoint_has(c, TK_TOKENIZER_FILE) || tk_read_tokenizer_json(v)) &&
           add_listed_tokens(v) &&
           (v->kind == TK_TOKENIZER_BPE || !tk_checkpoint_has(c, TK_PIECES_FILE) ||
            tk_read_sentencepiece(v)) &&
           tk_header_set_text(c->header, TK_KEY_TOKENIZER, tk_tokenizer_name(v->kind), c->report);
}

static bool borrow_tokens(tk_token_table *v)
{
    const tk_value *texts = tk_header_get(v->base, TK_KEY_TOKENS);
    tk_value rest = tk_value_is_array_of(texts, TK_VALUE_STRING) ? *texts : (tk_value){0}, text;
    for (size_t id = 0; id < v->count && tk_value_next(&rest, &text); id++)
        v->tokens[id] = tk_token_entry_of(v->base, id, &text);
    v->kind = texts ? tk_tokenizer_of(v->base) : TK_TOKENIZER_NONE;
    return add_listed_tokens(v);
}

static bool read_vocabulary(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    v->is_borrowed = v->base && !tk_checkpoint_has(c, TK_TOKENIZER_FILE) &&
                     !tk_checkpoint_has(c, TK_PIECES_FILE);
    if (!(v->settings = tk_checkpoint_json(c, TK_TOKENIZER_CONFIG_FILE, false)) ||
        !(v->is_borrowed ? borrow_tokens(v) : read_tokens(v)))
        return false;
    if (v->kind == TK_TOKENIZER_NONE)
        return v->base || warn_of_no_tokenizer(c);
    return set_tokens(v) && tk_import_special_tokens(v) && tk_import_template(v) &&
           tk_import_generation(v) && (v->is_borrowed || tk_import_splitting(v)) &&
           tk_check_added_tokens(v);
}

bool tk_checkpoint_read_vocabulary(tk_checkpoint *c, const tk_header *base)
{
    tk_token_table v = {c, TK_TOKENIZER_NONE, base, .count = c->model.vocabulary};
    v.tokens = tk_arena_alloc(&c->scratch, v.count, sizeof *v.tokens, c->report);
    bool ok = v.tokens && read_vocabulary(&v);
    json_decref(v.steps);
    tk_buffer_free(&v.merges);
    tk_buffer_free(&v.beyond);
    return ok;
}
