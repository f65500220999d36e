#include "infer/tokenizer/merge.h"

#include "core/bytes.h"
#include "core/text/text.h"

typedef struct pair {
    float rank;
    uint32_t start, middle, end;
} pair;

typedef struct merging {
    const char *text;
    uint32_t size;
    tk_ranker *ranker;
    const void *context;
    /* By the first byte of a piece: where it ends, or 0 once it is joined to the one before; and
     * where the one before starts. */
    uint32_t *ends, *previous;
    pair *heap;
    size_t pairs;
} merging;

static bool precedes(pair a, pair b)
{
    return a.rank < b.rank || (a.rank == b.rank && a.start < b.start);
}

/* Queues the piece at `start` with the next one, if they may join. */
static void offer(merging *m, uint32_t start)
{
    pair p = {.start = start, .middle = m->ends[start]};
    if (p.middle == m->size)
        return;
    p.end = m->ends[p.middle];
    if (!m->ranker(m->context, m->text + start, p.middle - start, p.end - start, &p.rank))
        return;
    size_t at = m->pairs++;
    for (; at > 0 && precedes(p, m->heap[(at - 1) / 2]); at = (at - 1) / 2)
        m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = p;
}

static pair take_first(merging *m)
{
    pair first = m->heap[0], last = m->heap[--m->pairs];
    size_t at = 0;
    for (size_t child = 1; child < m->pairs; at = child, child = 2 * child + 1) {
        if (child + 1 < m->pairs && precedes(m->heap[child + 1], m->heap[child]))
            child++;
        if (!precedes(m->heap[child], last))
            break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = last;
    return first;
}

static void join(merging *m, pair p)
{
    m->ends[p.start] = p.end;
    m->ends[p.middle] = 0;
    m->previous[p.end] = p.start;
    if (p.start > 0)
        offer(m, m->previous[p.start]);
    offer(m, p.start);
}

const uint32_t *tk_merge(tk_merger *merger, const char *text, uint32_t size, tk_ranker *ranker,
                         const void *context, tk_report *report)
{
    /* Each join takes one pair off the heap and adds at most two. */
    size_t room = 2 * ((size_t)size + 1);
    uint32_t *links = tk_buffer_scratch(&merger->links, room * sizeof *links, report);
    pair *heap = tk_buffer_scratch(&merger->heap, room * sizeof *heap, report);
    if (!links || !heap)
        return NULL;
    merging m = {text, size, ranker, context, links, links + size + 1, heap, 0};
    for (uint32_t at = 0, code; at < size; at = m.ends[at]) {
        m.ends[at] = at + (uint32_t)tk_max(tk_utf8_decode(text + at, size - at, &code), 1);
        m.previous[m.ends[at]] = at;
    }
    for (uint32_t at = 0; at < size; at = m.ends[at])
        offer(&m, at);
    while (m.pairs > 0) {
        pair p = take_first(&m);
        if (m.ends[p.start] == p.middle && m.ends[p.middle] == p.end)
            join(&m, p);
    }
    return m.ends;
}

void tk_merger_free(tk_merger *merger)
{
    tk_buffer_free(&merger->links);
    tk_buffer_free(&merger->heap);
}
