/* Whether a new chat template is one. */
#ifndef TK_CONVERT_EDIT_TEMPLATE_H
#define TK_CONVERT_EDIT_TEMPLATE_H

#include "gguf/header.h"
#include "model/tokenizers.h"

/* That key, or one for a named template. */
bool tk_key_is_template(const char *key);

/* The key holds a string. */
void tk_check_template(const tk_key *key, tk_report *report);

#endif
