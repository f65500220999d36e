/* A conversation is a JSON object of a chat template's variables, with at least "messages". The
 * caller owns each one that these functions give. */
#ifndef TK_INFER_CHAT_CONVERSATION_H
#define TK_INFER_CHAT_CONVERSATION_H

#include "core/text/json.h"

/* From a file that holds that object, or just the list of messages. */
json_t *tk_chat_read(const char *path, tk_report *report);

/* Fails unless it has messages with roles, and no option that would go unheeded. */
bool tk_chat_check(const json_t *conversation, const char *path, tk_report *report);

/* One message of a user's. */
json_t *tk_chat_of_question(const char *question, tk_report *report);

/* A made-up conversation, for trying a template. No text in it is a part of another, so each can be
 * found in the prompt. The script has a word for each message, in which
 *
 *     s, u and r   make it the system's, the user's, or a tool's result;
 *     a, t and c   make it the model's, with an answer, with reasoning, and with a call of a tool;
 *     0            leaves its calls without arguments.
 *
 * Before the words, each "+" offers a tool, with quotes in its description if a quote follows; and
 * "~" puts white space around every text. So
 * "+ u tc r" is a question, a call that was reasoned about, and its result. */
json_t *tk_chat_sample(const char *script, tk_report *report);

/* How its questions and its answers begin, and the first tool that it offers and calls. */
#define TK_SAMPLE_QUESTION "Tell me about café"
#define TK_SAMPLE_ANSWER "Here is answer"
#define TK_SAMPLE_TOOL "look_up_weather"

#endif
