/* Choosing a model's tensors with a user's patterns. */
#ifndef TK_CONVERT_SELECT_H
#define TK_CONVERT_SELECT_H

#include <ternkit/core/pattern.h>
#include <ternkit/gguf/model.h>

TK_BEGIN_API

typedef struct tk_selection {
    const tk_pattern *const *patterns;
    size_t count;
} tk_selection;

/* Whether any of the patterns matches. */
bool tk_selects(tk_selection selection, const char *name);

/* Fails, and offers the nearest name, if a pattern matches no tensor of the model. */
bool tk_selection_check(tk_selection selection, const tk_model *model, tk_report *report);

TK_END_API

#endif
