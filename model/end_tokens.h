/* The tokens at which a model's answer ends. Runtimes read them from different keys. */
#ifndef TK_MODEL_END_TOKENS_H
#define TK_MODEL_END_TOKENS_H

#include "model/tokenizers.h"

enum { TK_MAX_END_TOKENS = 24 };

/* A set of ids, in the order in which they were found. Any beyond the limit are left out. */
typedef struct tk_end_tokens {
    uint32_t ids[TK_MAX_END_TOKENS];
    size_t count;
} tk_end_tokens;

/* Which tokens count. Each rule takes in those of the rule above it. */
typedef enum tk_end_rule {
    TK_ENDS_IN_OLLAMA, /* eos_token_id and eos_token_ids */
    TK_ENDS_BY_KEYS,   /* eot_token_id and eom_token_id */
    TK_ENDS_IN_CHAT,   /* tokens that tk_is_end_by_text knows, if the chat template uses them */
    TK_ENDS_ANYWHERE,  /* all tokens that tk_is_end_by_text knows */
} tk_end_rule;

tk_end_tokens tk_end_tokens_of(const tk_header *header, tk_end_rule rule);

void tk_end_tokens_add(tk_end_tokens *set, uint32_t id);
bool tk_end_tokens_has(const tk_end_tokens *set, uint64_t id);

/* Whether llama.cpp stops at a token with this text, whatever the keys say. */
bool tk_is_end_by_text(const tk_header *header, const tk_value *token);

/* In some vocabularies "<|end|>" parts the thinking from the answer, and others end the turn. */
bool tk_ends_only_a_message(const tk_header *header, const tk_value *token);

#endif
