/* Reading the columns of tables that are stored row by row.
 *
 * A column alone would take a read for every row. So a cache holds a few slabs, each of some
 * neighbouring columns of one table, and is shared by all threads and all tables. */
#ifndef TK_CORE_IO_COLUMNS_H
#define TK_CORE_IO_COLUMNS_H

#include "core/memory.h"

enum { TK_MOST_COLUMN_BYTES = 1 << 23, TK_MOST_SLAB_COLUMNS = 2048 };

typedef struct tk_table tk_table;

struct tk_table {
    /* Reads up to TK_MOST_SLAB_COLUMNS items of a row. One thread at a time calls it. */
    bool (*read)(const tk_table *table, uint64_t row, uint64_t first, size_t count, void *items,
                 tk_report *report);
    const void *source; /* these two are for `read`, and tell one table from another */
    uint64_t start;
    size_t rows, columns;
    size_t item_size; /* 2 or 4; a column has at most TK_MOST_COLUMN_BYTES */
};

typedef struct tk_column_cache tk_column_cache;

/* It lasts as long as the arena. */
tk_column_cache *tk_column_cache_new(tk_arena *arena, tk_report *report);

/* Gives `count` columns from `first`, one after another. */
bool tk_read_columns(tk_column_cache *cache, const tk_table *table, size_t first, size_t count,
                     void *columns, tk_report *report);

#endif
