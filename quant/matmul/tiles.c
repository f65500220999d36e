/* One thread's part of a product: some rows of weights times up to TK_MAX_COLUMNS columns. It is
 * cut into tiles of a few rows, and a tile is walked along its rows in steps that fit the L1 cache.
 * Each step fetches or converts its weights once, and then multiplies them by every column.
 *
 * With quantized activations, a tile is two bands (integer_tile). GEMM unpacks them to a byte per
 * weight and takes the columns four at a time. Unpacking does not pay for fewer, so leftover
 * columns go to GEMV, which reads the packed weights. Large ternary products
 * are first offered to the lookup tables of lookups.c, and only the columns that those
 * leave are tiled.
 *
 * With float activations, a few columns use dot products (float_tile). Many columns repay
 * transposing the weights into a panel for a BLAS-style kernel (panel_tile). In both cases,
 * quantized weights are decoded to floats on the way. */
#include "quant/matmul/tiles.h"

#include "quant/codec/codec.h"
#include "quant/matmul/bands.h"

#include <assert.h>

enum { PANEL_DEPTH = TK_MAX_GROUP };

/* How many of `count` columns GEMM takes, as a multiple of TK_GEMM_COLUMNS. The last group is
 * padded if that is cheaper than GEMV on each of its columns. If it is the only group, it must also
 * pay for the unpacking, so it needs one more column. */
static size_t gemm_columns(tk_format format, size_t count)
{
    size_t rest = count % TK_GEMM_COLUMNS, fewest = format == TK_FORMAT_PTQ1_0 ? 2 : 3;
    return count - rest + (rest >= fewest + (count == rest) ? TK_GEMM_COLUMNS : 0);
}

/* Multiplies up to TK_TILE_ROWS rows by the quantized columns from `column` on. The last column is
 * repeated to pad a GEMM group. */
static void integer_tile(const tk_products *products, const tk_matrix *w, size_t row, size_t rows,
                         tk_format format, const tk_columns *pass, size_t column)
{
    _Alignas(64) tk_tile_sums sums[TK_MAX_COLUMNS];
    tk_unpacked_band unpacked[TK_GEMM_BANDS];
    tk_staging scratch;
    size_t group = tk_format_about(format).group, columns = pass->count - column;
    size_t by_gemm = gemm_columns(format, columns), all = tk_max(by_gemm, columns);
    bool needs_no_buffer =
        tk_reads_in_place(w->type, w->layout, format) && rows == TK_TILE_ROWS && !by_gemm;
    size_t depth = needs_no_buffer ? w->width : TK_TILE_DEPTH;
    memset(sums, 0, all * sizeof sums[0]);
    if (rows <= TK_BAND)
        memset(&unpacked[1], 0, sizeof unpacked[1]);

    for (size_t first = 0; first < w->width; first += depth) {
        size_t count = tk_min(depth, w->width - first);
        const void *inputs[TK_MAX_COLUMNS];
        for (size_t c = 0; c < all; c++)
            inputs[c] = tk_q8_block_at(pass->inputs[column + tk_min(c, columns - 1)], format,
                                       first / group);
        for (size_t r = 0; r < rows; r += TK_BAND) {
            tk_window at = {row + r, tk_min(TK_BAND, rows - r), first, count};
            tk_band band = tk_band_of(w, at, format, by_gemm ? TK_TILE_ROWS : TK_BAND, scratch);
            tk_band_kernels kernels = tk_kernels_for(products, w, &band, scratch);
            for (size_t c = by_gemm; c < columns; c++)
                kernels.gemv(&band, inputs[c], sums[c] + r);
            if (by_gemm)
                kernels.unpack(&band, &unpacked[r / TK_BAND]);
            if (by_gemm && products->arrange)
                products->arrange(&unpacked[r / TK_BAND], count);
        }
        for (size_t c = 0; c < by_gemm; c += TK_GEMM_COLUMNS)
            products->gemm[format](unpacked, count / group, inputs + c, sums + c);
    }
    /* A full tile has a loop of its own, so that its copies have a constant size. */
    for (size_t c = 0; c < columns && rows == TK_TILE_ROWS; c++)
        memcpy(pass->outputs[column + c] + row, sums[c], sizeof sums[c]);
    for (size_t c = 0; c < columns && rows < TK_TILE_ROWS; c++)
        memcpy(pass->outputs[column + c] + row, sums[c], rows * sizeof(float));
}

/* Adds the dot products of a window of up to TK_DOT_ROWS rows with every column. Its plain rows are
 * at `data`, `stride` bytes apart. The first row stands in for any that are missing. */
static void add_dots(const tk_products *products, const tk_matrix *w, tk_window at,
                     const uint8_t *data, size_t stride, const tk_columns *pass,
                     float (*sums)[TK_DOT_ROWS])
{
    _Alignas(64) float decoded[TK_DOT_ROWS][TK_TILE_DEPTH];
    bool is_float = tk_type_is_float(w->type);
    tk_float_rows rows = {.count = at.count, .ahead = (const uint8_t *)decoded};
    if (is_float)
        rows.ahead = tk_prefetch_address(w, at, at.count == w->width ? TK_DOT_ROWS : TK_TILE_ROWS);
    for (size_t r = 0; r < TK_DOT_ROWS; r++) {
        size_t source = r < at.rows ? r : 0;
        if (!is_float && r < at.rows)
            tk_decode(w->type, data + r * stride, at.count, decoded[r]);
        rows.data[r] = is_float ? data + source * stride : (const uint8_t *)decoded[source];
    }
    for (size_t c = 0, step; c < pass->count; c += step) {
        const void *inputs[TK_DOT_COLUMNS];
        step = pass->count - c >= TK_DOT_COLUMNS ? TK_DOT_COLUMNS : 1;
        for (size_t i = 0; i < step; i++)
            inputs[i] = (const float *)pass->inputs[c + i] + at.first;
        products->dot[is_float ? w->type : TK_F32](&rows, inputs, step, sums + c);
    }
}

/* Multiplies up to TK_TILE_ROWS rows by fewer than TK_FEWEST_PANEL_COLUMNS columns of floats. */
static void float_tile(const tk_products *products, const tk_matrix *w, size_t row, size_t rows,
                       const tk_columns *pass)
{
    float sums[TK_TILE_ROWS / TK_DOT_ROWS][TK_FEWEST_PANEL_COLUMNS][TK_DOT_ROWS];
    tk_staging scratch;
    size_t depth = tk_type_is_float(w->type) && pass->count == 1 ? w->width : TK_TILE_DEPTH;
    for (size_t r = 0; r < rows; r += TK_DOT_ROWS)
        memset(sums[r / TK_DOT_ROWS], 0, pass->count * sizeof sums[0][0]);

    for (size_t first = 0; first < w->width; first += depth) {
        for (size_t r = 0; r < rows; r += TK_BAND) {
            tk_window at = {row + r, tk_min(TK_BAND, rows - r), first,
                            tk_min(depth, w->width - first)};
            size_t stride;
            const uint8_t *data = tk_plain_rows(w, at, scratch, &stride);
            for (size_t i = 0; i < at.rows; i += TK_DOT_ROWS) {
                tk_window part = {at.row + i, tk_min(TK_DOT_ROWS, at.rows - i), first, at.count};
                add_dots(products, w, part, data + i * stride, stride, pass,
                         sums[(r + i) / TK_DOT_ROWS]);
            }
        }
    }
    for (size_t c = 0; c < pass->count; c++)
        for (size_t r = 0; r < rows; r++)
            pass->outputs[c][row + r] = sums[r / TK_DOT_ROWS][c][r % TK_DOT_ROWS];
}

/* Decodes a window of up to TK_PANEL_ROWS / 2 rows, and transposes it into half of a panel. */
static void fill_half_panel(const tk_products *products, const tk_matrix *w, tk_window at,
                            float *panel)
{
    _Alignas(64) float decoded[TK_PANEL_ROWS / 2][PANEL_DEPTH];
    tk_staging scratch;
    if (at.rows < TK_COUNT(decoded) || at.count % 4 != 0)
        memset(decoded, 0, sizeof decoded);
    for (size_t r = 0; r < at.rows; r += TK_BAND) {
        tk_window band = {at.row + r, tk_min(TK_BAND, at.rows - r), at.first, at.count};
        size_t stride;
        const uint8_t *data = tk_plain_rows(w, band, scratch, &stride);
        for (size_t i = 0; i < band.rows; i++)
            tk_decode(w->type, data + i * stride, at.count, decoded[r + i]);
    }
    products->fill_panel(decoded[0], PANEL_DEPTH, at.count, panel);
}

/* Multiplies up to TK_PANEL_ROWS rows by many columns of floats. */
static void panel_tile(const tk_products *products, const tk_matrix *w, size_t row, size_t rows,
                       void (*multiply)(const tk_panel *, const tk_columns *),
                       const tk_columns *pass)
{
    _Alignas(64) float panel[PANEL_DEPTH * TK_PANEL_ROWS];
    for (size_t first = 0; first < w->width; first += PANEL_DEPTH) {
        size_t depth = tk_min(PANEL_DEPTH, w->width - first), half = TK_PANEL_ROWS / 2;
        for (size_t r = 0; r < TK_PANEL_ROWS; r += half)
            fill_half_panel(
                products, w,
                (tk_window){row + r, tk_min(rows - tk_min(rows, r), half), first, depth},
                panel + r);
        multiply(&(tk_panel){panel, TK_PANEL_ROWS, first, depth, row, rows, .adds = first > 0},
                 pass);
    }
}

void tk_multiply_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                      tk_format format, const tk_columns *pass, void *scratch)
{
    assert(first % TK_BAND == 0 && first <= end && end <= w->rows);
    assert(pass->count <= TK_MAX_COLUMNS);
    bool is_float = format == TK_FORMAT_FLOATS;
    bool has_panels =
        format == TK_FORMAT_BFLOATS || (is_float && pass->count >= TK_FEWEST_PANEL_COLUMNS);
    for (size_t c = 0; w->width == 0 && c < pass->count; c++)
        memset(pass->outputs[c] + first, 0, (end - first) * sizeof(float));
    size_t done = scratch ? tk_table_columns(products, format, end - first, pass->count) : 0;
    if (done > 0 && !tk_multiply_by_tables(products, w, first, end, format, pass, done, scratch))
        done = 0;
    for (size_t row = first, rows; row < end && w->width > 0 && done < pass->count; row += rows) {
        rows = tk_min(has_panels ? TK_PANEL_ROWS : TK_TILE_ROWS, end - row);
        if (format == TK_FORMAT_BFLOATS) /* a pair of weights is moved about as one float */
            panel_tile(products, &(tk_matrix){TK_F32, NULL, w->data, w->width / 2, w->rows}, row,
                       rows, products->multiply_bfloats, pass);
        else if (has_panels)
            panel_tile(products, w, row, rows, products->multiply_panel, pass);
        else if (is_float)
            float_tile(products, w, row, rows, pass);
        else
            integer_tile(products, w, row, rows, format, pass, done);
    }
}
