/* The kinds of vocabulary that a model may have, and their keys. */
#ifndef TK_MODEL_TOKENIZERS_H
#define TK_MODEL_TOKENIZERS_H

#include "gguf/header.h"

#define TK_KEY_TOKENIZER "tokenizer.ggml.model"
#define TK_KEY_PRETOKENIZER "tokenizer.ggml.pre"
#define TK_KEY_TOKENS "tokenizer.ggml.tokens"

#define TK_KEY_TOKEN_TYPES "tokenizer.ggml.token_type"
#define TK_KEY_CHAT_TEMPLATE "tokenizer.chat_template"
#define TK_KEY_TOOL_TEMPLATE TK_KEY_CHAT_TEMPLATE ".tool_use"
#define TK_KEY_MERGES "tokenizer.ggml.merges"
#define TK_KEY_SCORES "tokenizer.ggml.scores"
#define TK_KEY_ADDS_SPACE "tokenizer.ggml.add_space_prefix"
#define TK_KEY_NFC "tokenizer.ggml.normalizer.nfc"
#define TK_KEY_START_TOKEN "tokenizer.ggml.bos_token_id"
#define TK_KEY_ADDS_START "tokenizer.ggml.add_bos_token"
#define TK_KEY_END_TOKEN "tokenizer.ggml.eos_token_id"
#define TK_KEY_TURN_END_TOKEN "tokenizer.ggml.eot_token_id"
#define TK_KEY_MESSAGE_END_TOKEN "tokenizer.ggml.eom_token_id"
#define TK_KEY_END_TOKENS "tokenizer.ggml.eos_token_ids"
#define TK_KEY_ADDS_END "tokenizer.ggml.add_eos_token"
#define TK_KEY_PADDING_TOKEN "tokenizer.ggml.padding_token_id"
#define TK_SAMPLING_PREFIX "general.sampling."

#define TK_TOKENIZER_NAMES "gpt2 and llama"

enum { TK_MAX_VOCABULARY = 1 << 21 }; /* tokens, and merges; real files have under 2^19 */

typedef enum tk_tokenizer {
    TK_TOKENIZER_OTHER,
    TK_TOKENIZER_NONE, /* the file says that it has no vocabulary */
    TK_TOKENIZER_BPE,
    TK_TOKENIZER_SENTENCEPIECE,
} tk_tokenizer;

/* The items of tokenizer.ggml.token_type. */
enum {
    TK_TOKEN_NORMAL = 1,
    TK_TOKEN_UNKNOWN,
    TK_TOKEN_CONTROL,
    TK_TOKEN_USER,
    TK_TOKEN_UNUSED,
    TK_TOKEN_BYTE
};

/* Whether a token of this type stands for its own text, and takes no part in merges. */
static inline bool tk_token_is_special(double type)
{
    return type >= TK_TOKEN_UNKNOWN && type <= TK_TOKEN_USER;
}

tk_tokenizer tk_tokenizer_of(const tk_header *header);

/* What a file calls it, for any but TK_TOKENIZER_OTHER. */
const char *tk_tokenizer_name(tk_tokenizer tokenizer);

/* A key that llama.cpp reads. `read_by` and `matters_to` are sets of kinds of vocabulary, with the
 * bit 1 << tk_tokenizer for each. */
typedef struct tk_vocabulary_key {
    const char *name;
    const char *types;   /* each with a space after it; the first is the usual one */
    unsigned read_by;    /* the kinds for which it is read */
    unsigned matters_to; /* the kinds whose tokenization it changes */
    enum {
        TK_ANY_BUILD,
        TK_MISREAD_BY_OLD,
        TK_UNREAD_BY_OLD
    } age; /* what b9222 does with another type */
} tk_vocabulary_key;

/* The list ends with {0}. */
extern const tk_vocabulary_key tk_vocabulary_keys[];

/* A flag or a token's id, with llama.cpp's default. NaN if there is no such number. */
double tk_vocabulary_setting(const tk_header *header, const char *key);

/* The string of the token with such an id. All zeros if there is none, as for NaN. */
tk_value tk_token_text(const tk_header *header, double id);

/* Says once that older builds ignore TK_KEY_NFC. */
void tk_note_nfc(tk_report *report);

/* No key says that a marker swallows the white space after it. llama.cpp has nearly all markers do
 * so if general.name holds one of two words, and then refuses a vocabulary without certain tokens.
 */
#define TK_STRIPPING_WORD "Phi-3"
extern const char *const tk_tokens_for_stripping[4];

/* Where general.name has such a word, or NULL. */
const char *tk_find_stripping_word(const tk_header *header);

/* Whether this token then swallows it. */
bool tk_token_would_strip(const char *text, size_t size, bool is_special);

#define TK_PRETOKENIZER_NAMES                                                                      \
    "gpt-2, gpt-4o, llama-bpe, qwen2, qwen35, smaug-bpe, smollm and tekken"

/* A rule by which byte-level BPE first cuts a text into words. */
typedef struct tk_pretokenizer {
    const char *names[7]; /* the values of tokenizer.ggml.pre that mean it */
    const char *pattern;
    bool whole_words; /* a word that is in the vocabulary is one token, whatever the merges say */
    bool stands_for_whole_words; /* it lacks that, and llama.cpp uses it for tokenizers that have it
                                  */
    bool adds_start;             /* unless tokenizer.ggml.add_bos_token says otherwise */
    /* The expression of the Split step in tokenizer.json, or NULL if it uses ByteLevel's own. */
    const char *split;
    bool cuts_digits; /* tokenizer.json first cuts numbers into single digits */
} tk_pretokenizer;

/* The rule that tokenizer.json describes so, or NULL. */
const tk_pretokenizer *tk_pretokenizer_like(const char *split, bool cuts_digits, bool whole_words);

/* The rule that a value of tokenizer.ggml.pre names. NULL if that is NULL or unknown. */
const tk_pretokenizer *tk_pretokenizer_named(const tk_value *name);

/* A rule for text on which all rules agree: ASCII words, with single spaces, commas and stops. */
const tk_pretokenizer *tk_pretokenizer_for_plain_text(void);

#endif
