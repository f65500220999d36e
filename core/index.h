/* A hash table from byte strings to positions. The strings are not copied, so they must outlive
 * it. All zeros is an empty table. */
#ifndef TK_CORE_INDEX_H
#define TK_CORE_INDEX_H

#include "core/report/report.h"

#define TK_ABSENT SIZE_MAX

typedef struct tk_index {
    struct tk_index_slot *slots;
    size_t capacity;
    size_t count;
} tk_index;

/* The table's address seeds the hash, so a file cannot be built to collide. */
uint64_t tk_index_hash(const void *table, const char *name, size_t size);

/* A name that is there already keeps its first position. */
bool tk_index_add(tk_index *index, const char *name, size_t size, size_t position,
                  tk_report *report);

/* The name's position, or TK_ABSENT. */
size_t tk_index_find(const tk_index *index, const char *name, size_t size);

/* Makes room for `count` names at once, which takes half the memory that growing to them would. */
bool tk_index_reserve(tk_index *index, size_t count, tk_report *report);

/* Forgets the names but keeps the room, so that adding as many again cannot fail. */
void tk_index_clear(tk_index *index);
void tk_index_free(tk_index *index);

#endif
