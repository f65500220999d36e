/* The tokens that a chat template puts between messages, so that a model can write both sides. */
#ifndef TK_INFER_CHAT_FRAME_H
#define TK_INFER_CHAT_FRAME_H

#include "infer/text.h"

/* Each is one chunk, and is not empty. The last two begin by ending the message before them. */
typedef struct tk_chat_frame {
    tk_chunks opening;     /* up to the user's first message, with any start token */
    tk_chunks to_answer;   /* from the end of a question to where the model begins */
    tk_chunks to_question; /* from the end of an answer to the next question */
} tk_chat_frame;

/* Gives all zeros if the model has no template that renders a plain chat. Fails only if the system
 * does. */
bool tk_find_chat_frame(const tk_network *network, const tk_vocabulary *vocabulary,
                        tk_chat_frame *frame, tk_arena *arena, tk_report *report);

#endif
