/* The integer kernels read plain rows of most types, and one interleaved layout of four of them,
 * always eight rows at a time. Weights that are stored that way are read in place.
 *
 * Anything else is staged: a window of the matrix is converted into a buffer on the stack, small
 * enough to stay in L1. Other layouts are deinterleaved, the other low-bit types are repacked as
 * PQ2_0, and a short last band is padded with zeros. No step changes a weight's value, so staged
 * weights give the same bits as those read in place. */
#include "quant/matmul/bands.h"

#include "quant/codec/codec.h"

#include <assert.h>

bool tk_reads_in_place(tk_type type, const tk_layout *layout, tk_format format)
{
    tk_format_info info = tk_format_about(format);
    if (layout && (layout->rows != TK_BAND || layout->chunk != info.chunk || layout->flip ||
                   layout->is_transposed))
        return false;
    return type == info.type || type == TK_Q2_0_LEGACY ||
           (!layout && !tk_format_is_low_bit(format));
}

bool tk_matmul_is_fast(tk_type type, const tk_layout *layout)
{
    if (!tk_matmul_quantizes(type))
        return tk_type_is_float(type);
    return tk_reads_in_place(type, layout, tk_format_of(type));
}

const uint8_t *tk_prefetch_address(const tk_matrix *w, tk_window at, size_t lead)
{
    size_t row = at.row + lead + at.rows <= w->rows ? at.row + lead : at.row;
    return (const uint8_t *)w->data + tk_type_size(w->type, row * w->width + at.first * at.rows);
}

void tk_prefetch_window(const tk_matrix *w, tk_window at)
{
    size_t band = w->layout ? w->layout->rows : 1, row_size = tk_type_size(w->type, w->width);
    size_t skip = tk_type_size(w->type, at.first * band),
           size = tk_type_size(w->type, at.count * band);
    for (size_t row = at.row; row < tk_min(at.row + at.rows, w->rows); row += band) {
        const uint8_t *bytes = (const uint8_t *)w->data + row * row_size + skip;
        for (size_t i = 0; i < size; i += 64)
            __builtin_prefetch(bytes + i);
        __builtin_prefetch(bytes + size - 1);
    }
}

const uint8_t *tk_plain_rows(const tk_matrix *w, tk_window at, tk_staging scratch, size_t *row_size)
{
    size_t whole = tk_type_size(w->type, w->width), skip = tk_type_size(w->type, at.first);
    const uint8_t *data = (const uint8_t *)w->data + at.row * whole;
    *row_size = w->layout ? tk_type_size(w->type, at.count) : whole;
    const uint8_t *ahead = tk_prefetch_address(w, at, TK_TILE_ROWS);
    if (!tk_type_is_float(w->type)) /* the float kernels prefetch for themselves */
        for (size_t i = 0, size = tk_type_size(w->type, at.count * at.rows); i < size; i += 64)
            __builtin_prefetch(ahead + i, 0, 2);
    if (!w->layout)
        return data + skip;
    for (size_t r = 0; r < at.rows; r += w->layout->rows)
        tk_deinterleave(w->layout, data + r * whole + skip * w->layout->rows, at.count,
                        w->layout->rows, scratch + r * *row_size);
    return scratch;
}

/* A block of 256 weights becomes two with the same scale. */
static void recode_as_pq2_0(tk_type type, const uint8_t *in, size_t count, uint8_t *out)
{
    _Alignas(64) int8_t levels[TK_TILE_DEPTH];
    uint16_t scales[TK_TILE_DEPTH / 128], split[TK_TILE_DEPTH / 128];
    size_t group = tk_type_about(type)->group;
    tk_unpack(type, in, count, levels, scales);
    for (size_t b = 0; b < count / 128; b++)
        split[b] = scales[b * 128 / group];
    tk_pack(TK_PQ2_0, levels, split, count, out);
}

static tk_band stage_band(const tk_matrix *w, tk_window at, tk_format format, tk_staging scratch)
{
    assert(at.rows <= TK_BAND && at.count <= TK_TILE_DEPTH);
    bool keeps_type = tk_reads_in_place(w->type, NULL, format);
    tk_type type = keeps_type ? w->type : TK_PQ2_0;
    tk_staging plain;
    size_t stride, size = tk_type_size(type, at.count);
    const uint8_t *rows = tk_plain_rows(w, at, plain, &stride);
    for (size_t r = 0; r < at.rows; r++) {
        if (keeps_type)
            memcpy(scratch + r * size, rows + r * stride, size);
        else
            recode_as_pq2_0(w->type, rows + r * stride, at.count, scratch + r * size);
    }
    memset(scratch + at.rows * size, 0, (TK_BAND - at.rows) * size);
    return (tk_band){scratch, size, at.count / tk_type_about(type)->group, scratch};
}

tk_band tk_band_of(const tk_matrix *w, tk_window at, tk_format format, size_t lead,
                   tk_staging scratch)
{
    if (at.rows < TK_BAND || !tk_reads_in_place(w->type, w->layout, format))
        return stage_band(w, at, format, scratch);
    size_t row_size = tk_type_size(w->type, w->width), skip = tk_type_size(w->type, at.first);
    return (tk_band){
        (const uint8_t *)w->data + at.row * row_size + skip * (w->layout ? TK_BAND : 1), row_size,
        at.count / tk_type_about(w->type)->group, tk_prefetch_address(w, at, lead)};
}
