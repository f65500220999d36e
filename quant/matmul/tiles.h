/* What the matmul files share: the inside of tk_activations, and one thread's share of a product.
 */
#ifndef TK_QUANT_MATMUL_TILES_H
#define TK_QUANT_MATMUL_TILES_H

#include "core/memory.h"
#include "quant/matmul/matmul.h"
#include "quant/matmul/products.h"

struct tk_activations {
    tk_precision precision;
    tk_format format;
    tk_batch shape; /* without its values */
    char *data;     /* each column is floats, or a run of tk_rounded */
    size_t column_size;
    tk_buffer room;
};

/* Multiplies the rows of the first plane from `first`, a multiple of TK_BAND, up to `end`. With
 * tk_table_room bytes on a cache line, and at most TK_TABLE_ROWS rows, it may use tables. */
void tk_multiply_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                      tk_format format, const tk_columns *pass, void *room);

/* Rows that share tables. More would repay them better, but overflow the L2 cache. */
enum { TK_TABLE_ROWS = 2048 };

/* How many of the columns are faster through tables than multiplied, counted from the first. */
size_t tk_table_columns(const tk_products *products, tk_format format, size_t rows, size_t columns);
size_t tk_table_room(size_t rows, size_t columns);

/* Makes the outputs of those. Returns false, having made none, if the rows have a level +2. */
bool tk_look_up_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                     tk_format format, const tk_columns *pass, size_t columns, void *room);

/* How many of its rows each task of a product should have for tables' sake, or 0 if they are of no
 * use. The product has at least `tasks`. */
size_t tk_table_task_rows(tk_format format, size_t rows, size_t columns, size_t tasks);

/* tk_matmul_slice for so many rows, which may keep room for tables in the buffer. */
bool tk_matmul_slice_in(tk_buffer *room, const tk_matrix *w, const tk_activations *x, float *y,
                        size_t stride, tk_report *report);

#endif
