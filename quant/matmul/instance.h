/* An instruction set writes each kernel once, as an inline function that takes the format as an
 * argument. These macros instantiate it for a constant format. Before using them, define that
 * function, and KERNEL as the target attribute that it needs. */
#ifndef TK_QUANT_MATMUL_INSTANCE_H
#define TK_QUANT_MATMUL_INSTANCE_H

#include "quant/matmul/products.h"

#define GEMV(name, format, interleaved)                                                            \
    KERNEL static void name(const tk_band *band, const void *column, float sums[TK_BAND])          \
    {                                                                                              \
        gemv(format, interleaved, band, column, sums);                                             \
    }

#define UNPACK(name, format, interleaved)                                                          \
    KERNEL static void name(const tk_band *band, tk_unpacked_band *unpacked)                       \
    {                                                                                              \
        unpack_band(format, interleaved, band, unpacked);                                          \
    }

#define GEMM(name, kernel, format)                                                                 \
    KERNEL static void name(const tk_unpacked_band *unpacked, size_t blocks,                       \
                            const void *const *columns, tk_tile_sums *sums)                        \
    {                                                                                              \
        kernel(format, unpacked, blocks, columns, sums);                                           \
    }

/* Defines add_gemms, which installs GEMM for every format. Unpacked, PTQ1_0 is like PQ2_0. */
#define ALL_GEMMS(kernel)                                                                          \
    GEMM(gemm_128, kernel, TK_FORMAT_PQ2_0)                                                        \
    GEMM(gemm_64, kernel, TK_FORMAT_Q2_0)                                                          \
    GEMM(gemm_q8_0, kernel, TK_FORMAT_Q8_0)                                                        \
    GEMM(gemm_centred_32, kernel, TK_FORMAT_CENTRED_32)                                            \
    GEMM(gemm_offset_32, kernel, TK_FORMAT_OFFSET_32)                                              \
    GEMM(gemm_offset_16, kernel, TK_FORMAT_OFFSET_16)                                              \
    GEMM(gemm_k_centred_16, kernel, TK_FORMAT_K_CENTRED_16)                                        \
    GEMM(gemm_k_offset_32, kernel, TK_FORMAT_K_OFFSET_32)                                          \
    GEMM(gemm_k_offset_16, kernel, TK_FORMAT_K_OFFSET_16)                                          \
    static void add_gemms(tk_products *products)                                                   \
    {                                                                                              \
        tk_gemm_kernel *const gemms[TK_FORMAT_COUNT] = {gemm_128,         gemm_64,                 \
                                                        gemm_128,         gemm_q8_0,               \
                                                        gemm_centred_32,  gemm_offset_32,          \
                                                        gemm_offset_16,   gemm_k_centred_16,       \
                                                        gemm_k_offset_32, gemm_k_offset_16};       \
        memcpy(products->gemm, gemms, sizeof gemms);                                               \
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
