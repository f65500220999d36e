/* The reverse of opening a checkpoint: the files that describe a GGUF model to transformers or MLX.
 *
 * The header must have passed tk_check_header. A function fails if its file cannot say what the
 * keys do. Trees follow formats/json_tree.h, so a NULL one is a lack of memory. */
#ifndef TK_FORMATS_CHECKPOINT_DESCRIBE_DESCRIBE_H
#define TK_FORMATS_CHECKPOINT_DESCRIBE_DESCRIBE_H

#include "core/text/json.h"
#include "formats/checkpoint/tokenizer/vocabulary.h"

/* The tensors that scale RoPE's frequencies. Any may be NULL. */
typedef struct tk_rope_tensors {
    const tk_tensor *divisors, *long_factors, *short_factors;
} tk_rope_tensors;

static inline bool tk_has_long_rope(const tk_rope_tensors *tensors)
{
    return tensors->long_factors || tensors->short_factors;
}

/* Makes the language model's part of config.json, which the caller frees even on failure. The other
 * two add the members about RoPE, and about the kinds of layers. */
bool tk_describe_model(const tk_hyperparameters *model, const tk_rope_tensors *tensors,
                       json_t **config, tk_report *report);
bool tk_describe_rope(const tk_hyperparameters *model, const tk_rope_tensors *tensors,
                      json_t **config, tk_report *report);
void tk_describe_layers(const tk_hyperparameters *model, const tk_model_class *class,
                        json_t **config);

/* Appends the text of tokenizer.json. */
bool tk_describe_tokenizer(const tk_header *header, tk_buffer *text, tk_report *report);

/* Appends SentencePiece's tokenizer.model, the only file that can hold the scores. */
bool tk_describe_pieces(const tk_header *header, tk_buffer *bytes, tk_report *report);

/* tokenizer_config.json, for a header that tk_describe_tokenizer has accepted. */
json_t *tk_describe_special_tokens(const tk_header *header, tk_report *report);

/* Whether there are chat templates beside the usual one. All are then in tokenizer_config.json. */
bool tk_has_named_templates(const tk_header *header);

/* generation_config.json. */
json_t *tk_describe_generation(const tk_header *header);

/* Reports that no checkpoint can express this key or tensor, and returns false. */
bool tk_refuse_to_describe(const tk_header *header, const char *key, tk_report *report);

/* The number with the fewest digits that reads back as the same f32: 1e-6, not 9.99999997e-7. */
json_t *tk_json_f32(double number);

#endif
