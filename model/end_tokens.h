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

typedef enum tk_end_rule {
    TK_ENDS_IN_OLLAMA, /* the end token, and the list of them */
    TK_ENDS_BY_KEYS,   /* those, and the ends of a turn and of a message */
    TK_ENDS_IN_CHAT,   /* those, and what llama.cpp stops at by its text, if the template uses it */
    TK_ENDS_ANYWHERE,  /* the same, whether the template uses it or not */
} tk_end_rule;

tk_end_tokens tk_end_tokens_of(const tk_header *header, tk_end_rule rule);

void tk_end_tokens_add(tk_end_tokens *set, uint32_t id);
bool tk_end_tokens_has(const tk_end_tokens *set, uint64_t id);

/* Whether llama.cpp stops at a token with this text, whatever the keys say. */
bool tk_is_end_by_text(const tk_value *token);

#endif
