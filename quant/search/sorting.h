/* Sorting groups by magnitude, for the exact fit of quant/codec/fit.c. Include it after a version
 * of lanes.h, to get `fit_ternary` and `argsort`.
 *
 * Each lane holds a different group, so a sorting network needs only minimum and maximum, with no
 * shuffles or branches. Runs of eight keys are sorted first, and bitonic merges then double the
 * runs until they are whole groups. */
#ifndef TK_QUANT_SEARCH_SORTING_H
#define TK_QUANT_SEARCH_SORTING_H

#include "core/bytes.h"
#include "quant/search/arithmetic.h"

KERNEL TK_INLINE void order(floats *larger, floats *smaller)
{
    floats a = *larger, b = *smaller;
    *larger = greater(a, b);
    *smaller = lesser(a, b);
}

/* Batcher's odd-even merge sort. */
KERNEL TK_INLINE void sort_eight(floats *keys)
{
    static const uint8_t pairs[19][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6},
                                         {5, 7}, {1, 2}, {5, 6}, {0, 4}, {1, 5}, {2, 6}, {3, 7},
                                         {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};
    floats k[8];
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        k[i] = keys[i];
#pragma GCC unroll 19
    for (size_t i = 0; i < TK_COUNT(pairs); i++)
        order(&k[pairs[i][0]], &k[pairs[i][1]]);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        keys[i] = k[i];
}

/* Does log₂(held) stages of a bitonic merge on every run of `size` keys, with `held` evenly spaced
 * keys in registers at a time. The first stage of a merge is `mirrored`: it pairs keys from the
 * outside in, so that both halves may be sorted in the same direction. */
KERNEL TK_INLINE void merge_stages(floats *keys, size_t count, size_t size, size_t held,
                                   bool mirrored)
{
    size_t gap = size / held;
    for (floats *run = keys; run < keys + count; run += size) {
        for (size_t start = 0; start < gap; start++) {
            floats k[16], *at[2] = {run + start, run + (mirrored ? gap - 1 - start : start)};
#pragma GCC unroll 16
            for (size_t i = 0; i < held; i++)
                k[i] = at[i >= held / 2][i * gap];
#pragma GCC unroll 4
            for (size_t half = held / 2; half > 0; half /= 2)
#pragma GCC unroll 16
                for (size_t i = 0; i < held; i++)
                    if (!(i & half))
                        order(&k[i], &k[mirrored && half == held / 2 ? held - 1 - i : i + half]);
#pragma GCC unroll 16
            for (size_t i = 0; i < held; i++)
                at[i >= held / 2][i * gap] = k[i];
        }
    }
}

/* Largest first. `count` is 64, 128 or 256. */
KERNEL static void sort_keys(floats *keys, size_t count)
{
    for (size_t i = 0; i < count; i += 8)
        sort_eight(keys + i);
    merge_stages(keys, count, 16, 16, true);
    merge_stages(keys, count, 32, 4, true);
    merge_stages(keys, count, 8, 8, false);
    merge_stages(keys, count, 64, 8, true);
    merge_stages(keys, count, 8, 8, false);
    if (count >= 128) {
        merge_stages(keys, count, 128, 16, true);
        merge_stages(keys, count, 8, 8, false);
    }
    if (count >= 256) {
        merge_stages(keys, count, 256, 4, true);
        merge_stages(keys, count, 64, 8, false);
        merge_stages(keys, count, 8, 8, false);
    }
}

/* If the k largest weights get level ±1, the best scale is their mean magnitude, and it reduces the
 * squared error by k × mean². This tries every k. */
KERNEL static void fit_ternary(const float *weights, size_t group, size_t groups, float *scales)
{
    floats keys[TK_MAX_GROUP];
    for (size_t first = 0; first < groups; first += LANES) {
        size_t lanes = tk_min(groups - first, LANES);
        load_blocks(weights + first * group, group, lanes, keys);
        for (size_t j = 0; j < group; j++)
            keys[j] = magnitude(keys[j]);
        sort_keys(keys, group);
        floats sum = {0}, taken = {0}, best_gain = {0}, best = {0};
        for (size_t j = 0; j < group; j++) {
            sum += keys[j];
            taken += 1;
            floats mean = sum / taken, gain = mean * sum;
            best = pick(gain > best_gain, mean, best);
            best_gain = greater(gain, best_gain);
        }
        memcpy(scales + first, &best, lanes * sizeof *scales);
    }
}

/* Each weight's index replaces the lowest byte of its key, and is sorted along with it. */
KERNEL static void argsort(const float *weights, size_t group, size_t groups, uint8_t *indices)
{
    floats keys[TK_MAX_GROUP];
    for (size_t first = 0; first < groups; first += LANES) {
        size_t lanes = tk_min(groups - first, LANES);
        load_blocks(weights + first * group, group, lanes, keys);
        for (size_t j = 0; j < group; j++)
            keys[j] = (floats)(((ints)magnitude(keys[j]) & ~UINT8_MAX) | (int32_t)j);
        sort_keys(keys, group);
        for (size_t lane = 0; lane < lanes; lane++)
            for (size_t j = 0; j < group; j++)
                indices[(first + lane) * group + j] = (uint8_t)((ints)keys[j])[lane];
    }
}

#endif
