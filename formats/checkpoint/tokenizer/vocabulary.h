/* Importing a tokenizer.
 *
 * The vocabulary is collected in a table with an entry for each row of the embedding.
 * tokenizer.json fills it first, then the lists of added tokens in the smaller files, and then,
 * unless it is byte-level BPE, SentencePiece's tokenizer.model. The table then becomes the header's
 * lists. The other keys come from the rules for splitting a text, the special tokens, the chat
 * template and generation_config.json. */
#ifndef TK_FORMATS_CHECKPOINT_TOKENIZER_VOCABULARY_H
#define TK_FORMATS_CHECKPOINT_TOKENIZER_VOCABULARY_H

#include "formats/checkpoint/checkpoint.h"
#include "model/end_tokens.h"
#include "model/tokenizers.h"

#define TK_TOKENIZER_FILE "tokenizer.json"
#define TK_TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define TK_PIECES_FILE "tokenizer.model"
#define TK_ADDED_TOKENS_FILE "added_tokens.json"
#define TK_SPECIAL_TOKENS_FILE "special_tokens_map.json"
#define TK_TEMPLATE_JSON_FILE "chat_template.json"
#define TK_TEMPLATE_FILE "chat_template.jinja"
#define TK_GENERATION_FILE "generation_config.json"

/* A token with a role, such as ending a text. */
typedef struct tk_special_token {
    const char *name;    /* in tokenizer_config.json, which gives its text */
    const char *id_name; /* in config.json, which gives its id */
    const char *key;
} tk_special_token;

/* The list ends with {0}. */
extern const tk_special_token tk_special_tokens[];

typedef struct tk_token_entry {
    const char *text; /* NULL for a gap; it need not end with a NUL */
    uint32_t size;
    int32_t type;
    float score;
    bool is_added;
    bool strips_left, strips_right; /* it swallows the white space there */
    bool is_word;                   /* it matches only as a whole word */
} tk_token_entry;

typedef struct tk_token_table {
    tk_checkpoint *c;
    tk_tokenizer kind;
    const tk_header *base;  /* of an adapter; else NULL */
    tk_token_entry *tokens; /* as many as the embedding has rows */
    size_t count;
    tk_buffer merges; /* as GGUF has them */
    size_t merge_count;
    tk_buffer beyond; /* tk_token_entry: added tokens past the last row */
    json_t *steps;    /* the small members of tokenizer.json, and of its model */
    json_t *settings; /* tokenizer_config.json */
    bool adds_space;  /* as tokenizer.model says */
    bool is_borrowed; /* the folder has no tokenizer, so the tokens are the base's */
} tk_token_table;

/* The entry for a token of a GGUF header. It points to the bytes of `text`. */
tk_token_entry tk_token_entry_of(const tk_header *header, size_t id, const tk_value *text);

/* The token with this id, or NULL, with an error, if the embedding has no row for it. */
tk_token_entry *tk_token_entry_at(tk_token_table *v, uint64_t id, const char *file);

/* Enters an added token, which is matched in a text before any splitting. `token` is its JSON
 * object, which is not kept. */
bool tk_enter_added_token(tk_token_table *v, uint64_t id, const json_t *token);

/* Fill the table from a file. A tokenizer.model that is not SentencePiece's is ignored. */
bool tk_read_tokenizer_json(tk_token_table *v);
bool tk_read_sentencepiece(tk_token_table *v);

/* Appends the bytes of tokenizer.model. */
bool tk_write_sentencepiece(const tk_token_entry *tokens, size_t count, bool adds_space,
                            tk_buffer *out, tk_report *report);

/* Each sets one group of keys, in this order, once the table is full. */
bool tk_import_special_tokens(tk_token_table *v);
bool tk_import_template(tk_token_table *v);
bool tk_import_generation(tk_token_table *v);
bool tk_import_splitting(tk_token_table *v);

/* Refuses added tokens that would not work as they do in transformers. Call it last. */
bool tk_check_added_tokens(const tk_token_table *v);

/* A stage of tokenizer.json is one step, or a Sequence with its steps in the member `list`. This
 * gives the steps by index, and then NULL. */
static inline const json_t *tk_tokenizer_step(const json_t *stage, const char *list, size_t index)
{
    const json_t *steps = tk_json_get(stage, list);
    return steps ? json_array_get(steps, index) : index == 0 ? stage : NULL;
}

/* The files give a special token as its text, or as an object that holds the text. */
static inline const json_t *tk_token_content(const json_t *token)
{
    return json_is_object(token) ? tk_json_get(token, "content") : token;
}

#endif
