/* Multiplying ternary weights by many columns through lookup tables, as T-MAC and bitnet.cpp's TL
 * kernels do, but with the tables in the L1 cache rather than in registers.
 *
 * A quad of ternary weights has 3⁴ = 81 possible values, so its dot product with four given
 * activations is one of 81 sums. A table holds them all, for 32 columns at once: an entry is 32
 * sums of 16 bits, which is one cache line. A row's quad selects an entry, and one load and one
 * addition then do the work of 4 × 32 multiplications. Unlike in GEMM, the lanes are columns.
 *
 * The kernel takes one block of every row, 16 weights at a step. A step makes four tables, which
 * fill 20 KiB, and then adds four entries to each row's partial sums. Those cannot overflow, as a
 * block sums to at most 128 × 127. The last step converts them to floats and applies the scales
 * with the same fused multiply-add as GEMM, so the results have the same bits.
 *
 * Include this after a version of lanes.h whose multiply_add is fused, to get `look_up`. */
#ifndef TK_QUANT_MATMUL_TABLES_H
#define TK_QUANT_MATMUL_TABLES_H

#include "quant/matmul/products.h"
#include "quant/simd/vectors.h"

/* The tables of one step, and the vectors in an entry. */
enum { TABLES = 4, VECTORS = TK_TABLE_COLUMNS / (2 * LANES) };

/* Sums for 2 × LANES columns. The even elements are the first LANES columns and the odd elements
 * the rest, so that two shifts widen them in order. */
typedef int16_t shorts __attribute__((vector_size(4 * LANES), may_alias));
typedef uint32_t unsigned_ints __attribute__((vector_size(4 * LANES)));
typedef shorts table[TK_TABLE_ENTRIES][VECTORS];

/* For the two signed bytes a and b of each element, the nine sums of {-a, 0, a} and {-b, 0, b}. */
KERNEL TK_INLINE void sum_pair(shorts bytes, shorts sums[9])
{
    shorts first = (shorts)(((unsigned_ints)bytes & 0x00FF00FF) << 8) >> 8, second = bytes >> 8;
#pragma GCC unroll 9
    for (int i = 0; i < 9; i++)
        sums[i] = first * (int16_t)(i / 3 - 1) + second * (int16_t)(i % 3 - 1);
}

/* Makes the tables for 16 activations of each column. The columns are TK_LARGEST_FORMAT_GROUP bytes
 * apart. `values` holds bytes, and is typed as floats only so that load_across can transpose it a
 * quad at a time. Entry 27a + 9b + 3c + d is for the codes a, b, c and d. */
KERNEL static void make_tables(const float *values, table tables[TABLES])
{
    for (size_t v = 0; v < VECTORS; v++) {
        floats even[TABLES], odd[TABLES];
        load_across(values + 2 * v * LANES * (TK_LARGEST_FORMAT_GROUP / 4),
                    TK_LARGEST_FORMAT_GROUP / 4, even);
        load_across(values + (2 * v + 1) * LANES * (TK_LARGEST_FORMAT_GROUP / 4),
                    TK_LARGEST_FORMAT_GROUP / 4, odd);
        for (size_t t = 0; t < TABLES; t++) {
            unsigned_ints a = (unsigned_ints)even[t], b = (unsigned_ints)odd[t];
            shorts front[9], back[9];
            sum_pair((shorts)((a & 0xFFFF) | b << 16), front);
            sum_pair((shorts)(a >> 16 | (b & 0xFFFF0000)), back);
#pragma GCC unroll 81
            for (size_t i = 0; i < TK_TABLE_ENTRIES; i++)
                tables[t][i][v] = front[i / 9] + back[i % 9];
        }
    }
}

typedef enum step_kind { FIRST_STEP, MIDDLE_STEP, LAST_STEP } step_kind;

/* Adds a block's integer sums, times the weight scale and each column's scale, to a row's
 * floats. */
KERNEL TK_INLINE void add_to_floats(shorts sum, floats weight_scale, const floats *scales,
                                    float *sums)
{
    const ints halves[2] = {(ints)((unsigned_ints)sum << 16) >> 16, (ints)sum >> 16};
#pragma GCC unroll 2
    for (size_t i = 0; i < 2; i++)
        store(sums + i * LANES, multiply_add(__builtin_convertvector(halves[i], floats),
                                             weight_scale * scales[i], load(sums + i * LANES)));
}

/* One step for all rows. `kind` is a constant, so each kind compiles to its own loop. */
KERNEL TK_INLINE void add_entries(step_kind kind, tk_lookup block, const tk_table_offsets *offsets,
                                  const void *tables, const floats *scales, tk_row_sums *sums)
{
    shorts(*partials)[VECTORS] = (void *)block.partials;
#pragma GCC unroll 2
    for (size_t row = 0; row < block.rows; row++) {
        const char *entries[TABLES];
#pragma GCC unroll 4
        for (size_t t = 0; t < TABLES; t++)
            entries[t] =
                (const char *)tables + t * sizeof(table) + (uint16_t)(offsets[row] >> 16 * t);
#pragma GCC unroll 2
        for (size_t v = 0; v < VECTORS; v++) {
            shorts sum = kind == FIRST_STEP ? (shorts){0} : partials[row][v];
#pragma GCC unroll 4
            for (size_t t = 0; t < TABLES; t++)
                sum += ((const shorts *)entries[t])[v];
            if (kind == LAST_STEP)
                add_to_floats(sum, splat(block.scales[row]), scales + 2 * v,
                              sums[row] + 2 * v * LANES);
            else
                partials[row][v] = sum;
        }
    }
}

KERNEL static void look_up(const tk_lookup *block, const tk_q8_block *const x[TK_TABLE_COLUMNS],
                           tk_row_sums *sums)
{
    _Alignas(64) table tables[TABLES];
    _Alignas(64) float values[TK_TABLE_COLUMNS][TK_LARGEST_FORMAT_GROUP / 4];
    floats scales[2 * VECTORS];
    for (size_t c = 0; c < TK_TABLE_COLUMNS; c++) {
        memcpy(values[c], x[c]->values, block->group);
        scales[c / LANES][c % LANES] = x[c]->scale;
    }
    for (size_t quad = 0; quad < block->group / 4; quad += TABLES) {
        const tk_table_offsets *offsets = block->offsets + quad / TABLES * block->stride;
        make_tables((const float *)values + quad, tables);
        if (quad == 0)
            add_entries(FIRST_STEP, *block, offsets, tables, scales, sums);
        else if (quad + TABLES < block->group / 4)
            add_entries(MIDDLE_STEP, *block, offsets, tables, scales, sums);
        else
            add_entries(LAST_STEP, *block, offsets, tables, scales, sums);
    }
}

#endif
