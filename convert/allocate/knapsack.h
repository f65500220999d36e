/* Choosing one option for each item, for the least total cost within a total size. */
#ifndef TK_CONVERT_ALLOCATE_KNAPSACK_H
#define TK_CONVERT_ALLOCATE_KNAPSACK_H

#include "gguf/types.h"

/* A tensor, with an option for each type. */
typedef struct tk_item {
    uint64_t sizes[TK_TYPE_COUNT]; /* 0 where it may not have the type */
    float costs[TK_TYPE_COUNT];
    tk_type chosen; /* TK_UNKNOWN if it has no option */
} tk_item;

/* Chooses the smallest option of each, and returns their total size. */
uint64_t tk_choose_smallest(tk_item *items, size_t count);

/* Chooses options that take up to `spare` more bytes than those. It stops only when no change of
 * one item that lowers the cost fits. */
void tk_spend(tk_item *items, size_t count, uint64_t spare);

#endif
