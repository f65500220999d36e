/* Choosing a model's tensors with a user's patterns. */
#ifndef TERNKIT_CONVERT_SELECT_H
#define TERNKIT_CONVERT_SELECT_H

#include <ternkit/core/pattern.h>
#include <ternkit/gguf/model.h>

TK_BEGIN_API

typedef struct tk_selection {
    const tk_pattern *const *patterns;
    size_t count;
} tk_selection;

TK_END_API

#endif
