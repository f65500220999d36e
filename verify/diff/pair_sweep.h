/* Reads two tensors of one shape side by side, a chunk at a time and on all threads, and adds up
 * what a visitor measures in each chunk. The sums do not depend on the number of threads. */
#ifndef TK_VERIFY_DIFF_PAIR_SWEEP_H
#define TK_VERIFY_DIFF_PAIR_SWEEP_H

#include "core/compute/work.h"
#include "hadamard/transform.h"
#include "verify/diff/difference.h"

/* Each thread's readers and buffers, which are reused from one pair of tensors to the next. */
typedef struct tk_pair_sweep tk_pair_sweep;

tk_pair_sweep *tk_pair_sweep_new(tk_work *work, tk_report *report);
void tk_pair_sweep_free(tk_pair_sweep *sweep);

typedef struct tk_pair_chunk tk_pair_chunk;

/* Fills in chunk->sums. */
typedef bool tk_pair_visitor(void *context, tk_pair_chunk *chunk, tk_report *report);

typedef struct tk_pair_pass {
    const tk_tensor *tensors[TK_SIDES]; /* of types that can be decoded */
    /* The rotations that tk_pair_decode undoes. Leave them zero to get the weights as stored. */
    tk_basis bases[TK_SIDES];
    size_t width;      /* how many weights are decoded at once: one row, if either is unfolded */
    size_t chunk_rows; /* a chunk has this many times `width` weights */
    size_t samples;   /* if not 0, visit only this many chunks, spread from the first to the last */
    bool stops_early; /* end the pass as soon as a chunk has sums.count > 0 */
    bool counts_as_work; /* advance the work by the tested tensor's bytes that are read */
    tk_pair_visitor *visit;
    void *context;
} tk_pair_pass;

struct tk_pair_chunk {
    const tk_pair_pass *pass;
    uint64_t first; /* the index of its first weight */
    size_t count;
    const uint8_t *blocks[TK_SIDES]; /* as from tk_read_blocks */
    float *floats[TK_SIDES];         /* where tk_pair_decode writes */
    float *scratch;
    tk_difference sums;
};

bool tk_sweep_pair(tk_pair_sweep *sweep, const tk_pair_pass *pass, tk_difference *total,
                   tk_report *report);

/* Decodes and unfolds pass->width weights of each side, from weight `at` of the chunk. Returns how
 * many there were, which is fewer at the end of the tensors. */
size_t tk_pair_decode(tk_pair_chunk *chunk, size_t at);

#endif
