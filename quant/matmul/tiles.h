/* What the matmul files share: the inside of tk_activations, and the two ways to compute one
 * thread's part of a product, by tiles (tiles.c) and by lookup tables (lookups.c). */
#ifndef TK_QUANT_MATMUL_TILES_H
#define TK_QUANT_MATMUL_TILES_H

#include "core/memory.h"
#include "quant/matmul/matmul.h"
#include "quant/matmul/products.h"

struct tk_activations {
    tk_precision precision;
    tk_format format;
    tk_batch shape;     /* without its values */
    char *data;         /* each column is an array of floats or of tk_q8_block */
    size_t column_size; /* in bytes */
    tk_buffer memory;   /* which holds `data` */
};

/* With fewer columns of floats, transposing the weights does not pay. */
enum { TK_FEWEST_PANEL_COLUMNS = 8 };

/* Multiplies rows `first` to `end` - 1 of the first plane by the columns of `pass`. `first` is a
 * multiple of TK_BAND. `scratch` is NULL, or tk_table_scratch_size bytes aligned to 64, which
 * allows lookup tables. */
void tk_multiply_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                      tk_format format, const tk_columns *pass, void *scratch);

/* The most rows that share a table. More would amortize it better, but overflow the L2 cache. */
enum { TK_TABLE_ROWS = 2048 };

/* How many of the columns, counted from the first, are faster by lookup tables than by GEMM. */
size_t tk_table_columns(const tk_products *products, tk_format format, size_t rows, size_t columns);

size_t tk_table_scratch_size(size_t rows, size_t columns);

/* tk_multiply_rows by lookup tables, for the first `columns` columns. If a weight has level +2, it
 * returns false and writes no output. */
bool tk_multiply_by_tables(const tk_products *products, const tk_matrix *w, size_t first,
                           size_t end, tk_format format, const tk_columns *pass, size_t columns,
                           void *scratch);

/* The rows per task that suit lookup tables, or 0 if tables would not pay. It aims for a number of
 * tasks that is a multiple of `tasks`, so that the threads get equal work. */
size_t tk_table_task_rows(tk_format format, size_t rows, size_t columns, size_t tasks);

/* tk_matmul_slice, but able to use lookup tables, for which it grows `scratch`. That may be
 * NULL. */
bool tk_matmul_slice_with_scratch(tk_buffer *scratch, const tk_matrix *w, const tk_activations *x,
                                  float *y, size_t stride, tk_report *report);

#endif
