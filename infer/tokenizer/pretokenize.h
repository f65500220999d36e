/* Cutting a text into words, as byte-level BPE does first. */
#ifndef TK_INFER_TOKENIZER_PRETOKENIZE_H
#define TK_INFER_TOKENIZER_PRETOKENIZE_H

#include "model/tokenizers.h"

typedef bool tk_word_visitor(void *context, const char *word, size_t size, tk_report *report);

/* Visits the words in order. They cover the text, which must be valid UTF-8. */
bool tk_pretokenize(const tk_pretokenizer *rule, const char *text, size_t size,
                    tk_word_visitor *visit, void *context, tk_report *report);

#endif
