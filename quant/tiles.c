/* One thread's share of a product: cuts it into tiles, and brings each to a kernel. */
#include "quant/tiles.h"

#include "ternkit/quant/codec.h"
#include "ternkit/quant/interleave.h"

enum {
    TILE_ROWS = TK_GEMM_BANDS * TK_BAND,
    PANEL_DEPTH = TK_MAX_GROUP,
    FEWEST_PANEL_COLUMNS = 8, /* that repay transposing the weights */
};

/* A span of a band in Q8_0, the largest type that has a layout or an integer kernel. */
typedef uint8_t staging[TK_BAND * (TK_SPAN / 32 * 34)];

/* Up to TK_BAND rows from `row`, and `count` weights of each from `first`. */
typedef struct window {
    size_t row, rows;
    size_t first, count;
} window;

static bool reads_in_place(tk_type type, const tk_layout *layout, tk_format format)
{
    tk_format_info info = tk_format_about(format);
    if (layout && (layout->rows != TK_BAND || layout->chunk != info.chunk || layout->flip))
        return false;
    return type == info.type || type == TK_Q2_0_LEGACY;
}

bool tk_matmul_is_fast(tk_type type, const tk_layout *layout)
{
    if (!tk_matmul_rounds(type))
        return tk_type_is_float(type);
    return reads_in_place(type, layout, tk_format_of(type));
}

/* What to prefetch beside a window, since hardware does not foresee a walk through many rows. The
 * windows of one band, put together, give the bytes of the band `lead` rows further down. */
static const uint8_t *ahead_of(const tk_matrix *w, window at, size_t lead)
{
    size_t row = at.row + lead + at.rows <= w->rows ? at.row + lead : at.row;
    return (const uint8_t *)w->data + tk_type_size(w->type, row * w->width + at.first * at.rows);
}

/* The window as plain blocks: in place, or in `room` if it has a layout to undo. */
static const uint8_t *plain_rows(const tk_matrix *w, window at, staging room, size_t *row_size)
{
    size_t whole = tk_type_size(w->type, w->width), skip = tk_type_size(w->type, at.first);
    const uint8_t *data = (const uint8_t *)w->data + at.row * whole;
    *row_size = w->layout ? tk_type_size(w->type, at.count) : whole;
    const uint8_t *ahead = ahead_of(w, at, TILE_ROWS);
    if (!tk_type_is_float(w->type)) /* whose dot products do it as they go */
        for (size_t i = 0, size = tk_type_size(w->type, at.count * at.rows); i < size; i += 64)
            __builtin_prefetch(ahead + i, 0, 2);
    if (!w->layout)
        return data + skip;
    for (size_t r = 0; r < at.rows; r += w->layout->rows)
        tk_deinterleave(w->layout, data + r * whole + skip * w->layout->rows, at.count,
                        w->layout->rows, room + r * *row_size);
    return room;
}

static void widen_q4_0(const uint8_t *restrict in, size_t count, uint8_t *restrict out)
{
    for (size_t b = 0; b < count / 32; b++, in += 18, out += 34) {
        uint8_t codes[16], levels[32];
        memcpy(codes, in + 2, sizeof codes);
        for (size_t j = 0; j < 16; j++) {
            levels[j] = (uint8_t)((codes[j] & 15) - 8);
            levels[j + 16] = (uint8_t)((codes[j] >> 4) - 8);
        }
        memcpy(out, in, 2);
        memcpy(out + 2, levels, sizeof levels);
    }
}

static void recode_as_pq2_0(tk_type type, const uint8_t *in, size_t count, uint8_t *out)
{
    _Alignas(64) int8_t levels[TK_SPAN];
    uint16_t scales[TK_SPAN / 128], split[TK_SPAN / 128];
    size_t group = tk_type_about(type)->group;
    tk_unpack(type, in, count, levels, scales);
    for (size_t b = 0; b < count / 128; b++)
        split[b] = scales[b * 128 / group];
    tk_pack(TK_PQ2_0, levels, split, count, out);
}

/* Copies the window to `room` as a whole band of plain rows in `format`, changing no value. */
static tk_band stage_band(const tk_matrix *w, window at, tk_format format, staging room)
{
    tk_format_info info = tk_format_about(format);
    staging plain;
    size_t stride, blocks = at.count / info.group, size = blocks * info.bytes;
    const uint8_t *rows = plain_rows(w, at, plain, &stride);
    for (size_t r = 0; r < at.rows; r++) {
        if (reads_in_place(w->type, NULL, format))
            memcpy(room + r * size, rows + r * stride, size);
        else if (w->type == TK_Q4_0)
            widen_q4_0(rows + r * stride, at.count, room + r * size);
        else
            recode_as_pq2_0(w->type, rows + r * stride, at.count, room + r * size);
    }
    memset(room + at.rows * size, 0, (TK_BAND - at.rows) * size);
    return (tk_band){room, size, blocks, room};
}

static tk_band band_in_place(const tk_matrix *w, window at, tk_format format, size_t lead)
{
    tk_format_info info = tk_format_about(format);
    size_t row_size = w->width / info.group * info.bytes, skip = at.first / info.group * info.bytes;
    return (tk_band){(const uint8_t *)w->data + at.row * row_size +
                         skip * (w->layout ? TK_BAND : 1),
                     row_size, at.count / info.group, ahead_of(w, at, lead)};
}

/* Up to TILE_ROWS rows: GEMM for whole groups of columns, and GEMV for the rest. */
static void integer_tile(const tk_integer_kernels *kernels, const tk_matrix *w, size_t row,
                         size_t rows, tk_format format, const tk_columns *pass)
{
    _Alignas(64) tk_tile_sums sums[TK_PASS_COLUMNS];
    tk_strip strips[TK_GEMM_BANDS];
    staging room;
    size_t group = tk_format_about(format).group;
    size_t grouped = pass->count - pass->count % TK_GEMM_COLUMNS;
    bool in_place = reads_in_place(w->type, w->layout, format);
    size_t span = in_place && rows == TILE_ROWS && !grouped ? w->width : TK_SPAN;
    memset(sums, 0, pass->count * sizeof sums[0]);
    if (rows <= TK_BAND)
        memset(&strips[1], 0, sizeof strips[1]);

    for (size_t first = 0; first < w->width; first += span) {
        size_t count = tk_min(span, w->width - first);
        const void *inputs[TK_PASS_COLUMNS];
        for (size_t c = 0; c < pass->count; c++)
            inputs[c] = tk_rounded_at(pass->inputs[c], format, first / group);
        for (size_t r = 0; r < rows; r += TK_BAND) {
            window at = {row + r, tk_min(TK_BAND, rows - r), first, count};
            bool staged = !in_place || at.rows < TK_BAND, interleaved = w->layout && !staged;
            tk_band band = staged ? stage_band(w, at, format, room)
                                  : band_in_place(w, at, format, grouped ? TILE_ROWS : TK_BAND);
            if (grouped)
                kernels->spread[interleaved](&band, &strips[r / TK_BAND]);
            for (size_t c = grouped; c < pass->count; c++)
                kernels->gemv[interleaved](&band, inputs[c], sums[c] + r);
        }
        for (size_t c = 0; c < grouped; c += TK_GEMM_COLUMNS)
            kernels->gemm(strips, count / group, inputs + c, sums + c);
    }
    for (size_t c = 0; c < pass->count; c++)
        memcpy(pass->outputs[c] + row, sums[c], rows * sizeof(float));
}

/* Adds the products of up to TK_DOT_ROWS plain rows with a span of the columns. */
static void add_dots(const tk_products *products, const tk_matrix *w, window at,
                     const uint8_t *data, size_t stride, const tk_columns *pass,
                     float (*sums)[TK_DOT_ROWS])
{
    _Alignas(64) float decoded[TK_DOT_ROWS][TK_SPAN];
    bool is_float = tk_type_is_float(w->type);
    tk_float_rows rows = {.count = at.count, .ahead = (const uint8_t *)decoded};
    if (is_float)
        rows.ahead = ahead_of(w, at, at.count == w->width ? TK_DOT_ROWS : TILE_ROWS);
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

/* Up to TILE_ROWS rows, with a few columns of floats. */
static void float_tile(const tk_products *products, const tk_matrix *w, size_t row, size_t rows,
                       const tk_columns *pass)
{
    float sums[TILE_ROWS / TK_DOT_ROWS][FEWEST_PANEL_COLUMNS][TK_DOT_ROWS];
    staging room;
    size_t span = tk_type_is_float(w->type) && pass->count == 1 ? w->width : TK_SPAN;
    for (size_t r = 0; r < rows; r += TK_DOT_ROWS)
        memset(sums[r / TK_DOT_ROWS], 0, pass->count * sizeof sums[0][0]);

    for (size_t first = 0; first < w->width; first += span) {
        for (size_t r = 0; r < rows; r += TK_BAND) {
            window at = {row + r, tk_min(TK_BAND, rows - r), first, tk_min(span, w->width - first)};
            size_t stride;
            const uint8_t *data = plain_rows(w, at, room, &stride);
            for (size_t i = 0; i < at.rows; i += TK_DOT_ROWS) {
                window part = {at.row + i, tk_min(TK_DOT_ROWS, at.rows - i), first, at.count};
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
static void fill_half(const tk_products *products, const tk_matrix *w, window at, float *panel)
{
    _Alignas(64) float decoded[TK_PANEL_ROWS / 2][PANEL_DEPTH];
    staging room;
    if (at.rows < TK_COUNT(decoded) || at.count % 4 != 0)
        memset(decoded, 0, sizeof decoded);
    for (size_t r = 0; r < at.rows; r += TK_BAND) {
        window band = {at.row + r, tk_min(TK_BAND, at.rows - r), at.first, at.count};
        size_t stride;
        const uint8_t *data = plain_rows(w, band, room, &stride);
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
                      (window){row + r, tk_min(rows - tk_min(rows, r), half), first, depth},
                      panel + r);
        products->multiply_panel(&(tk_panel){panel, TK_PANEL_ROWS, first, depth, row, rows}, pass);
    }
}

void tk_multiply_rows(const tk_products *products, const tk_matrix *w, size_t first, size_t end,
                      tk_format format, const tk_columns *pass)
{
    bool is_float = format == TK_FORMAT_FLOATS;
    bool has_panels = is_float && pass->count >= FEWEST_PANEL_COLUMNS;
    for (size_t c = 0; w->width == 0 && c < pass->count; c++)
        memset(pass->outputs[c] + first, 0, (end - first) * sizeof(float));
    for (size_t row = first, rows; row < end && w->width > 0; row += rows) {
        rows = tk_min(has_panels ? TK_PANEL_ROWS : TILE_ROWS, end - row);
        if (has_panels)
            panel_tile(products, w, row, rows, pass);
        else if (is_float)
            float_tile(products, w, row, rows, pass);
        else
            integer_tile(&products->integer[format], w, row, rows, format, pass);
    }
}
