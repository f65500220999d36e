#include "ternkit/convert/edit.h"

#include "convert/follow.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "model/names.h"

#include <stdlib.h>

typedef struct block {
    bool loses, keeps;   /* a tensor */
    uint64_t gone_below; /* how many blocks before it go altogether */
} block;

typedef struct dropping {
    tk_plan *plan;
    block *blocks; /* and one more, for all numbers past the declared ones */
    uint64_t count;
    tk_buffer listings;
    tk_report *report;
} dropping;

/* Tensors outside the blocks count with those past the end. */
static block *block_of(const dropping *d, const char *name)
{
    uint64_t number = d->count;
    tk_name_in_layer(name, &number);
    return &d->blocks[tk_min(number, d->count)];
}

static bool relist(dropping *d, const char *name, const char *becomes)
{
    return tk_buffer_append(&d->listings, &(tk_listing){name, becomes}, sizeof(tk_listing),
                            d->report);
}

static bool remove_steps(dropping *d, tk_selection selection)
{
    tk_plan *plan = d->plan;
    size_t kept = 0;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (tk_step_is_graft(plan, step) || !tk_selects(selection, step->name)) {
            block_of(d, step->name)->keeps = true;
            plan->steps[kept++] = *step;
            continue;
        }
        block_of(d, step->name)->loses = true;
        if (!relist(d, step->name, NULL))
            return false;
    }
    plan->step_count = kept;
    return true;
}

static bool close_gaps(dropping *d)
{
    tk_plan *plan = d->plan;
    for (block *b = d->blocks; b < d->blocks + d->count; b++)
        b[1].gone_below = b->gone_below + (b->loses && !b->keeps);
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        uint64_t number, shift = block_of(d, step->name)->gone_below;
        if (shift == 0 || !tk_name_in_layer(step->name, &number))
            continue;
        const char *name = tk_move_to_block(plan, step->name, number - shift, d->report);
        if (!name || !relist(d, step->name, name))
            return false;
        step->name = name;
    }

    uint64_t mtp = tk_min(tk_header_arch_uint(plan->keys, "nextn_predict_layers", 0), d->count);
    uint64_t gone = d->blocks[d->count].gone_below;
    uint64_t mtp_gone = gone - d->blocks[d->count - mtp].gone_below;
    return gone == 0 || tk_follow_blocks(plan, d->count - gone, mtp - mtp_gone, d->report);
}

bool tk_plan_drop(tk_plan *plan, tk_selection selection, tk_report *report)
{
    uint64_t declared = tk_header_arch_uint(plan->keys, "block_count", 0);
    dropping d = {plan, .count = declared <= TK_MAX_TENSORS ? declared : 0, .report = report};
    d.blocks = tk_alloc(d.count + 1, sizeof *d.blocks, report);
    bool ok = d.blocks && tk_selection_check(selection, plan->model, report) &&
              remove_steps(&d, selection) && close_gaps(&d) &&
              tk_follow_lists(plan, &d.listings, report);
    tk_buffer_free(&d.listings);
    free(d.blocks);
    return ok;
}
