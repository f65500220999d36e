/* The internal part of ternkit/gguf/model.h. */
#ifndef TK_GGUF_MODEL_INTERNAL_H
#define TK_GGUF_MODEL_INTERNAL_H

#include "ternkit/gguf/model.h"

/* tk_file_check_unchanged, for every shard. */
bool tk_model_check_unchanged(const tk_model *model, tk_report *report);

/* Each file that the model is read from, and then NULL. */
const tk_file *tk_model_file(const tk_model *model, size_t index);

/* Whether both are read from the very same files, by whatever names or links. */
bool tk_model_is_same(const tk_model *a, const tk_model *b);

#endif
