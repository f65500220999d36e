/* A vocabulary on its way from a checkpoint's files to a header's keys. */
#ifndef TK_FORMATS_CHECKPOINT_VOCABULARY_H
#define TK_FORMATS_CHECKPOINT_VOCABULARY_H

#include "formats/checkpoint/checkpoint.h"
#include "model/tokenizers.h"

#define TK_TOKENIZER_FILE "tokenizer.json"
#define TK_TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define TK_PIECES_FILE "tokenizer.model"
#define TK_TEMPLATE_FILE "chat_template.jinja"

/* The tokens with a part to play: their names in transformers, and their keys. It ends with NULLs.
 */
extern const char *const tk_special_tokens[][2];

typedef struct tk_draft_token {
    const char *text; /* NULL for a gap; it need not end with a NUL */
    uint32_t size;
    int32_t type;
    float score;
    bool is_added;
} tk_draft_token;

typedef struct tk_draft_vocabulary {
    tk_checkpoint *c;
    tk_tokenizer kind;
    tk_draft_token *tokens; /* as many as the embedding has rows */
    size_t count;
    tk_buffer merges; /* as GGUF has them */
    size_t merge_count;
    size_t beyond;    /* added tokens that have no row */
    json_t *steps;    /* the small members of tokenizer.json, and of its model */
    json_t *settings; /* tokenizer_config.json */
    bool adds_space;
} tk_draft_vocabulary;

/* The token with this id, or NULL, with an error, if the embedding has no row for it. */
tk_draft_token *tk_draft_token_at(tk_draft_vocabulary *v, uint64_t id, const char *file);

/* One that is matched in a text before that is split. It copies `text`. */
bool tk_draft_add_token(tk_draft_vocabulary *v, uint64_t id, const json_t *text, bool is_special);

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

/* The steps of a stage of tokenizer.json, one by one, and then NULL. `list` names a sequence's. */
const json_t *tk_tokenizer_step(const json_t *stage, const char *list, size_t index);

#endif
