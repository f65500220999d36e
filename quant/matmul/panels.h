/* GEMM on floats, for vectors of any width. Include it after a version of lanes.h.
 *
 * This is the usual outer-product kernel of a BLAS. The weights are transposed into a panel, so
 * that a vector holds one weight from each of LANES rows. Two such vectors are multiplied by one
 * input from each of several columns, broadcast from memory, and all the sums stay in registers.
 *
 * An including file may define MULTIPLY_ADD, to give the 32 bits of a lane another meaning. */
#ifndef TK_QUANT_MATMUL_PANELS_H
#define TK_QUANT_MATMUL_PANELS_H

#include "quant/matmul/products.h"
#include "quant/simd/vectors.h"

#ifndef MULTIPLY_ADD
#define MULTIPLY_ADD multiply_add
#endif

/* A tile is two vectors of rows by this many columns, as the registers allow. */
enum { PANEL_COLUMNS = LANES == 16 ? 8 : 6 };

KERNEL TK_INLINE void multiply_tile(const tk_panel *p, size_t row, const tk_columns *columns,
                                    size_t column, size_t count)
{
    const float *inputs[PANEL_COLUMNS], *weights = p->data + row;
    floats sums[PANEL_COLUMNS][2] = {0};
#pragma GCC unroll 8
    for (size_t c = 0; c < count; c++) {
        inputs[c] = (const float *)columns->inputs[column + c] + p->first;
        __builtin_prefetch(columns->outputs[column + c] + p->row + row, 1);
        __builtin_prefetch(columns->outputs[column + c] + p->row + row + LANES, 1);
    }
#pragma GCC unroll 2
    for (size_t j = 0; j < p->depth; j++, weights += p->stride) {
        floats upper = load(weights), lower = load(weights + LANES);
#pragma GCC unroll 8
        for (size_t c = 0; c < count; c++) {
            floats x = splat(inputs[c][j]);
            sums[c][0] = MULTIPLY_ADD(upper, x, sums[c][0]);
            sums[c][1] = MULTIPLY_ADD(lower, x, sums[c][1]);
        }
    }
    float tile[PANEL_COLUMNS][2 * LANES];
#pragma GCC unroll 8
    for (size_t c = 0; c < count; c++) {
        store(tile[c], sums[c][0]);
        store(tile[c] + LANES, sums[c][1]);
    }
    size_t rows = tk_min(p->rows - row, 2 * LANES);
    for (size_t c = 0; c < count; c++) {
        float *y = columns->outputs[column + c] + p->row + row;
        for (size_t r = 0; r < rows; r += LANES)
            store_some(y + r, rows - r,
                       load(tile[c] + r) + (p->adds ? load_some(y + r, rows - r) : splat(0)));
    }
}

/* Takes `count` columns at a time, from `*done`, for as long as that many remain. */
KERNEL TK_INLINE void multiply_columns(const tk_panel *p, const tk_columns *columns, size_t *done,
                                       size_t count)
{
    for (; *done + count <= columns->count; *done += count)
        for (size_t row = 0; row < p->rows; row += 2 * LANES)
            multiply_tile(p, row, columns, *done, count);
}

KERNEL static void multiply_panel(const tk_panel *panel, const tk_columns *columns)
{
    size_t done = 0;
    multiply_columns(panel, columns, &done, PANEL_COLUMNS);
    multiply_columns(panel, columns, &done, 4);
    multiply_columns(panel, columns, &done, 1);
}

KERNEL static inline void fill_panel(const float *rows, size_t stride, size_t depth, float *panel)
{
    for (size_t r = 0; r < TK_PANEL_ROWS / 2; r += LANES) {
        for (size_t j = 0; j < depth; j += 4) {
            floats across[4];
            load_across(rows + r * stride + j, stride, across);
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++)
                store(panel + (j + i) * TK_PANEL_ROWS + r, across[i]);
        }
    }
}

#endif
