/* One thread's part of a product, by lookup tables. tables.h explains the method and has the
 * kernel; this file decides when tables pay, and prepares the kernel's operands.
 *
 * Making a table costs as much as using it for many rows, so the loops nest the other way round
 * from tiles.c: all the rows, up to TK_TABLE_ROWS, advance together, TK_TILE_DEPTH weights at a
 * time. Each such step first turns its weights into table offsets, which depend on no column. It
 * then calls the kernel for each block and each tile of TK_TABLE_COLUMNS columns.
 *
 * The sums stay in scratch memory, by row, until the end, when they are transposed into the
 * outputs. So on finding a level +2, which has no table entry, the function can give up with no
 * output written, and the caller falls back on GEMM. */
#include "quant/matmul/tiles.h"

#include "quant/matmul/bands.h"

#include <assert.h>

enum {
    LINE_FLOATS = 16, /* floats in a cache line */
    /* Below these sizes, tables gain less than a tenth over GEMM. Rows amortize the tables, tiles
     * amortize the offsets, and a tile takes the same time however few columns it has. */
    FEWEST_ROWS = 512,
    FEWEST_ROWS_FOR_ONE_TILE = 1024,
    FEWEST_COLUMNS = 26,
};

typedef struct table_product {
    const tk_products *products;
    const tk_matrix *w;
    tk_format format;
    size_t first, end;     /* the rows */
    tk_lookup first_block; /* of the current step; it points into the next two arrays */
    tk_table_offsets *offsets;
    float *scales;
    tk_row_sums *sums; /* [tile of columns][row] */
} table_product;

size_t tk_table_columns(const tk_products *products, tk_format format, size_t rows, size_t columns)
{
    size_t fewest = columns > TK_TABLE_COLUMNS ? FEWEST_ROWS : FEWEST_ROWS_FOR_ONE_TILE;
    if (!products->tables.look_up || !tk_format_is_low_bit(format) || rows < fewest ||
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

/* The padded number of rows. An odd multiple keeps a band's offsets in different cache sets. */
static size_t stride_for(size_t rows)
{
    return (tk_divide_up(rows, LINE_FLOATS) | 1) * LINE_FLOATS;
}

/* For each row: an offset word per 16 weights, a scale per block of at least 64, the 16-bit partial
 * sums of one tile, and the float sums of all tiles. */
size_t tk_table_scratch_size(size_t rows, size_t columns)
{
    size_t each = TK_TILE_DEPTH / 16 * sizeof(tk_table_offsets) +
                  TK_TILE_DEPTH / 64 * sizeof(float) + sizeof(int16_t[TK_TABLE_COLUMNS]);
    return stride_for(rows) *
           (each + tk_divide_up(columns, TK_TABLE_COLUMNS) * sizeof(tk_row_sums));
}

/* Fills the offsets and scales for `count` weights of every row, from weight `first`. Returns false
 * if one has level +2. */
static bool make_offsets(const table_product *t, size_t first, size_t count)
{
    tk_unpacked_band unpacked;
    tk_staging scratch;
    for (size_t r = 0; r < t->first_block.rows; r += TK_BAND) {
        tk_window at = {t->first + r, tk_min(TK_BAND, t->end - t->first - r), first, count};
        tk_band band = tk_band_of(t->w, at, t->format, 0, scratch);
        tk_prefetch_window(t->w, (tk_window){at.row + TK_TILE_ROWS, TK_BAND, first, count});
        band.ahead = band.data;
        tk_kernels_for(t->products, t->w, &band, scratch).unpack(&band, &unpacked);
        if (!t->products->tables.to_offsets(&unpacked, count, t->offsets + r,
                                            t->first_block.stride))
            return false;
        for (size_t b = 0; b < band.blocks; b++)
            memcpy(t->scales + b * t->first_block.stride + r, unpacked.scales[b],
                   sizeof unpacked.scales[b]);
    }
    return true;
}

/* Adds the products of those weights to the sums. The last column is repeated to fill its tile. */
static void add_lookups(const table_product *t, size_t first, size_t count, const tk_columns *pass,
                        size_t columns)
{
    for (size_t column = 0; column < columns; column += TK_TABLE_COLUMNS) {
        tk_lookup block = t->first_block;
        for (size_t at = first; at < first + count; at += block.group) {
            const tk_q8_block *x[TK_TABLE_COLUMNS];
            for (size_t c = 0; c < TK_TABLE_COLUMNS; c++)
                x[c] = tk_q8_block_at(pass->inputs[tk_min(column + c, columns - 1)], t->format,
                                      at / block.group);
            t->products->tables.look_up(&block, x,
                                        t->sums + column / TK_TABLE_COLUMNS * block.rows);
            block.offsets += block.group / 16 * block.stride;
            block.scales += block.stride;
        }
    }
}

/* Transposes the sums into the outputs, writing one cache line of each column at a time. */
static void store_outputs(const table_product *t, const tk_columns *pass, size_t columns)
{
    for (size_t row = 0, rows; row < t->end - t->first; row += rows) {
        rows = tk_min(LINE_FLOATS, t->end - t->first - row);
        for (size_t c = 0; c < columns; c++) {
            tk_row_sums *sums = t->sums + c / TK_TABLE_COLUMNS * t->first_block.rows + row;
            float *y = pass->outputs[c] + t->first + row;
            for (size_t r = 0; r < rows; r++)
                y[r] = sums[r][c % TK_TABLE_COLUMNS];
        }
    }
}

bool tk_multiply_by_tables(const tk_products *products, const tk_matrix *w, size_t first,
                           size_t end, tk_format format, const tk_columns *pass, size_t columns,
                           void *scratch)
{
    assert(end - first <= TK_TABLE_ROWS && (uintptr_t)scratch % 64 == 0);
    size_t rows = tk_round_up(end - first, TK_BAND), stride = stride_for(rows);
    int16_t(*partials)[TK_TABLE_COLUMNS] = scratch;
    tk_table_offsets *offsets = (tk_table_offsets *)(partials + stride);
    float *scales = (float *)(offsets + TK_TILE_DEPTH / 16 * stride);
    const table_product t = {products,
                             w,
                             format,
                             first,
                             end,
                             {rows, tk_format_about(format).group,
                              (const tk_table_offsets *)offsets, scales, partials, stride},
                             offsets,
                             scales,
                             (tk_row_sums *)(scales + TK_TILE_DEPTH / 64 * stride)};
    memset(t.sums, 0, tk_divide_up(columns, TK_TABLE_COLUMNS) * rows * sizeof *t.sums);
    for (size_t at = 0, count; at < w->width; at += count) {
        count = tk_min(TK_TILE_DEPTH, w->width - at);
        if (!make_offsets(&t, at, count))
            return false;
        add_lookups(&t, at, count, pass, columns);
    }
    store_outputs(&t, pass, columns);
    return true;
}
