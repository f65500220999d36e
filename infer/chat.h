/* A conversation as the prompt that the model's source would get: rendered by its chat template,
 * with the variables of transformers' apply_chat_template. */
#ifndef TK_INFER_CHAT_H
#define TK_INFER_CHAT_H

#include "core/text/json.h"
#include "gguf/header.h"

#include <time.h>

/* A conversation is a JSON object of a template's variables, with at least "messages". These give
 * one, which the caller owns: from a file that holds that object or just the list of messages, or
 * from one message of a user's. */
json_t *tk_chat_read(const char *path, tk_report *report);
json_t *tk_chat_of_question(const char *question, tk_report *report);

/* Gives the prompt, which ends with the start of the model's turn unless the conversation sets
 * add_generation_prompt to false. It lasts as long as the arena. With tools, a template called
 * "tool_use" is preferred. A variable that the template never names gets a warning. */
const char *tk_chat_render(const tk_header *header, const json_t *conversation,
                           const struct tm *now, size_t *size, tk_arena *arena, tk_report *report);

#endif
