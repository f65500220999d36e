/* Open addressing with linear probing. */
#include "core/index.h"

#include "core/bytes.h"
#include "core/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

struct tk_index_slot {
    const char *name;
    uint32_t size;
    uint32_t position;
};

uint64_t tk_index_hash(const void *table, const char *name, size_t size)
{
    return XXH3_64bits_withSeed(name, size, (uintptr_t)table);
}

/* The slot that holds the name, or the empty one where it belongs. */
static struct tk_index_slot *probe(const tk_index *index, const char *name, size_t size)
{
    uint64_t hash = tk_index_hash(index->slots, name, size);
    for (size_t at = (hash >> 32) * index->capacity >> 32;;
         at = at + 1 < index->capacity ? at + 1 : 0) {
        struct tk_index_slot *slot = &index->slots[at];
        if (!slot->name || (slot->size == size && memcmp(slot->name, name, size) == 0))
            return slot;
    }
}

/* A third of the slots stay empty, which keeps the searches short. */
bool tk_index_reserve(tk_index *index, size_t count, tk_report *report)
{
    tk_index larger = {.capacity = count + count / 2 + 2, .count = index->count};
    if (larger.capacity <= index->capacity)
        return true;
    larger.slots = tk_alloc(larger.capacity, sizeof *larger.slots, report);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < index->capacity; i++)
        if (index->slots[i].name)
            *probe(&larger, index->slots[i].name, index->slots[i].size) = index->slots[i];
    free(index->slots);
    *index = larger;
    return true;
}

bool tk_index_add(tk_index *index, const char *name, size_t size, size_t position,
                  tk_report *report)
{
    assert(name && size <= UINT32_MAX && position <= UINT32_MAX);
    if (3 * (index->count + 1) > 2 * index->capacity &&
        !tk_index_reserve(index, tk_max(2 * index->count, 40), report))
        return false;
    struct tk_index_slot *slot = probe(index, name, size);
    if (!slot->name) {
        *slot = (struct tk_index_slot){name, (uint32_t)size, (uint32_t)position};
        index->count++;
    }
    return true;
}

size_t tk_index_find(const tk_index *index, const char *name, size_t size)
{
    const struct tk_index_slot *slot = index->count ? probe(index, name, size) : NULL;
    return slot && slot->name ? slot->position : TK_ABSENT;
}

void tk_index_clear(tk_index *index)
{
    if (index->slots)
        memset(index->slots, 0, index->capacity * sizeof *index->slots);
    index->count = 0;
}

void tk_index_free(tk_index *index)
{
    free(index->slots);
    *index = (tk_index){0};
}
