/* Answering multiple-choice questions, as lm-evaluation-harness does: by how likely each choice is
 * as the question's continuation. */
#ifndef TK_INFER_CHOICES_H
#define TK_INFER_CHOICES_H

#include "formats/questions.h"
#include "infer/batches.h"

/* What one model takes for the answer to one question. */
typedef struct tk_pick {
    double logprobs[TK_MAX_CHOICES];
    size_t likeliest;
    size_t
        per_byte; /* the likeliest for its length, since a long choice is unlikely for that alone */
} tk_pick;

/* Of `job`, it uses the networks, the precision and the memory. `picks` gets one for each question,
 * model after model. */
bool tk_answer_questions(const tk_batch_job *job, tk_questions questions, tk_pick *picks,
                         tk_work *work, tk_report *report);

#endif
