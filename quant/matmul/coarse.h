/* GEMM for gradients, in bytes, for vectors of any width. Include it after a version of lanes.h,
 * and then define add_quads.
 *
 * The kernels of the forward pass keep a scale for each block, as the weights do. A gradient is
 * mostly noise, so here one scale does for a whole run, and the inner loop is nothing but
 * multiplications. It is laid out as in panels.h, with a quad in place of each float. Every version
 * gives the same bits. */
#ifndef TK_QUANT_MATMUL_COARSE_H
#define TK_QUANT_MATMUL_COARSE_H

#include "quant/matmul/products.h"
#include "quant/simd/vectors.h"

typedef uint32_t words __attribute__((vector_size(4 * LANES), may_alias));

/* Adds the four products of the bytes in each lane. */
KERNEL TK_INLINE ints add_quads(ints sums, ints codes, ints values);

/* A tile is two vectors of rows by this many columns, as the registers allow. */
enum { COARSE_COLUMNS = LANES == 8 ? 4 : 8 };

KERNEL TK_INLINE floats load_run(const tk_runs *runs, size_t lane, size_t j)
{
    return j < runs->depth ? load_some(runs->data + j * runs->stride + lane, runs->count - lane) *
                                 splat(runs->factors ? runs->factors[j] : 1)
                           : splat(0);
}

/* Magnitudes are compared as integers, so that a NaN wins, and reaches the product. */
KERNEL TK_INLINE floats peaks_of(const tk_runs *runs, size_t lane)
{
    floats peaks[4] = {0};
    for (size_t j = 0; j < runs->depth; j += 4) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            ints size = (ints)load_run(runs, lane, j + i) & INT32_MAX;
            peaks[i] = pick(size > (ints)peaks[i], (floats)size, peaks[i]);
        }
    }
    for (size_t i = 1; i < 4; i++)
        peaks[0] = pick((ints)peaks[i] > (ints)peaks[0], peaks[i], peaks[0]);
    return peaks[0];
}

/* A carry can add half a step to the peak, so it takes one level of room. */
KERNEL TK_INLINE void coarsen_lanes(const tk_runs *runs, size_t lane, bool as_codes, bool carries,
                                    tk_coarse *to)
{
    floats top = splat((float)((as_codes ? TK_COARSE_ZERO - 1 : INT8_MAX) - carries));
    floats peak = peaks_of(runs, lane), carry = {0};
    floats inverse = only_if(peak > 0x1p-120F, top / greater(peak, splat(0x1p-120F)));
    floats rounder = splat(ROUNDER + (as_codes ? TK_COARSE_ZERO : 0));
    words sum = {0};
    for (size_t j = 0; j < runs->depth; j += 4) {
        words quad = {0};
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            floats exact = load_run(runs, lane, j + i) * inverse;
            exact = carries && j + i < runs->depth ? exact + carry : exact;
            words rounded = (words)(exact + rounder);
            carry = exact - ((floats)rounded - rounder);
            sum += rounded - (words)rounder;
            quad |= (rounded & 0xFF) << 8 * i;
        }
        *(words *)&to->quads[j / 4][lane] = quad;
    }
    store(to->scales + lane, peak / top);
    *(words *)&to->bias[lane] = -sum * TK_COARSE_ZERO;
}

KERNEL static void coarsen(const tk_runs *runs, bool as_codes, tk_coarse *to)
{
    const tk_runs own = *runs; /* which no store can change */
    if (own.count < TK_PANEL_ROWS)
        memset(to, 0, sizeof *to);
    for (size_t lane = 0; lane < own.count; lane += LANES)
        if (own.carries)
            coarsen_lanes(&own, lane, as_codes, true, to);
        else
            coarsen_lanes(&own, lane, as_codes, false, to);
    to->count = own.count;
    to->depth = own.depth;
}

KERNEL TK_INLINE ints splat_word(uint32_t word)
{
    return (ints){0} + (int32_t)word;
}

KERNEL TK_INLINE void multiply_coarse_tile(const tk_coarse *rows, size_t row,
                                           const tk_coarse *columns, size_t column, float *outputs,
                                           size_t stride, bool adds)
{
    ints sums[COARSE_COLUMNS][2];
#pragma GCC unroll 8
    for (size_t c = 0; c < COARSE_COLUMNS; c++)
        sums[c][0] = sums[c][1] = splat_word(columns->bias[column + c]);
    for (size_t q = 0, quads = tk_divide_up(rows->depth, 4); q < quads; q++) {
        const ints *codes = (const ints *)&rows->quads[q][row];
#pragma GCC unroll 8
        for (size_t c = 0; c < COARSE_COLUMNS; c++) {
            ints values = splat_word(columns->quads[q][column + c]);
            sums[c][0] = add_quads(sums[c][0], codes[0], values);
            sums[c][1] = add_quads(sums[c][1], codes[1], values);
        }
    }
    floats tile[COARSE_COLUMNS][2];
#pragma GCC unroll 8
    for (size_t c = 0; c < COARSE_COLUMNS; c++)
        for (size_t half = 0; half < 2; half++)
            tile[c][half] = __builtin_convertvector(sums[c][half], floats) *
                            load(rows->scales + row + half * LANES) * columns->scales[column + c];
    size_t count = tk_min(rows->count - row, 2 * LANES);
    for (size_t c = 0; c < tk_min(columns->count - column, COARSE_COLUMNS); c++) {
        float *y = outputs + (column + c) * stride + row;
        for (size_t r = 0; r < count; r += LANES)
            store_some(y + r, count - r,
                       tile[c][r / LANES] + (adds ? load_some(y + r, count - r) : splat(0)));
    }
}

KERNEL static void multiply_coarse(const tk_coarse *rows, const tk_coarse *columns, float *outputs,
                                   size_t stride, bool adds)
{
    for (size_t column = 0; column < columns->count; column += COARSE_COLUMNS) {
        for (size_t c = column; c < tk_min(columns->count, column + COARSE_COLUMNS); c++)
            tk_prefetch_bytes((const uint8_t *)(outputs + c * stride), sizeof rows->scales);
        for (size_t row = 0; row < rows->count; row += 2 * LANES)
            multiply_coarse_tile(rows, row, columns, column, outputs, stride, adds);
    }
}

#endif
