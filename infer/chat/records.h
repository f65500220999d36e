/* Corpora in JSON Lines. Each line is a record: {"text": ...}, or a conversation. */
#ifndef TK_INFER_CHAT_RECORDS_H
#define TK_INFER_CHAT_RECORDS_H

#include "gguf/header.h"

/* Whether the text begins as JSON does that holds texts or messages, whatever its file is called.
 */
bool tk_looks_like_records(const char *text, size_t size);

/* Appends the records as one text with markers, up to the first that takes it past `enough` bytes.
 * A conversation is rendered by the model's template, with no start of another turn. Each record
 * after the first gets the start token if the model has one, and a text gets an empty line too. */
bool tk_render_records(const tk_header *header, const char *text, size_t size, size_t enough,
                       tk_buffer *rendered, tk_report *report);

#endif
