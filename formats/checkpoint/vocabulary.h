/* A vocabulary on its way from a checkpoint's files to a header's keys. */
#ifndef TK_FORMATS_CHECKPOINT_VOCABULARY_H
#define TK_FORMATS_CHECKPOINT_VOCABULARY_H

#include "formats/checkpoint/checkpoint.h"
#include "model/end_tokens.h"
#include "model/tokenizers.h"

#define TK_TOKENIZER_FILE "tokenizer.json"
#define TK_TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define TK_PIECES_FILE "tokenizer.model"
#define TK_TEMPLATE_FILE "chat_template.jinja"
#define TK_GENERATION_FILE "generation_config.json"

/* The tokens with a part to play: their names in transformers, and their keys. It ends with NULLs.
 */
extern const char *const tk_special_tokens[][2];

typedef struct tk_draft_token {
    const char *text; /* NULL for a gap; it need not end with a NUL */
    uint32_t size;
    int32_t type;
    float score;
    bool is_added;
    bool strips_left, strips_right; /* it swallows the white space there */
    bool is_word;                   /* it matches only as a whole word */
} tk_draft_token;

typedef struct tk_draft_vocabulary {
    tk_checkpoint *c;
    tk_tokenizer kind;
    const tk_header *base;  /* of an adapter; else NULL */
    tk_draft_token *tokens; /* as many as the embedding has rows */
    size_t count;
    tk_buffer merges; /* as GGUF has them */
    size_t merge_count;
    tk_buffer beyond; /* tk_draft_token: those that were added, and have no row */
    json_t *steps;    /* the small members of tokenizer.json, and of its model */
    json_t *settings; /* tokenizer_config.json */
    bool adds_space;
    bool is_borrowed; /* from the base */
} tk_draft_vocabulary;

/* A token of a GGUF file, whose text it borrows. */
tk_draft_token tk_draft_token_of(const tk_header *header, size_t id, const tk_value *text);

/* The token with this id, or NULL, with an error, if the embedding has no row for it. */
tk_draft_token *tk_draft_token_at(tk_draft_vocabulary *v, uint64_t id, const char *file);

/* One that is matched in a text before that is split. `token` is its object, and is not kept. */
bool tk_draft_add_token(tk_draft_vocabulary *v, uint64_t id, const json_t *token);

/* These two fill the draft. The second does nothing if the file is of another kind. */
bool tk_read_tokenizer_json(tk_draft_vocabulary *v);
bool tk_read_sentencepiece(tk_draft_vocabulary *v);

/* Appends the bytes of tokenizer.model. */
bool tk_write_sentencepiece(const tk_draft_token *tokens, size_t count, bool adds_space,
                            tk_buffer *out, tk_report *report);

/* These set keys. */
bool tk_draft_set_splitting(tk_draft_vocabulary *v);
bool tk_draft_set_special_tokens(tk_draft_vocabulary *v);
bool tk_draft_set_template(tk_draft_vocabulary *v);
bool tk_draft_set_generation(tk_draft_vocabulary *v);

/* Once those are set: refuses added tokens that would not work as they do in transformers. */
bool tk_draft_check_added(const tk_draft_vocabulary *v);

/* The steps of a stage of tokenizer.json, one by one, and then NULL. `list` names a sequence's. */
const json_t *tk_tokenizer_step(const json_t *stage, const char *list, size_t index);

#endif
