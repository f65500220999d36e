/* A hash table from byte strings to positions. It borrows the strings. All zeros is empty. */
#ifndef TK_CORE_INDEX_H
#define TK_CORE_INDEX_H

#include "core/report/report.h"

#define TK_ABSENT SIZE_MAX

typedef struct tk_index {
    struct tk_index_slot *slots;
    size_t capacity;
    size_t count;
} tk_index;

/* A name that is there already keeps its first position. */
bool tk_index_add(tk_index *index, const char *name, size_t size, size_t position,
                  tk_report *report);

/* The name's position, or TK_ABSENT. */
size_t tk_index_find(const tk_index *index, const char *name, size_t size);

/* Forgets the names but keeps the room, so that adding as many again cannot fail. */
/* Makes room for `count` names at once, where growing would take twice the memory. */
bool tk_index_reserve(tk_index *index, size_t count, tk_report *report);

void tk_index_clear(tk_index *index);
void tk_index_free(tk_index *index);

#endif
