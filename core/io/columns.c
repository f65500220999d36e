#include "core/io/columns.h"

#include "core/bytes.h"
#include "core/system/system.h"

#include <assert.h>

/* A packed matrix has three tables, and two threads may be on either side of a slab's edge. */
enum { SLABS = 6, USUAL_SLAB_BYTES = 1 << 22, TILE = 16 };

typedef struct slab {
    const void *source; /* NULL while it holds nothing */
    uint64_t start, last_use;
    size_t first, width;
    uint8_t items[TK_MOST_COLUMN_BYTES]; /* pages that are never touched take no memory */
} slab;

struct tk_column_cache {
    uint64_t uses;
    slab slabs[SLABS];
};

tk_column_cache *tk_column_cache_new(tk_arena *arena, tk_report *report)
{
    return tk_arena_alloc(arena, 1, sizeof(tk_column_cache), report);
}

static size_t slab_columns(const tk_table *t)
{
    size_t count = TK_MOST_SLAB_COLUMNS;
    while (count > 1 && count * t->rows * t->item_size > USUAL_SLAB_BYTES)
        count /= 2;
    return count;
}

static slab *find_slab(tk_column_cache *cache, const tk_table *t, size_t column, tk_report *report)
{
    size_t first = column - column % slab_columns(t);
    slab *oldest = cache->slabs;
    for (slab *s = cache->slabs; s < cache->slabs + SLABS; s++) {
        if (s->source == t->source && s->start == t->start && s->first == first)
            return s;
        oldest = s->last_use < oldest->last_use ? s : oldest;
    }
    oldest->source = NULL;
    oldest->start = t->start;
    oldest->first = first;
    oldest->width = tk_min(slab_columns(t), t->columns - first);
    for (size_t row = 0; row < t->rows; row++)
        if (!t->read(t, row, first, oldest->width,
                     oldest->items + row * oldest->width * t->item_size, report))
            return NULL;
    oldest->source = t->source;
    return oldest;
}

/* A few rows at a time, so that their lines stay in the CPU's cache. */
static inline void transpose(const uint8_t *from, size_t stride, size_t rows, size_t columns,
                             size_t size, uint8_t *to)
{
    for (size_t top = 0; top < rows; top += TILE)
        for (size_t x = 0; x < columns; x++)
            for (size_t y = top; y < tk_min(top + TILE, rows); y++)
                memcpy(to + (x * rows + y) * size, from + (y * stride + x) * size, size);
}

bool tk_read_columns(tk_column_cache *cache, const tk_table *t, size_t first, size_t count,
                     void *columns, tk_report *report)
{
    assert(t->rows * t->item_size <= TK_MOST_COLUMN_BYTES && first + count <= t->columns);
    tk_lock lock;
    tk_lock_take(&lock, cache);
    size_t done = 0;
    for (slab *s; done < count && (s = find_slab(cache, t, first + done, report));) {
        size_t skipped = first + done - s->first, part = tk_min(count - done, s->width - skipped);
        uint8_t *to = (uint8_t *)columns + done * t->rows * t->item_size;
        if (t->item_size == 2)
            transpose(s->items + skipped * 2, s->width, t->rows, part, 2, to);
        else
            transpose(s->items + skipped * 4, s->width, t->rows, part, 4, to);
        s->last_use = ++cache->uses;
        done += part;
    }
    tk_unlock(&lock);
    return done == count;
}
