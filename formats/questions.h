/* Multiple-choice questions in JSON Lines. docs/measure.md has the forms. */
#ifndef TK_FORMATS_QUESTIONS_H
#define TK_FORMATS_QUESTIONS_H

#include "core/memory.h"

enum { TK_MAX_CHOICES = 26 };

/* The texts are UTF-8, and only the prompt may be empty. */
typedef struct tk_question {
    size_t line;
    const char *prompt;
    const char *choices[TK_MAX_CHOICES];
    size_t choice_count, answer;
} tk_question;

typedef struct tk_questions {
    const tk_question *items;
    size_t count; /* at least 1 */
} tk_questions;

/* They last as long as the arena. `path` is for messages. */
bool tk_parse_questions(const char *text, size_t size, const char *path, tk_questions *questions,
                        tk_arena *arena, tk_report *report);

#endif
