/* Collecting a model's end tokens from its keys, and from the texts that llama.cpp stops at. */
#include "model/end_tokens.h"

#include "core/bytes.h"
#include "gguf/names.h"

#define END_TEXTS                                                                                  \
    "<|im_end|> <|eot_id|> <|eom_id|> <|eot|> <|end|> <end_of_turn> <|endoftext|> "                \
    "<|end_of_text|> </s> <|return|> <|call|> <|calls|> <|flush|> "

bool tk_end_tokens_has(const tk_end_tokens *set, uint64_t id)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->ids[i] == id)
            return true;
    return false;
}

void tk_end_tokens_add(tk_end_tokens *set, uint32_t id)
{
    if (set->count < TK_MAX_END_TOKENS && !tk_end_tokens_has(set, id))
        set->ids[set->count++] = id;
}

static void add_key(tk_end_tokens *set, const tk_header *header, const char *key)
{
    double id = tk_vocabulary_setting(header, key);
    if (id >= 0 && id < TK_MAX_VOCABULARY)
        tk_end_tokens_add(set, (uint32_t)id);
}

static tk_value items_of(const tk_header *header, const char *key)
{
    const tk_value *list = tk_header_get(header, key);
    return list ? *list : (tk_value){0};
}

bool tk_ends_only_a_message(const tk_header *header, const tk_value *token)
{
    if (!tk_value_is_text(token, "<|end|>"))
        return false;
    bool ends_turns = false, ends_calls = false;
    for (tk_value rest = items_of(header, TK_KEY_TOKENS), other; tk_value_next(&rest, &other);) {
        ends_turns |= tk_value_is_among(&other, "<|return|> <|flush|> ");
        ends_calls |= tk_value_is_among(&other, "<|call|> <|calls|> ");
    }
    return ends_turns && ends_calls;
}

bool tk_is_end_by_text(const tk_header *header, const tk_value *token)
{
    return token->size > 0 && token->data[0] == '<' && tk_value_is_among(token, END_TEXTS) &&
           !tk_ends_only_a_message(header, token);
}

static void add_by_text(tk_end_tokens *set, const tk_header *header, bool needs_use)
{
    const tk_value *template = tk_header_get(header, TK_KEY_CHAT_TEMPLATE);
    uint32_t id = 0;
    if (needs_use && !template)
        return;
    for (tk_value rest = items_of(header, TK_KEY_TOKENS), token; tk_value_next(&rest, &token); id++)
        if (tk_is_end_by_text(header, &token) &&
            (!needs_use || tk_value_contains(template, &token)))
            tk_end_tokens_add(set, id);
}

tk_end_tokens tk_end_tokens_of(const tk_header *header, tk_end_rule rule)
{
    tk_end_tokens set = {0};
    uint64_t id;
    add_key(&set, header, TK_KEY_END_TOKEN);
    for (tk_value rest = items_of(header, TK_KEY_END_TOKENS), item; tk_value_next(&rest, &item);)
        if (tk_value_uint(&item, &id) && id < TK_MAX_VOCABULARY)
            tk_end_tokens_add(&set, (uint32_t)id);
    if (rule != TK_ENDS_IN_OLLAMA) {
        add_key(&set, header, TK_KEY_TURN_END_TOKEN);
        add_key(&set, header, TK_KEY_MESSAGE_END_TOKEN);
    }
    if (rule == TK_ENDS_IN_CHAT || rule == TK_ENDS_ANYWHERE)
        add_by_text(&set, header, rule == TK_ENDS_IN_CHAT);
    return set;
}
