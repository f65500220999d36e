/* The private part of ternkit/convert/select.h. */
#ifndef TK_CONVERT_PLAN_SELECT_H
#define TK_CONVERT_PLAN_SELECT_H

#include "core/text/pattern.h"
#include "gguf/model.h"
#include "ternkit/convert/select.h"

/* Whether any of the patterns matches. */
bool tk_selects(tk_selection selection, const char *name);

/* Fails, and offers the nearest name, if a pattern matches no tensor of the model. */
bool tk_selection_check(tk_selection selection, const tk_model *model, tk_report *report);

#endif
