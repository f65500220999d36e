/* The kinds of vocabulary that a model may have, and their keys. */
#ifndef TK_MODEL_TOKENIZERS_H
#define TK_MODEL_TOKENIZERS_H

#include "ternkit/gguf/header.h"

#define TK_KEY_TOKENIZER "tokenizer.ggml.model"
#define TK_KEY_PRETOKENIZER "tokenizer.ggml.pre"
#define TK_KEY_TOKENS "tokenizer.ggml.tokens"

#define TK_TOKENIZER_NAMES "gpt2 and llama"

typedef enum tk_tokenizer {
    TK_TOKENIZER_OTHER,
    TK_TOKENIZER_NONE, /* the file says that it has no vocabulary */
    TK_TOKENIZER_BPE,
    TK_TOKENIZER_SENTENCEPIECE,
} tk_tokenizer;

tk_tokenizer tk_tokenizer_of(const tk_header *header);

#define TK_PRETOKENIZER_NAMES "gpt-2, llama-bpe, qwen2, qwen35, smollm and tekken"

/* A rule by which byte-level BPE first cuts a text into words. */
typedef struct tk_pretokenizer {
    const char *names[6]; /* the values of tokenizer.ggml.pre that mean it */
    const char *pattern;
    bool whole_words; /* a word that is in the vocabulary is one token, whatever the merges say */
    bool adds_start;  /* unless tokenizer.ggml.add_bos_token says otherwise */
} tk_pretokenizer;

/* The rule of this name, which may be NULL; or NULL if it is not known. */
const tk_pretokenizer *tk_pretokenizer_named(const tk_value *name);

/* One for text on which all rules agree: ASCII words, with single spaces, commas and stops. */
const tk_pretokenizer *tk_pretokenizer_for_plain_text(void);

#endif
