/* One thread's share of a product: cuts it into tiles, and brings each to a kernel. */
#include "quant/matmul/tiles.h"

#include "quant/codec/codec.h"
#include "quant/matmul/bands.h"

enum {
    PANEL_DEPTH = TK_MAX_GROUP,
    FEWEST_PANEL_COLUMNS = 8, /* that repay transposing the weights */
};

/* How many columns GEMM takes. It fills a last group up where GEMV on each would be dearer. A lone
 * group must repay the unpacking too, so it needs a column more. */
static size_t gemm_columns(tk_format format, size_t count)
{
    size_t rest = count % TK_GEMM_COLUMNS, fewest = format == TK_FORMAT_PTQ1_0 ? 2 : 3;
    return count - rest + (rest >= fewest + (count == rest) ? TK_GEMM_COLUMNS : 0);
}

/* Up to TK_TILE_ROWS rows, with the columns from `column` on. */
static void integer_tile(const tk_products *products, const tk_matrix *w, size_t row, size_t rows,
                         tk_format format, const tk_columns *pass, size_t column)
{
    const tk_integer_kernels *kernels = &products->integer[format];
    _Alignas(64) tk_tile_sums sums[TK_PASS_COLUMNS];
    tk_strip strips[TK_GEMM_BANDS];
    tk_staging_room room;
    size_t group = tk_format_about(format).group, columns = pass->count - column;
    size_t grouped = gemm_columns(format, columns), all = tk_max(grouped, columns);
    bool is_whole =
        tk_reads_in_place(w->type, w->layout, format) && rows == TK_TILE_ROWS && !grouped;
    size_t span = is_whole ? w->width : TK_SPAN;
    memset(sums, 0, all * sizeof sums[0]);
    if (rows <= TK_BAND)
        memset(&strips[1], 0, sizeof strips[1]);

    for (size_t first = 0; first < w->width; first += span) {
        size_t count = tk_min(span, w->width - first);
        const void *inputs[TK_PASS_COLUMNS];
        for (size_t c = 0; c < all; c++)
            inputs[c] =
                tk_rounded_at(pass->inputs[column + tk_min(c, columns - 1)], format, first / group);
        for (size_t r = 0; r < rows; r += TK_BAND) {
            tk_window at = {row + r, tk_min(TK_BAND, rows - r), first, count};
            tk_band band = tk_band_of(w, at, format, grouped ? TK_TILE_ROWS : TK_BAND, room);
            bool interleaved = tk_band_is_interleaved(w, &band, room);
            if (grouped)
                kernels->spread[interleaved](&band, &strips[r / TK_BAND]);
            if (grouped && products->arrange)
                products->arrange(&strips[r / TK_BAND], count);
            for (size_t c = grouped; c < columns; c++)
                kernels->gemv[interleaved](&band, inputs[c], sums[c] + r);
        }
        for (size_t c = 0; c < grouped; c += TK_GEMM_COLUMNS)
            kernels->gemm(strips, count / group, inputs + c, sums + c);
    }
    for (size_t c = 0; c < columns && rows == TK_TILE_ROWS; c++)
        memcpy(pass->outputs[column + c] + row, sums[c], sizeof sums[c]);
    for (size_t c = 0; c < columns && rows < TK_TILE_ROWS; c++)
        memcpy(pass->outputs[column + c] + row, sums[c], rows * sizeof(float));
}

/* Adds the products of up to TK_DOT_ROWS plain rows with a span of the columns. */
static void add_dots(const tk_products *products, const tk_matrix *w, tk_window at,
                     const uint8_t *data, size_t stride, const tk_columns *pass,
                     float (*sums)[TK_DOT_ROWS])
{
    _Alignas(64) float decoded[TK_DOT_ROWS][TK_SPAN];
    bool is_float = tk_type_is_float(w->type);
    tk_float_rows rows = {.count = at.count, .ahead = (const uint8_t *)decoded};
    if (is_float)
        rows.ahead = tk_ahead_of(w, at, at.count == w->width ? TK_DOT_ROWS : TK_TILE_ROWS);
    for (size_t r = 0; r < TK_DOT_ROWS; r++) {
        size_t real = r < at.rows ? r : 0;
        if (!is_float && r < at.rows)
            tk_decode(w->type, data + r * stride, at.count, decoded[r]);
        rows.data[r] = is_float ? data + real * stride : (const uint8_t *)decoded[real];
    }
    for (size_t c = 0, step; c < pass->count; c += step) {
        const void *inputs[TK_DOT_COLUMNS];
        step = pass->count - c >= TK_DOT_COLUMNS ? TK_DOT_COLUMNS : 1;
        for (size_t i = 0; i < step; i++)
            inputs[i] = (const float *)pass->inputs[c + i] + at.first;
        products->dot[is_float ? w->type : TK_F32](&rows, inputs, step, sums + c);
    }
}

/* Up to TK_TILE_ROWS rows, with a few columns of floats. */
static void float_tile(const tk_products *products, const tk_matrix *w, size_t row, size_t rows,
                       const tk_columns *pass)
{
    float sums[TK_TILE_ROWS / TK_DOT_ROWS][FEWEST_PANEL_COLUMNS][TK_DOT_ROWS];
    tk_staging_room room;
    size_t span = tk_type_is_float(w->type) && pass->count == 1 ? w->width : TK_SPAN;
    for (size_t r = 0; r < rows; r += TK_DOT_ROWS)
        memset(sums[r / TK_DOT_ROWS], 0, pass->count * sizeof sums[0][0]);

    for (size_t first = 0; first < w->width; first += span) {
        for (size_t r = 0; r < rows; r += TK_BAND) {
            tk_window at = {row + r, tk_min(TK_BAND, rows - r), first,
                            tk_min(span, w->width - first)};
            size_t stride;
            const uint8_t *data = tk_plain_rows(w, at, room, &stride);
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

/* Decodes up to half of a panel's rows into it. */
static void fill_half(const tk_products *products, const tk_matrix *w, tk_window at, float *panel)
{
    _Alignas(64) float decoded[TK_PANEL_ROWS / 2][PANEL_DEPTH];
    tk_staging_room room;
    if (at.rows < TK_COUNT(decoded) || at.count % 4 != 0)
        memset(decoded, 0, sizeof decoded);
    for (size_t r = 0; r < at.rows; r += TK_BAND) {
        tk_window band = {at.row + r, tk_min(TK_BAND, at.rows - r), at.first, at.count};
        size_t stride;
        const uint8_t *data = tk_plain_rows(w, band, room, &stride);
        for (size_t i = 0; i < band.rows; i++)
            tk_decode(w->type, data + i * stride, at.count, decoded[r + i]);
    }
    products->fill_panel(decoded[0], PANEL_DEPTH, at.count, panel);
}

/* Up to TK_PANEL_ROWS rows, with many columns of floats. */
static void panel_tile(const tk_products *products, const tk_matrix *w, size_t row, size_t rows,
                       const tk_columns *pass)
{
    _Alignas(64) float panel[PANEL_DEPTH * TK_PANEL_ROWS];
    for (size_t first = 0; first < w->width; first += PANEL_DEPTH) {
        size_t depth = tk_min(PANEL_DEPTH, w->width - first), half = TK_PANEL_ROWS / 2;
        for (size_t r = 0; r < TK_PANEL_ROWS; r += half)
            fill_half(products, w,
                      (tk_window){row + r, tk_min(rows - tk_min(rows, r), half), first, depth},
                      panel + r);
        products->multiply_panel(&(tk_panel){panel, TK_PANEL_ROWS, first, depth, row, rows}, pass);
    }
}

void tk_multiply_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                      tk_format format, const tk_columns *pass, void *room)
{
    bool is_float = format == TK_FORMAT_FLOATS;
    bool has_panels = is_float && pass->count >= FEWEST_PANEL_COLUMNS;
    for (size_t c = 0; w->width == 0 && c < pass->count; c++)
        memset(pass->outputs[c] + first, 0, (end - first) * sizeof(float));
    size_t done = room ? tk_table_columns(products, format, end - first, pass->count) : 0;
    if (done > 0 && !tk_look_up_rows(products, w, first, end, format, pass, done, room))
        done = 0;
    for (size_t row = first, rows; row < end && w->width > 0 && done < pass->count; row += rows) {
        rows = tk_min(has_panels ? TK_PANEL_ROWS : TK_TILE_ROWS, end - row);
        if (has_panels)
            panel_tile(products, w, row, rows, pass);
        else if (is_float)
            float_tile(products, w, row, rows, pass);
        else
            integer_tile(products, w, row, rows, format, pass, done);
    }
}
