/* One thread's share of a product, by tables (quant/matmul/tables.h). A span of all its rows is
 * turned into picks, which then serve each tile of columns. */
#include "quant/matmul/tiles.h"

#include "quant/matmul/bands.h"

enum {
    SPAN = 1024,
    LINE = 16, /* floats in a cache line */
    /* Below these, tables gain under a tenth over multiplying: they must be made, the picks pay off
     * over several tiles, and a tile costs the same however full. */
    FEWEST_ROWS = 512,
    FEWEST_ROWS_FOR_ONE_TILE = 1024,
    FEWEST_COLUMNS = 26,
};

typedef struct tiling {
    const tk_products *products;
    const tk_matrix *w;
    tk_format format;
    size_t first, end;
    tk_lookup span; /* its first block */
    tk_picks *picks;
    float *scales;
    tk_row_sums *sums; /* by tile of columns, then by row */
} tiling;

size_t tk_table_columns(const tk_products *products, tk_format format, size_t rows, size_t columns)
{
    size_t fewest = columns > TK_TABLE_COLUMNS ? FEWEST_ROWS : FEWEST_ROWS_FOR_ONE_TILE;
    if (!products->tables.look_up || format >= TK_FORMAT_Q8_0 || rows < fewest ||
        rows > TK_TABLE_ROWS)
        return 0;
    size_t rest = columns % TK_TABLE_COLUMNS;
    return rest < FEWEST_COLUMNS ? columns - rest : columns;
}

size_t tk_table_task_rows(tk_format format, size_t rows, size_t columns, size_t tasks)
{
    size_t each =
        tk_divide_up(rows, tk_round_up(tk_divide_up(tk_max(rows, 1), TK_TABLE_ROWS), tasks));
    each = tk_round_up(each, TK_PANEL_ROWS);
    return tk_table_columns(tk_products_get(), format, each, columns) > 0 ? each : 0;
}

/* An odd multiple keeps a band's picks out of each other's cache sets. */
static size_t stride_for(size_t rows)
{
    return (tk_divide_up(rows, LINE) | 1) * LINE;
}

size_t tk_table_room(size_t rows, size_t columns)
{
    size_t each = SPAN / 16 * sizeof(tk_picks) + SPAN / 64 * sizeof(float) +
                  sizeof(int16_t[TK_TABLE_COLUMNS]);
    return stride_for(rows) *
           (each + tk_divide_up(columns, TK_TABLE_COLUMNS) * sizeof(tk_row_sums));
}

static bool pick_span(const tiling *t, size_t first, size_t count)
{
    tk_strip strip;
    tk_staging_room room;
    for (size_t r = 0; r < t->span.rows; r += TK_BAND) {
        tk_window at = {t->first + r, tk_min(TK_BAND, t->end - t->first - r), first, count};
        tk_band band = tk_band_of(t->w, at, t->format, 0, room);
        tk_prefetch_window(t->w, (tk_window){at.row + TK_TILE_ROWS, TK_BAND, first, count});
        band.ahead = band.data;
        t->products->integer[t->format].spread[tk_band_is_interleaved(t->w, &band, room)](&band,
                                                                                          &strip);
        if (!t->products->tables.pick(&strip, count, t->picks + r, t->span.stride))
            return false;
        for (size_t b = 0; b < band.blocks; b++)
            memcpy(t->scales + b * t->span.stride + r, strip.scales[b], sizeof strip.scales[b]);
    }
    return true;
}

static void look_up_span(const tiling *t, size_t first, size_t count, const tk_columns *pass,
                         size_t columns)
{
    for (size_t column = 0; column < columns; column += TK_TABLE_COLUMNS) {
        tk_lookup block = t->span;
        for (size_t at = first; at < first + count; at += block.group) {
            const tk_rounded *x[TK_TABLE_COLUMNS];
            for (size_t c = 0; c < TK_TABLE_COLUMNS; c++)
                x[c] = tk_rounded_at(pass->inputs[tk_min(column + c, columns - 1)], t->format,
                                     at / block.group);
            t->products->tables.look_up(&block, x,
                                        t->sums + column / TK_TABLE_COLUMNS * block.rows);
            block.picks += block.group / 16 * block.stride;
            block.scales += block.stride;
        }
    }
}

/* A cache line of each column at a time. */
static void deliver(const tiling *t, const tk_columns *pass, size_t columns)
{
    for (size_t row = 0, rows; row < t->end - t->first; row += rows) {
        rows = tk_min(LINE, t->end - t->first - row);
        for (size_t c = 0; c < columns; c++) {
            tk_row_sums *sums = t->sums + c / TK_TABLE_COLUMNS * t->span.rows + row;
            float *y = pass->outputs[c] + t->first + row;
            for (size_t r = 0; r < rows; r++)
                y[r] = sums[r][c % TK_TABLE_COLUMNS];
        }
    }
}

bool tk_look_up_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                     tk_format format, const tk_columns *pass, size_t columns, void *room)
{
    size_t rows = tk_round_up(end - first, TK_BAND), stride = stride_for(rows);
    int16_t(*partials)[TK_TABLE_COLUMNS] = room;
    tk_picks *picks = (tk_picks *)(partials + stride);
    float *scales = (float *)(picks + SPAN / 16 * stride);
    const tiling t = {
        products,
        w,
        format,
        first,
        end,
        {rows, tk_format_about(format).group, (const tk_picks *)picks, scales, partials, stride},
        picks,
        scales,
        (tk_row_sums *)(scales + SPAN / 64 * stride)};
    memset(t.sums, 0, tk_divide_up(columns, TK_TABLE_COLUMNS) * rows * sizeof *t.sums);
    for (size_t at = 0, count; at < w->width; at += count) {
        count = tk_min(SPAN, w->width - at);
        if (!pick_span(&t, at, count))
            return false;
        look_up_span(&t, at, count, pass, columns);
    }
    deliver(&t, pass, columns);
    return true;
}
