/* The other way: the JSON files that describe a model to transformers or MLX. The model has passed
 * tk_check_header. A function fails if its file cannot say what the keys do. */
#ifndef TK_FORMATS_CHECKPOINT_DESCRIBE_H
#define TK_FORMATS_CHECKPOINT_DESCRIBE_H

#include "formats/checkpoint/vocabulary.h"

/* The language model's part of config.json. `divisors` is its tensor of RoPE's, or NULL. */
json_t *tk_describe_model(const tk_hyperparameters *model, const tk_tensor *divisors,
                          tk_report *report);

/* These append tokenizer.json, and for SentencePiece tokenizer.model, which alone has the scores.
 * The third gives tokenizer_config.json. */
bool tk_describe_tokenizer(const tk_header *header, tk_buffer *text, tk_report *report);
bool tk_describe_pieces(const tk_header *header, tk_buffer *bytes, tk_report *report);
json_t *tk_describe_special_tokens(const tk_header *header, tk_report *report);

/* Whether there are chat templates beside the usual one. All are then in tokenizer_config.json. */
bool tk_has_named_templates(const tk_header *header);

json_t *tk_describe_generation(const tk_header *header, tk_report *report);

/* Adds the error for a key that no checkpoint can express. */
bool tk_refuse_to_describe(const tk_header *header, const char *key, tk_report *report);

/* As json_object_set_new, but true for success. Where one fails, memory has run out. */
static inline bool tk_json_put(json_t *object, const char *name, json_t *value)
{
    return json_object_set_new(object, name, value) == 0;
}

/* Returns the tree if it is whole. Otherwise it frees it, and reports the lack of memory. */
json_t *tk_json_made(json_t *tree, bool is_whole, tk_report *report);

#endif
