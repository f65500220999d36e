/* The tokenizer, the chat template and the end tokens that an adapter was saved with. */
#include "formats/checkpoint/adapter/reader.h"

#include "core/bytes.h"
#include "formats/checkpoint/tokenizer/vocabulary.h"
#include "model/names.h"

#include <inttypes.h>

static bool can_name_tokens(const tk_checkpoint *c)
{
    return tk_checkpoint_has(c, TK_TOKENIZER_FILE) || tk_checkpoint_has(c, TK_PIECES_FILE) ||
           tk_checkpoint_has(c, TK_ADDED_TOKENS_FILE);
}

static bool can_name_roles(const tk_checkpoint *c)
{
    return tk_checkpoint_has(c, TK_TOKENIZER_CONFIG_FILE) ||
           tk_checkpoint_has(c, TK_SPECIAL_TOKENS_FILE);
}

static bool has_tokenizer_files(const tk_checkpoint *c)
{
    return can_name_tokens(c) || can_name_roles(c) || tk_checkpoint_has(c, TK_TEMPLATE_FILE) ||
           tk_checkpoint_has(c, TK_TEMPLATE_JSON_FILE) || tk_checkpoint_has(c, TK_GENERATION_FILE);
}

typedef struct changes {
    size_t ordinary, added; /* how many tokens differ from the base's */
} changes;

static changes compare_tokens(const tk_header *ours, const tk_header *base)
{
    const tk_value *lists[] = {tk_header_get(ours, TK_KEY_TOKENS),
                               tk_header_get(base, TK_KEY_TOKENS)};
    changes found = {0};
    if (!lists[0] || !tk_value_is_array_of(lists[1], TK_VALUE_STRING))
        return found;
    tk_value rests[] = {*lists[0], *lists[1]}, texts[2];
    for (size_t id = 0; tk_value_next(&rests[0], &texts[0]) && tk_value_next(&rests[1], &texts[1]);
         id++) {
        tk_token_entry token = tk_token_entry_of(ours, id, &texts[0]);
        if (token.type == TK_TOKEN_UNUSED || tk_value_equal(&texts[0], &texts[1]))
            continue;
        bool was_ordinary = tk_token_entry_of(base, id, &texts[1]).type == TK_TOKEN_NORMAL;
        found.ordinary += was_ordinary && !token.is_added;
        found.added += token.is_added || !was_ordinary;
    }
    return found;
}

/* The first key that would make the base chat differently from the adapter's model, or NULL. */
static const char *find_difference(const tk_header *ours, const tk_header *base, changes tokens)
{
    const tk_value *template = tk_header_get(ours, TK_KEY_CHAT_TEMPLATE);
    tk_end_tokens ends = tk_end_tokens_of(ours, TK_ENDS_BY_KEYS),
                  known = tk_end_tokens_of(base, TK_ENDS_ANYWHERE);
    if (tokens.added > 0)
        return TK_KEY_TOKENS;
    if (template && !tk_value_equal(template, tk_header_get(base, TK_KEY_CHAT_TEMPLATE)))
        return TK_KEY_CHAT_TEMPLATE;
    for (size_t i = 0; i < ends.count; i++)
        if (!tk_end_tokens_has(&known, ends.ids[i]))
            return TK_KEY_END_TOKEN;
    static const char *const flags[] = {TK_KEY_ADDS_START, TK_KEY_ADDS_END};
    for (size_t i = 0; i < TK_COUNT(flags); i++) {
        const tk_value *adds = tk_header_get(ours, flags[i]);
        if (adds && tk_value_is_true(adds) != (tk_vocabulary_setting(base, flags[i]) == 1))
            return flags[i];
    }
    return NULL;
}

bool tk_read_adapter_tokenizer(const tk_adapter_reading *r)
{
    tk_checkpoint *c = r->c;
    uint64_t before = c->model.vocabulary;
    if (r->vocabulary > before && tk_header_get(r->base, TK_KEY_TOKENS) && !can_name_tokens(c))
        return TK_FAIL(c->report, "adapter.vocabulary", tk_nowhere(),
                       "%s grew the vocabulary from %" PRIu64 " to %" PRIu64
                       " tokens, and has no " TK_TOKENIZER_FILE
                       " to name them. Save its tokenizer into the folder.",
                       c->path, before, r->vocabulary);
    if (r->vocabulary == before && !has_tokenizer_files(c))
        return true;
    c->model.vocabulary = r->vocabulary;
    if (!tk_checkpoint_read_vocabulary(c, r->base))
        return false;
    changes tokens = compare_tokens(c->header, r->base);
    if (tokens.ordinary > 0 && !tk_header_tensor(c->header, TK_EMBEDDING TK_LORA_WHOLE))
        return TK_FAIL(
            c->report, "adapter.vocabulary", tk_at_key(TK_KEY_TOKENS),
            "The tokenizer of %s differs from that of %s in %zu ordinary token%s, so the two are "
            "from different models. Use the base that the adapter was trained on.",
            c->path, r->base->shell_path, tokens.ordinary, tk_plural(tokens.ordinary));
    if ((tokens.added > 0 || r->vocabulary > before) && !can_name_roles(c))
        return TK_FAIL(c->report, "checkpoint.file_missing", tk_nowhere(),
                       "%s adds tokens, and lacks the " TK_TOKENIZER_CONFIG_FILE
                       " that says which token ends an answer. Copy that into the folder too.",
                       c->path);
    if (r->for_merging)
        return true;
    const char *key = find_difference(c->header, r->base, tokens);
    tk_header_remove_prefix(c->header, "tokenizer.");
    tk_header_remove_prefix(c->header, TK_SAMPLING_PREFIX);
    return !key ||
           tk_allow_for_merging(r, key, "a tokenizer or a chat template that is not the base's");
}
