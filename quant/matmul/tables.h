/* The table kernels, for vectors of any width whose multiply_add is fused. Include it after a
 * version of lanes.h.
 *
 * Lanes are columns, so one load and one addition do four multiplications for each of 16 or 32.
 * Four tables fill most of the L1 cache, and all rows go past them before the next four are made. A
 * block of 128 adds up in 16 bits. */
#ifndef TK_QUANT_MATMUL_TABLES_H
#define TK_QUANT_MATMUL_TABLES_H

#include "quant/matmul/products.h"
#include "quant/simd/vectors.h"

enum { TABLES = 4, VECTORS = TK_TABLE_COLUMNS / (2 * LANES), LONGEST_GROUP = 128 };

/* The even ones are of LANES columns, and the odd ones of the next LANES. */
typedef int16_t words __attribute__((vector_size(4 * LANES), may_alias));
typedef uint32_t unsigned_ints __attribute__((vector_size(4 * LANES)));
typedef words table[TK_TABLE_ENTRIES][VECTORS];

/* The nine signed sums of the two bytes in each word. */
KERNEL TK_INLINE void sum_pair(words bytes, words sums[9])
{
    words first = (words)(((unsigned_ints)bytes & 0x00FF00FF) << 8) >> 8, second = bytes >> 8;
#pragma GCC unroll 9
    for (int i = 0; i < 9; i++)
        sums[i] = first * (int16_t)(i / 3 - 1) + second * (int16_t)(i % 3 - 1);
}

/* `values` has 16 inputs of each column, LONGEST_GROUP bytes apart. */
KERNEL static void make_tables(const float *values, table tables[TABLES])
{
    for (size_t v = 0; v < VECTORS; v++) {
        floats even[TABLES],
            odd[TABLES]; /* they hold quads, which the shuffles leave as they are */
        load_across(values + 2 * v * LANES * (LONGEST_GROUP / 4), LONGEST_GROUP / 4, even);
        load_across(values + (2 * v + 1) * LANES * (LONGEST_GROUP / 4), LONGEST_GROUP / 4, odd);
        for (size_t t = 0; t < TABLES; t++) {
            unsigned_ints a = (unsigned_ints)even[t], b = (unsigned_ints)odd[t];
            words front[9], back[9];
            sum_pair((words)((a & 0xFFFF) | b << 16), front);
            sum_pair((words)(a >> 16 | (b & 0xFFFF0000)), back);
#pragma GCC unroll 81
            for (size_t i = 0; i < TK_TABLE_ENTRIES; i++)
                tables[t][i][v] = front[i / 9] + back[i % 9];
        }
    }
}

typedef enum pass_kind { FIRST_PASS, MIDDLE_PASS, LAST_PASS } pass_kind;

KERNEL TK_INLINE void add_words(words sum, floats weight_scale, const floats *scales, float *sums)
{
    const ints halves[2] = {(ints)((unsigned_ints)sum << 16) >> 16, (ints)sum >> 16};
#pragma GCC unroll 2
    for (size_t i = 0; i < 2; i++)
        store(sums + i * LANES, multiply_add(__builtin_convertvector(halves[i], floats),
                                             weight_scale * scales[i], load(sums + i * LANES)));
}

KERNEL TK_INLINE void run_pass(pass_kind kind, tk_lookup block, const tk_picks *picks,
                               const void *tables, const floats *scales, tk_row_sums *sums)
{
    words(*partials)[VECTORS] = (void *)block.partials;
#pragma GCC unroll 2
    for (size_t row = 0; row < block.rows; row++) {
        const char *entries[TABLES];
#pragma GCC unroll 4
        for (size_t t = 0; t < TABLES; t++)
            entries[t] =
                (const char *)tables + t * sizeof(table) + (uint16_t)(picks[row] >> 16 * t);
#pragma GCC unroll 2
        for (size_t v = 0; v < VECTORS; v++) {
            words sum = kind == FIRST_PASS ? (words){0} : partials[row][v];
#pragma GCC unroll 4
            for (size_t t = 0; t < TABLES; t++)
                sum += ((const words *)entries[t])[v];
            if (kind == LAST_PASS)
                add_words(sum, splat(block.scales[row]), scales + 2 * v, sums[row] + 2 * v * LANES);
            else
                partials[row][v] = sum;
        }
    }
}

KERNEL static void look_up(const tk_lookup *block, const tk_rounded *const x[TK_TABLE_COLUMNS],
                           tk_row_sums *sums)
{
    _Alignas(64) table tables[TABLES];
    _Alignas(64) float values[TK_TABLE_COLUMNS][LONGEST_GROUP / 4];
    floats scales[2 * VECTORS];
    for (size_t c = 0; c < TK_TABLE_COLUMNS; c++) {
        memcpy(values[c], x[c]->values, block->group);
        scales[c / LANES][c % LANES] = x[c]->scale;
    }
    for (size_t quad = 0; quad < block->group / 4; quad += TABLES) {
        const tk_picks *picks = block->picks + quad / TABLES * block->stride;
        make_tables((const float *)values + quad, tables);
        if (quad == 0)
            run_pass(FIRST_PASS, *block, picks, tables, scales, sums);
        else if (quad + TABLES < block->group / 4)
            run_pass(MIDDLE_PASS, *block, picks, tables, scales, sums);
        else
            run_pass(LAST_PASS, *block, picks, tables, scales, sums);
    }
}

#endif
