/* Presenting weights of any type and layout to the kernels, a band at a time. See bands.c. */
#ifndef TK_QUANT_MATMUL_BANDS_H
#define TK_QUANT_MATMUL_BANDS_H

#include "quant/matmul/matmul.h"
#include "quant/matmul/products.h"

enum { TK_TILE_ROWS = TK_GEMM_BANDS * TK_BAND };

/* A buffer for TK_TILE_DEPTH weights of each row of a band. It is sized for Q8_0, the largest type
 * that has an interleaved layout or an integer kernel. */
typedef uint8_t tk_staging[TK_BAND * (TK_TILE_DEPTH / 32 * 34)];

/* A rectangle of a matrix: up to TK_BAND rows from `row`, and `count` weights of each from `first`.
 * A window that needs a tk_staging has at most TK_TILE_DEPTH weights in a row. */
typedef struct tk_window {
    size_t row, rows;
    size_t first, count;
} tk_window;

/* Whether the kernels of `format` can read this type and layout without conversion. */
bool tk_reads_in_place(tk_type type, const tk_layout *layout, tk_format format);

/* What to prefetch while a window is multiplied, since the hardware prefetcher does not follow many
 * rows at once. As the window moves along its band, these addresses run in order through the band
 * that is `lead` rows further down. */
const uint8_t *tk_prefetch_address(const tk_matrix *w, tk_window at, size_t lead);

/* Prefetches a window itself, ignoring any rows past the end of the matrix. */
void tk_prefetch_window(const tk_matrix *w, tk_window at);

/* The window as plain rows, `*row_size` bytes apart: in place, or deinterleaved into `scratch`. */
const uint8_t *tk_plain_rows(const tk_matrix *w, tk_window at, tk_staging scratch,
                             size_t *row_size);

/* The window as a full band in `format`: in place, or converted exactly into plain rows in
 * `scratch`, with zeros for any missing rows. `lead` is as in tk_prefetch_address. */
tk_band tk_band_of(const tk_matrix *w, tk_window at, tk_format format, size_t lead,
                   tk_staging scratch);

/* The kernels that read a band from tk_band_of. */
static inline tk_band_kernels tk_kernels_for(const tk_products *products, const tk_matrix *w,
                                             const tk_band *band, const uint8_t *scratch)
{
    return products->unpackers[w->type].gemv
               ? products->unpackers[w->type]
               : products->stored[tk_format_of(w->type)][w->layout && band->data != scratch];
}

#endif
