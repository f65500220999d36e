/* GEMM's outer loops in NEON. The including file supplies gemm_block, which multiplies block `b` of
 * one band by all the columns. */
#include "quant/arm/neon.h"

KERNEL TK_INLINE void gemm(tk_format format, const tk_unpacked_band *unpacked, size_t blocks,
                           const void *const *columns, tk_tile_sums *sums)
{
    for (size_t s = 0; s < TK_GEMM_BANDS; s++) {
        band_totals totals[TK_GEMM_COLUMNS] = {0};
        for (size_t c = 0; c < TK_GEMM_COLUMNS; c++)
            memcpy(totals[c].totals, sums[c] + s * TK_BAND, sizeof totals[c].totals);
        for (size_t b = 0; b < blocks; b++) {
            const tk_q8_block *x[TK_GEMM_COLUMNS];
            for (size_t c = 0; c < TK_GEMM_COLUMNS; c++)
                x[c] = tk_q8_block_at(columns[c], format, b);
            gemm_block(format, &unpacked[s], b, x, totals);
        }
        for (size_t c = 0; c < TK_GEMM_COLUMNS; c++)
            memcpy(sums[c] + s * TK_BAND, totals[c].totals, sizeof totals[c].totals);
    }
}
