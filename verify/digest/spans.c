/* Hashes spans of files, reading them once however many digests are wanted.
 *
 * A hash takes its bytes in order, so one hash cannot be shared among threads. But different hashes
 * can run side by side, and so can the reading. The spans are laid end to end and cut into windows.
 * In each round, every hash is a task that takes in the window that was read last, while further
 * tasks each read a slice of the next window. */
#include "verify/digest/hashing.h"

#include "core/bytes.h"

enum { SLICE = 1 << 18, WINDOW = 16 * SLICE };

/* A running hash: over all spans, or started afresh for each. */
typedef struct lane {
    tk_hasher *hasher;
    tk_digest *digests;
    bool per_span;
    size_t span; /* the one that it is in, if per_span */
} lane;

typedef struct pipeline {
    const tk_span *spans;
    uint64_t *ends; /* of each span, when they are laid end to end */
    size_t count;
    lane lanes[2 * TK_DIGEST_KINDS];
    size_t lane_count;
    uint8_t *ready, *filling;
    uint64_t start, middle, end; /* `ready` holds start to middle, and `filling` middle to end */
} pipeline;

static size_t span_holding(const pipeline *p, uint64_t offset)
{
    size_t low = 0, high = p->count;
    while (low < high) {
        size_t half = low + (high - low) / 2;
        if (p->ends[half] <= offset)
            low = half + 1;
        else
            high = half;
    }
    return low;
}

static bool read_slice(const pipeline *p, uint64_t slice, tk_report *report)
{
    uint64_t at = p->middle + slice * SLICE, end = tk_min(at + SLICE, p->end);
    for (size_t i = span_holding(p, at); at < end; i++) {
        const tk_span *span = &p->spans[i];
        uint64_t left = p->ends[i] - at, size = tk_min(left, end - at);
        if (!tk_file_read(span->file, span->position + span->size - left,
                          p->filling + (at - p->middle), size, report))
            return false;
        at += size;
    }
    return true;
}

static bool hash_window(const pipeline *p, lane *l, tk_report *report)
{
    uint64_t at = p->start;
    for (; l->per_span && l->span < p->count && p->ends[l->span] <= p->middle; l->span++) {
        if (!tk_hasher_add(l->hasher, p->ready + (at - p->start), p->ends[l->span] - at, report) ||
            !tk_hasher_finish(l->hasher, &l->digests[l->span], report))
            return false;
        at = p->ends[l->span];
    }
    return tk_hasher_add(l->hasher, p->ready + (at - p->start), p->middle - at, report);
}

/* The long tasks come first, so that the short ones even out the round. */
static bool do_task(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker;
    pipeline *p = context;
    return item < p->lane_count ? hash_window(p, &p->lanes[item], report)
                                : read_slice(p, item - p->lane_count, report);
}

static bool run_rounds(pipeline *p, uint64_t total, tk_work *work, tk_report *report)
{
    do {
        uint8_t *filled = p->filling;
        p->filling = p->ready;
        p->ready = filled;
        p->start = p->middle;
        p->middle = p->end;
        p->end = tk_min(p->end + WINDOW, total);
        uint64_t tasks = p->lane_count + tk_divide_up(p->end - p->middle, SLICE);
        if (!tk_parallel(work, tasks, do_task, p, report) ||
            !tk_work_advance(work, p->middle - p->start, report))
            return false;
    } while (p->middle < total);

    for (const lane *l = p->lanes; l < p->lanes + p->lane_count; l++)
        if (!l->per_span && !tk_hasher_finish(l->hasher, l->digests, report))
            return false;
    return true;
}

static bool add_lane(pipeline *p, tk_digest_kind kind, tk_digest *digests, bool per_span,
                     tk_report *report)
{
    if (!digests)
        return true;
    tk_hasher *hasher = tk_hasher_new(kind, report);
    p->lanes[p->lane_count++] = (lane){hasher, digests, per_span};
    return hasher != NULL;
}

bool tk_hash_spans(const tk_span *spans, size_t count, const tk_span_digests *digests,
                   tk_work *work, tk_report *report)
{
    static const tk_digest_kind slowest_first[] = {TK_DIGEST_UUID, TK_DIGEST_SHA256, TK_DIGEST_SHA1,
                                                   TK_DIGEST_XXH64};
    tk_arena arena = {0};
    pipeline p = {spans, tk_arena_alloc(&arena, count, sizeof *p.ends, report), count};
    uint64_t total = 0;
    for (size_t i = 0; p.ends && i < count; i++)
        p.ends[i] = total += spans[i].size;
    p.ready = tk_arena_alloc(&arena, tk_min(total, WINDOW), 1, report);
    p.filling = tk_arena_alloc(&arena, tk_min(total, WINDOW), 1, report);

    bool ok = p.ends && p.ready && p.filling;
    for (size_t i = 0; ok && i < TK_COUNT(slowest_first); i++) {
        tk_digest_kind kind = slowest_first[i];
        ok = add_lane(&p, kind, digests->whole[kind], false, report) &&
             add_lane(&p, kind, digests->each[kind], true, report);
    }
    ok = ok && run_rounds(&p, total, work, report);

    for (size_t i = 0; i < p.lane_count; i++)
        tk_hasher_free(p.lanes[i].hasher);
    tk_arena_free(&arena);
    return ok;
}
