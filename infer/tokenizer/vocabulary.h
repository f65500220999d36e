/* A file's vocabulary, SentencePiece or byte-level BPE, and text to and from its tokens. */
#ifndef TK_INFER_TOKENIZER_VOCABULARY_H
#define TK_INFER_TOKENIZER_VOCABULARY_H

#include "core/index.h"
#include "core/text/text.h"
#include "model/tokenizers.h"

enum {
    TK_MAX_SPECIAL_BYTES = 255, /* a longer special token is not recognized in a text */
};

typedef struct tk_token {
    const char *text; /* as the file spells it, with no terminator */
    uint32_t size;
    float score;
    bool is_special; /* it stands for its own text, and takes no part in merges */
    bool is_control; /* a special token that is no part of any text, such as the end token */
    bool is_unknown; /* the one for what has no other; some corpora have its name as a word */
} tk_token;

typedef struct tk_vocabulary {
    const tk_header *header;
    bool is_bpe;
    tk_token *tokens;
    size_t count;
    tk_index ids;
    tk_index merge_ranks; /* of "left right" */
    bool has_special_of_size[TK_MAX_SPECIAL_BYTES + 1];
} tk_vocabulary;

/* It borrows the header. Fails with "run.unsupported" if there is no vocabulary of these kinds. */
tk_vocabulary *tk_vocabulary_read(const tk_header *header, tk_report *report);
void tk_vocabulary_free(tk_vocabulary *vocabulary);

/* Appends the spelling that the vocabulary gives to these bytes. */
bool tk_vocabulary_spell(const tk_vocabulary *vocabulary, const char *bytes, size_t size,
                         tk_buffer *spelling, tk_report *report);

/* Writes the bytes that a token stands for, as many as fit, and returns their count. They are never
 * more than its spelling has. */
size_t tk_token_bytes(const tk_vocabulary *vocabulary, uint32_t id, char *bytes, size_t room);

/* Appends all of them. */
bool tk_append_token(const tk_vocabulary *vocabulary, uint32_t id, tk_buffer *text,
                     tk_report *report);

/* The text that some tokens stand for, cut to fit. An id that it lacks gives nothing. */
tk_label tk_detokenize(const tk_vocabulary *vocabulary, const uint32_t *ids, size_t count);

typedef enum tk_text_kind {
    TK_TEXT_PROMPT, /* the spelling of a control token is that token */
    TK_TEXT_CHAT,   /* a prompt that may begin with the start token, and then gets no second */
    TK_TEXT_CORPUS, /* the same, but what has no token is passed over */
    TK_TEXT_PLAIN,  /* a prompt that needs no pre-tokenizer; see tk_pretokenizer_for_plain_text */
} tk_text_kind;

/* Appends to `ids` the uint32_t tokens that llama-tokenize gives under 1 GiB of valid UTF-8: with
 * a start token if the file wants one, but never an end token. An unknown pre-tokenizer fails with
 * "run.unsupported". */
bool tk_tokenize(const tk_vocabulary *vocabulary, const char *text, size_t size, tk_text_kind kind,
                 tk_buffer *ids, tk_report *report);

/* Whether tk_tokenize gives a start token. */
bool tk_vocabulary_adds_start(const tk_vocabulary *vocabulary);

#endif
