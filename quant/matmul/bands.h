/* Bringing weights of any type and layout to the kernels, a band at a time. */
#ifndef TK_QUANT_MATMUL_BANDS_H
#define TK_QUANT_MATMUL_BANDS_H

#include "quant/matmul/matmul.h"
#include "quant/matmul/products.h"

enum { TK_TILE_ROWS = TK_GEMM_BANDS * TK_BAND };

/* A span of a band in Q8_0, the largest type that has a layout or an integer kernel. */
typedef uint8_t tk_staging_room[TK_BAND * (TK_SPAN / 32 * 34)];

/* Up to TK_BAND rows from `row`, and `count` weights of each from `first`. */
typedef struct tk_window {
    size_t row, rows;
    size_t first, count;
} tk_window;

bool tk_reads_in_place(tk_type type, const tk_layout *layout, tk_format format);

/* What to prefetch beside a window, since hardware does not foresee a walk through many rows. The
 * windows of one band, put together, give the bytes of the band `lead` rows further down. */
const uint8_t *tk_ahead_of(const tk_matrix *w, tk_window at, size_t lead);

/* For a walk down one span of many rows. It does nothing past the last. */
void tk_prefetch_window(const tk_matrix *w, tk_window at);

/* The window as plain blocks: in place, or in `room` if it has a layout to undo. */
const uint8_t *tk_plain_rows(const tk_matrix *w, tk_window at, tk_staging_room room,
                             size_t *row_size);

/* The window as a whole band in `format`, changing no value: in place, or as plain rows in `room`.
 */
tk_band tk_band_of(const tk_matrix *w, tk_window at, tk_format format, size_t lead,
                   tk_staging_room room);

static inline bool tk_band_is_interleaved(const tk_matrix *w, const tk_band *band,
                                          const uint8_t *room)
{
    return w->layout && band->data != room;
}

#endif
