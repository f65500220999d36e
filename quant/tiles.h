/* What the matmul files share: the inside of tk_activations, and one thread's share of a product.
 */
#ifndef TK_QUANT_TILES_H
#define TK_QUANT_TILES_H

#include "core/memory.h"
#include "quant/products.h"
#include "ternkit/quant/matmul.h"

struct tk_activations {
    tk_precision precision;
    tk_format format;
    tk_batch shape; /* without its values */
    char *data;     /* each column is floats, or a run of tk_rounded */
    size_t column_size;
    tk_buffer room;
};

/* Columns that meet the weights in one pass. They stay in L2, and repay the unpacking. */
enum { TK_PASS_COLUMNS = 64 };

typedef struct tk_columns {
    size_t count;
    const void *inputs[TK_PASS_COLUMNS];
    float *outputs[TK_PASS_COLUMNS]; /* where row 0 goes */
} tk_columns;

/* Multiplies the rows of the first plane from `first`, a multiple of TK_BAND, up to `end`. */
void tk_multiply_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                      tk_format format, const tk_columns *pass);

#endif
