/* The planner that drops tensors. When all tensors of a layer go, the later layers are renumbered
 * to close the gap, and the counts of layers and the rotation's lists follow. */
#include "convert/edit/edit.h"

#include "convert/edit/update_keys.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "model/names.h"

#include <stdlib.h>

typedef struct layer {
    bool loses_tensor, keeps_tensor;
    uint64_t gone_below; /* how many layers before it go altogether */
} layer;

typedef struct dropping {
    tk_plan *plan;
    layer *layers; /* `count` of them, and one more for all other tensors */
    uint64_t count, mtp_count;
    tk_buffer listings;
    tk_report *report;
} dropping;

static layer *layer_of(const dropping *d, const char *name)
{
    uint64_t number = d->count;
    tk_name_in_layer(name, &number);
    return &d->layers[tk_min(number, d->count)];
}

static bool relist(dropping *d, const char *name, const char *becomes)
{
    return tk_buffer_append(&d->listings, &(tk_listing){name, becomes}, sizeof(tk_listing),
                            d->report);
}

/* A pattern applies to grafted tensors only if it matches no name that the input has. So one plan
 * can drop a tensor and graft another of that name. */
static bool targets_grafts(const tk_plan *plan, const tk_pattern *pattern)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (!tk_step_is_new(plan, step) && tk_pattern_matches(pattern, step->name))
            return false;
    return true;
}

static bool remove_steps(dropping *d, tk_selection selection)
{
    tk_plan *plan = d->plan;
    const tk_pattern **patterns =
        tk_arena_alloc(&plan->arena, selection.count, sizeof(tk_pattern *), d->report);
    if (!patterns)
        return false;
    tk_selection of_grafts = {patterns};
    for (size_t i = 0; i < selection.count; i++)
        if (targets_grafts(plan, selection.patterns[i]))
            patterns[of_grafts.count++] = selection.patterns[i];
    size_t kept = 0;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!tk_selects(tk_step_is_graft(plan, step) ? of_grafts : selection, step->name)) {
            layer_of(d, step->name)->keeps_tensor = true;
            plan->steps[kept++] = *step;
            continue;
        }
        layer_of(d, step->name)->loses_tensor = true;
        if (!relist(d, step->name, NULL))
            return false;
    }
    plan->step_count = kept;
    return true;
}

static bool close_gaps(dropping *d)
{
    tk_plan *plan = d->plan;
    for (layer *b = d->layers; b < d->layers + d->count; b++)
        b[1].gone_below = b->gone_below + (b->loses_tensor && !b->keeps_tensor);
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        uint64_t number, shift = layer_of(d, step->name)->gone_below;
        if (shift == 0 || !tk_name_in_layer(step->name, &number))
            continue;
        const char *name = tk_move_to_layer(plan, step->name, number - shift, d->report);
        if (!name || !relist(d, step->name, name))
            return false;
        step->name = name;
    }

    uint64_t gone = d->layers[d->count].gone_below;
    uint64_t mtp_gone = gone - d->layers[d->count - d->mtp_count].gone_below;
    return gone == 0 ||
           tk_update_layer_counts(plan, d->count - gone, d->mtp_count - mtp_gone, d->report);
}

static bool drop(tk_plan *plan, const tk_header *planned, const void *options, tk_report *report)
{
    const tk_selection *selection = options;
    tk_hyperparameters model = tk_hyperparameters_read(planned);
    dropping d = {plan, .count = model.layers <= TK_MAX_TENSORS ? model.layers : 0,
                  .report = report};
    d.mtp_count = tk_min(model.mtp_layers, d.count);
    d.layers = tk_alloc(d.count + 1, sizeof *d.layers, report);
    bool ok = d.layers && tk_selection_check_in(*selection, planned, tk_plan_path(plan), report) &&
              remove_steps(&d, *selection) && close_gaps(&d) &&
              tk_update_lists(plan, &d.listings, report);
    tk_buffer_free(&d.listings);
    free(d.layers);
    return ok;
}

bool tk_plan_drop(tk_plan *plan, tk_selection selection, tk_report *report)
{
    return tk_plan_apply(plan, drop, &selection, report);
}
