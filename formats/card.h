/* What a model's card says of it, as general.* keys: its licence, its sources, its tags and its
 * languages. The card is the YAML at the top of a README.md. */
#ifndef TK_FORMATS_CARD_H
#define TK_FORMATS_CARD_H

#include "gguf/header.h"

#define TK_CARD_FILE "README.md"

/* Sets the keys. A card changes no output, so one that cannot be read is only a warning, and this
 * fails only if the system does. */
bool tk_import_card(tk_header *header, const char *path, tk_report *report);

/* Appends the README.md for a header's keys, or nothing if it has none of them. */
bool tk_describe_card(const tk_header *header, tk_buffer *text, tk_report *report);

/* Whether a README.md has no more than tk_describe_card writes. */
bool tk_is_bare_card(const char *text);

#endif
