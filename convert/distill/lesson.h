/* One step of distillation: what the teacher predicts on some chunks, and what the student's scales
 * learn from that. */
#ifndef TK_CONVERT_DISTILL_LESSON_H
#define TK_CONVERT_DISTILL_LESSON_H

#include "convert/distill/scales.h"
#include "infer/gradients.h"
#include "infer/predict.h"
#include "infer/text.h"

/* Takes the guesses after `count` tokens, from token `first` of the chunks. */
typedef bool tk_guess_taker(void *context, size_t first, size_t count,
                            const tk_best_guesses *guesses, tk_report *report);

bool tk_ask_teacher(const tk_network *teacher, tk_chunks chunks, tk_precision precision,
                    tk_guess_taker *take, void *context, tk_work *work, tk_report *report);

/* Set the first two members, and leave the rest zeros. Its steps must be of one shape, and have one
 * report. Free the room after use. */
typedef struct tk_lesson {
    tk_scales *scales;
    tk_precision precision;
    tk_gradient_room room;

    /* For each token of the step that is running. */
    const uint32_t *ids;
    const tk_best_guesses *guesses;
    float *losses;
} tk_lesson;

/* The loss of a token is the KL divergence from the teacher, over its best guesses and one more
 * outcome for all other tokens. This adds the gradient of their sum to the scales', and gives their
 * mean. */
bool tk_study(tk_lesson *lesson, tk_chunks chunks, const tk_best_guesses *guesses, double *loss,
              tk_report *report);

#endif
