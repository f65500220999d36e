/* A sum of floats depends on the order of its terms. So the chunks are divided into a fixed number
 * of stripes, one thread sums each stripe from its start, and the stripes are merged in order. */
#include "verify/diff/pair_sweep.h"

#include "core/bytes.h"
#include "core/memory.h"
#include "quant/source.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { STRIPES = TK_MAX_THREADS };

typedef struct worker {
    tk_reader *readers[TK_SIDES];
    tk_buffer floats;
} worker;

struct tk_pair_sweep {
    tk_work *work;
    worker workers[TK_MAX_THREADS];

    /* The pass under way. */
    const tk_pair_pass *pass;
    uint64_t chunks, visits, visits_per_stripe;
    atomic_bool stopped;
    tk_difference stripes[STRIPES];
};

tk_pair_sweep *tk_pair_sweep_new(tk_work *work, tk_report *report)
{
    tk_pair_sweep *sweep = tk_alloc(1, sizeof *sweep, report);
    if (!sweep)
        return NULL;
    sweep->work = work;
    for (worker *w = sweep->workers; w < sweep->workers + tk_work_threads(work); w++) {
        if (!(w->readers[TK_TESTED] = tk_reader_new(report)) ||
            !(w->readers[TK_REFERENCE] = tk_reader_new(report))) {
            tk_pair_sweep_free(sweep);
            return NULL;
        }
    }
    return sweep;
}

void tk_pair_sweep_free(tk_pair_sweep *sweep)
{
    for (size_t i = 0; sweep && i < TK_MAX_THREADS; i++) {
        tk_reader_free(sweep->workers[i].readers[TK_TESTED]);
        tk_reader_free(sweep->workers[i].readers[TK_REFERENCE]);
        tk_buffer_free(&sweep->workers[i].floats);
    }
    free(sweep);
}

static bool read_chunk(worker *w, uint64_t index, tk_pair_chunk *chunk, tk_report *report)
{
    const tk_pair_pass *pass = chunk->pass;
    size_t width = pass->width, weights = pass->chunk_rows * width;
    chunk->first = index * weights;
    chunk->count = tk_min(weights, pass->tensors[TK_TESTED]->count - chunk->first);
    chunk->sums.compared = chunk->count;
    chunk->scratch = tk_buffer_scratch(&w->floats, (1 + TK_SIDES) * width * sizeof(float), report);
    if (!chunk->scratch)
        return false;
    for (size_t side = 0; side < TK_SIDES; side++) {
        chunk->floats[side] = chunk->scratch + (1 + side) * width;
        chunk->blocks[side] = tk_read_blocks(w->readers[side], pass->tensors[side], chunk->first,
                                             chunk->count, report);
        if (!chunk->blocks[side])
            return false;
    }
    return true;
}

static bool run_stripe(void *context, uint64_t stripe, unsigned thread, tk_report *report)
{
    tk_pair_sweep *s = context;
    const tk_pair_pass *pass = s->pass;
    tk_difference sums = {0};
    uint64_t first = stripe * s->visits_per_stripe;
    for (uint64_t i = first; i < tk_min(first + s->visits_per_stripe, s->visits) && !s->stopped;
         i++) {
        uint64_t index = s->visits == s->chunks ? i : i * (s->chunks - 1) / (s->visits - 1);
        tk_pair_chunk chunk = {pass};
        if (!read_chunk(&s->workers[thread], index, &chunk, report) ||
            !pass->visit(pass->context, &chunk, report))
            return false;
        tk_difference_merge(&sums, &chunk.sums);
        if (pass->stops_early && sums.count > 0)
            s->stopped = true;
        uint64_t size = tk_type_size(pass->tensors[TK_TESTED]->type, chunk.count);
        if (!tk_work_advance(s->work, pass->counts_as_work ? size : 0, report))
            return false;
    }
    s->stripes[stripe] = sums;
    return true;
}

bool tk_sweep_pair(tk_pair_sweep *sweep, const tk_pair_pass *pass, tk_difference *total,
                   tk_report *report)
{
    uint64_t count = pass->tensors[TK_TESTED]->count;
    assert(count > 0 && count == pass->tensors[TK_REFERENCE]->count);
    assert(pass->width > 0 && pass->chunk_rows > 0 && pass->samples != 1);
    sweep->pass = pass;
    sweep->chunks = tk_divide_up(count, pass->chunk_rows * pass->width);
    sweep->visits = pass->samples ? tk_min(pass->samples, sweep->chunks) : sweep->chunks;
    sweep->visits_per_stripe = tk_divide_up(sweep->visits, STRIPES);
    sweep->stopped = false;
    uint64_t stripes = tk_divide_up(sweep->visits, sweep->visits_per_stripe);
    if (!tk_parallel(sweep->work, stripes, run_stripe, sweep, report))
        return false;
    *total = (tk_difference){0};
    for (uint64_t i = 0; i < stripes; i++)
        tk_difference_merge(total, &sweep->stripes[i]);
    return true;
}

size_t tk_pair_decode(tk_pair_chunk *chunk, size_t at)
{
    const tk_pair_pass *pass = chunk->pass;
    size_t count = tk_min(pass->width, chunk->count - at);
    for (size_t side = 0; side < TK_SIDES; side++) {
        tk_type type = pass->tensors[side]->type;
        tk_decode(type, chunk->blocks[side] + tk_type_size(type, at), count, chunk->floats[side]);
        tk_unfold_rows(&pass->bases[side], chunk->floats[side], 1, chunk->scratch);
    }
    return count;
}
