/* A model's chat template, which makes a conversation (conversation.h) the prompt that the model's
 * source would get. It has the variables of transformers' apply_chat_template. */
#ifndef TK_INFER_CHAT_TEMPLATE_H
#define TK_INFER_CHAT_TEMPLATE_H

#include "formats/jinja/jinja.h"
#include "gguf/header.h"

typedef struct tk_chat_template tk_chat_template;

/* Whether the file has one in Jinja. llama.cpp also takes a mere name there, such as "chatml". */
bool tk_has_chat_template(const tk_header *header);

/* Whether its source holds this text. */
bool tk_chat_template_has(const tk_header *header, const char *text);

/* Fails with "template.absent" if it has none. */
tk_chat_template *tk_chat_template_open(const tk_header *header, tk_report *report);
void tk_chat_template_free(tk_chat_template *template);

/* Gives the prompt, which ends with the start of the model's turn unless the conversation sets
 * add_generation_prompt to false. It lasts as long as the arena. */
char *tk_chat_render(const tk_chat_template *template, const json_t *conversation,
                     const struct tm *now, size_t *size, tk_arena *arena, tk_report *report);

/* For a caller with variables of its own: the template without transformers', and the Jinja to
 * render. Given tools, that is the one called "tool_use", if there is one. */
tk_chat_template *tk_chat_template_parse(const tk_header *header, tk_report *report);
const tk_jinja *tk_chat_jinja(const tk_chat_template *template, const json_t *conversation);

/* Warns of the conversation's variables that the template never names. */
void tk_chat_warn_of_unused(const tk_chat_template *template, const json_t *conversation,
                            tk_report *report);

#endif
