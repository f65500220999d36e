/* Each step makes the change that saves the most for each byte, among those that fit. As long as
 * the best of all fits, that is the same as lowering the price of a byte, and gives the least cost
 * for the size so far. The steps after that fill what is left.
 *
 * The first change that does not fit may be a large one, such as the embedding's, and worth more
 * than some that came before it. So a second try starts with it. */
#include "convert/allocate/knapsack.h"

uint64_t tk_choose_smallest(tk_item *items, size_t count)
{
    uint64_t total = 0;
    for (tk_item *item = items; item < items + count; item++) {
        tk_type best = TK_UNKNOWN;
        for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
            if (item->sizes[type] &&
                (best == TK_UNKNOWN || item->sizes[type] < item->sizes[best] ||
                 (item->sizes[type] == item->sizes[best] && item->costs[type] < item->costs[best])))
                best = type;
        item->chosen = best;
        total += item->sizes[best];
    }
    return total;
}

typedef struct change {
    tk_item *item;
    tk_type type;
    double saving; /* for each byte */
} change;

static change best_change(tk_item *items, size_t count, uint64_t spare)
{
    change best = {0};
    for (tk_item *item = items; item < items + count; item++) {
        uint64_t size = item->sizes[item->chosen];
        for (tk_type type = 0; type < TK_TYPE_COUNT; type++) {
            if (item->sizes[type] <= size || item->sizes[type] - size > spare)
                continue;
            double saving = ((double)item->costs[item->chosen] - item->costs[type]) /
                            (double)(item->sizes[type] - size);
            if (saving > best.saving)
                best = (change){item, type, saving};
        }
    }
    return best;
}

static uint64_t growth(change c)
{
    return c.item->sizes[c.type] - c.item->sizes[c.item->chosen];
}

/* Starts from the smallest options and the change `first`, if that names an item and fits. Returns
 * the total cost, and sets `*missed` to the first best change that did not fit. */
static double spend(tk_item *items, size_t count, uint64_t spare, change first, change *missed)
{
    tk_choose_smallest(items, count);
    *missed = (change){0};
    change next = first.item && growth(first) <= spare ? first : best_change(items, count, spare);
    for (; next.item; next = best_change(items, count, spare)) {
        spare -= growth(next);
        next.item->chosen = next.type;
        change best = missed->item ? *missed : best_change(items, count, UINT64_MAX);
        if (!missed->item && best.item && growth(best) > spare)
            *missed = best;
    }
    double cost = 0;
    for (const tk_item *item = items; item < items + count; item++)
        cost += item->chosen ? item->costs[item->chosen] : 0;
    return cost;
}

void tk_spend(tk_item *items, size_t count, uint64_t spare)
{
    change missed, unused;
    double plain = spend(items, count, spare, (change){0}, &missed);
    if (missed.item && spend(items, count, spare, missed, &unused) > plain)
        spend(items, count, spare, (change){0}, &unused);
}
