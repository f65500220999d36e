/* Open models and their limits. The public part is ternkit/gguf/model.h. */
#ifndef TK_GGUF_MODEL_H
#define TK_GGUF_MODEL_H

#include "gguf/header.h"
#include "ternkit/gguf/model.h"

/* Limits, far above real use, that bound the memory and time that a header can cost. */
enum {
    TK_MAX_HEADER_BYTES = 96 << 20,
    TK_MAX_KEYS = 1 << 16,
    TK_MAX_TENSORS = 1 << 17,
    TK_MAX_NAME_BYTES = (1 << 16) - 1,
    TK_MAX_ARRAY_DEPTH = 16,
};
#define TK_MAX_WEIGHTS ((uint64_t)1 << 56) /* in one tensor; also bounds an offset */

/* The bytes that the model's files hold, and the bytes that their headers promise. */
uint64_t tk_model_size(const tk_model *model);
uint64_t tk_model_expected_size(const tk_model *model);

/* The size of a complete shard, final padding included. */
uint64_t tk_shard_expected_size(const tk_shard *shard);

/* Whether another GGUF file starts where this one should end. */
bool tk_shard_runs_into_another(const tk_shard *shard, tk_report *report);

/* tk_file_check_unchanged, for every shard. */
bool tk_model_check_unchanged(const tk_model *model, tk_report *report);

/* Each file that the model is read from, and then NULL. */
const tk_file *tk_model_file(const tk_model *model, size_t index);

/* Whether both are read from the very same files, by whatever names or links. */
bool tk_model_is_same(const tk_model *a, const tk_model *b);

#endif
