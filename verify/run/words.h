/* Pre-tokenizers: the rules by which byte-level BPE first cuts a text into words. */
#ifndef TK_VERIFY_RUN_WORDS_H
#define TK_VERIFY_RUN_WORDS_H

#include "ternkit/core/report.h"
#include "ternkit/gguf/value.h"

#define TK_WORD_RULE_NAMES "gpt-2, llama-bpe, qwen2, qwen35, smollm and tekken"

typedef struct tk_word_rule {
    const char *names[6]; /* the values of tokenizer.ggml.pre that mean it */
    const char *pattern;
    bool whole_words; /* a word that is in the vocabulary is one token, whatever the merges say */
    bool adds_start;  /* unless tokenizer.ggml.add_bos_token says otherwise */
} tk_word_rule;

/* The rule of this name, which may be NULL; or NULL if it is not known. */
const tk_word_rule *tk_word_rule_named(const tk_value *name);

/* One for text on which all rules agree: ASCII words, with single spaces, commas and stops. */
const tk_word_rule *tk_word_rule_for_plain_text(void);

typedef bool tk_word_visitor(void *context, const char *word, size_t size, tk_report *report);

/* Visits the words in order. They cover the text, which must be valid UTF-8. */
bool tk_split_words(const tk_word_rule *rule, const char *text, size_t size, tk_word_visitor *visit,
                    void *context, tk_report *report);

#endif
