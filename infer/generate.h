/* Writing text, a token at a time, with a cache. */
#ifndef TK_INFER_GENERATE_H
#define TK_INFER_GENERATE_H

#include "infer/pass.h"
#include "infer/text.h"

typedef struct tk_generation {
    tk_chunks prompts;  /* one sequence goes on from each; they are not empty */
    size_t count;       /* of tokens to add */
    double temperature; /* 0 takes the likeliest token */
    double min_p; /* a token with less than this share of the likeliest's chance is never drawn */
    uint64_t seed;
    tk_precision precision;
    /* Gets each sequence's next token, and may put another in its place. It may set `*is_done`, and
     * fails the job with false. */
    bool (*take)(void *context, uint32_t *ids, bool *is_done, tk_report *report);
    void *context;
} tk_generation;

/* It advances the work by tk_pass_bytes for each token and each step of the prompts. */
bool tk_generate(const tk_network *network, const tk_generation *job, tk_work *work,
                 tk_report *report);

#endif
