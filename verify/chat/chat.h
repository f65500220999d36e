/* Checks of how a model chats, which render made-up conversations by its template. A model with no
 * template passes them all. */
#ifndef TK_VERIFY_CHAT_CHAT_H
#define TK_VERIFY_CHAT_CHAT_H

#include "gguf/model.h"
#include "infer/chat/template.h"

/* turns.c. That a plain chat renders, and that the model's turn ends in an end token. */
void tk_check_turns(const tk_header *header, tk_report *report);

/* The prompt for a script of tk_chat_sample's, on an arbitrary day. `variable`, unless NULL, is set
 * to false. */
const char *tk_render_sample(const tk_chat_template *template, const char *script,
                             const char *variable, tk_arena *arena, tk_report *report);

/* markers.c. Warns of markers whose rows of the embedding were never trained. The model must have
 * passed tk_model_check_data. */
void tk_check_markers_trained(const tk_header *header, tk_report *report);

#endif
