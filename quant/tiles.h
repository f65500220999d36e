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

/* Multiplies the rows of the first plane from `first`, a multiple of TK_BAND, up to `end`. */
void tk_multiply_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                      tk_format format, const tk_columns *pass);

#endif
