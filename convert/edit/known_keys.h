/* Optional keys that people often set by hand. Runtimes pass over a misspelt one in silence. */
#ifndef TK_CONVERT_EDIT_KNOWN_KEYS_H
#define TK_CONVERT_EDIT_KNOWN_KEYS_H

#include "convert/edit/literal.h"
#include "core/text/text.h"
#include "gguf/header.h"

/* Gives the literal the type of its key, if that is a well-known one. */
bool tk_literal_known_type(tk_literal *literal);

/* Offers the name of each well-known key as a match for a mistyped one. */
void tk_offer_known_keys(tk_nearest *nearest);

/* Checks the well-known keys whose values in `result` are not those in `input`. */
void tk_check_known_keys(const tk_header *input, const tk_header *result, tk_report *report);

/* Checks that each chat template that is new in `result` looks like a Jinja template. */
void tk_check_new_templates(const tk_header *input, const tk_header *result, tk_report *report);

#endif
