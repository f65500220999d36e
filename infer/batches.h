/* Running many chunks, a layer at a time.
 *
 * Only the hidden states of a batch are kept. A layer meets them in steps of about TK_STEP_TOKENS,
 * one after another, so its weights come from the disk once for the batch and then from the
 * system's cache. */
#ifndef TK_INFER_BATCHES_H
#define TK_INFER_BATCHES_H

#include "infer/pass.h"
#include "infer/text.h"

#define TK_USUAL_MEMORY (UINT64_C(1) << 30)

/* A step has been through all layers, and `count` chunks from `first` are in the hidden states. */
typedef bool tk_step_handler(void *context, tk_pass *const *passes, float *const *hidden,
                             size_t first, size_t count, tk_report *report);

typedef struct tk_batch_job {
    const tk_network *networks[TK_MAX_MODELS];
    size_t count; /* of those */
    tk_chunks chunks;
    tk_precision precision;
    uint64_t memory; /* 0 for TK_USUAL_MEMORY, or what one chunk needs if that is more */
    tk_observer observer;
    tk_step_handler *end; /* called in the chunks' order; NULL leaves the output head out */
    void *context;
} tk_batch_job;

/* `stage` names the work. */
bool tk_run_batches(const tk_batch_job *job, const char *stage, tk_work *work, tk_report *report);

/* How many chunks of this length make a step. */
size_t tk_step_chunks(tk_chunks chunks);

/* Refuses a `memory` that the user gave, which 0 is not, if one chunk's `size` is more. */
bool tk_check_chunk_fits(size_t length, uint64_t size, uint64_t memory, tk_report *report);

#endif
