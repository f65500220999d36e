/* Each of these compiles one of an instruction set's generic kernels for one format. It must have
 * defined that as an inline function, and KERNEL as the attributes that it needs. */
#ifndef TK_QUANT_MATMUL_INSTANCE_H
#define TK_QUANT_MATMUL_INSTANCE_H

#include "quant/matmul/products.h"

#define GEMV(name, format, interleaved)                                                            \
    KERNEL static void name(const tk_band *band, const void *column, float sums[TK_BAND])          \
    {                                                                                              \
        gemv(format, interleaved, band, column, sums);                                             \
    }

#define SPREAD(name, format, interleaved)                                                          \
    KERNEL static void name(const tk_band *band, tk_strip *strip)                                  \
    {                                                                                              \
        spread(format, interleaved, band, strip);                                                  \
    }

#define GEMM(name, format)                                                                         \
    KERNEL static void name(const tk_strip *strips, size_t blocks, const void *const *columns,     \
                            tk_tile_sums *sums)                                                    \
    {                                                                                              \
        gemm(format, strips, blocks, columns, sums);                                               \
    }

#define DOT(name, type)                                                                            \
    KERNEL static void name(const tk_float_rows *rows, const void *const *columns,                 \
                            size_t column_count, float(*sums)[TK_DOT_ROWS])                        \
    {                                                                                              \
        if (column_count == 1)                                                                     \
            dot(type, rows, columns, 1, sums);                                                     \
        else                                                                                       \
            dot(type, rows, columns, TK_DOT_COLUMNS, sums);                                        \
    }

#endif
