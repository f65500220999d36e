/* Running a text forward and backward, for an observer of gradients. */
#ifndef TK_INFER_GRADIENTS_H
#define TK_INFER_GRADIENTS_H

#include "infer/pass.h"
#include "infer/text.h"

typedef struct tk_gradient_job {
    const tk_network *network;
    tk_chunks chunks;
    tk_precision precision;
    tk_observer observer;
    /* These two take the observer's context. The loss counts tokens through all chunks. The other
     * ends a step of `count` tokens from `first`, with the gradient of their embedding's rows. */
    tk_loss_gradient *loss;
    bool (*end)(void *context, size_t first, size_t count, const float *gradient,
                tk_report *report);
} tk_gradient_job;

/* The hidden states of one step wait in a temporary file, so memory does not grow with the depth.
 * `stage` names the work. */
bool tk_run_gradients(const tk_gradient_job *job, const char *stage, tk_work *work,
                      tk_report *report);

#endif
