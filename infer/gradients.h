/* Running a text forward and backward, for an observer of gradients. */
#ifndef TK_INFER_GRADIENTS_H
#define TK_INFER_GRADIENTS_H

#include "core/io/file.h"
#include "infer/pass.h"
#include "infer/text.h"

/* The memory and the temporary file of a run. All zeros is an empty one. */
typedef struct tk_gradient_room {
    tk_pass *pass;
    tk_file *store; /* has the states that go into each half of each layer */
    float *hidden, *gradient;
} tk_gradient_room;

/* Leaves it empty. */
void tk_gradient_room_free(tk_gradient_room *room);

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
    /* NULL, or where to keep the room for later runs, which may differ only in their tokens. */
    tk_gradient_room *room;
} tk_gradient_job;

/* The hidden states of one step wait in a temporary file, so memory does not grow with the depth.
 * `stage` names the work. */
bool tk_run_gradients(const tk_gradient_job *job, const char *stage, tk_work *work,
                      tk_report *report);

#endif
