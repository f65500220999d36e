#include "infer/importance.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"

#include <math.h>

typedef struct gatherer {
    const tk_network *network;
    tk_imatrix *imatrix;
    tk_importance **entries; /* by layer and role */
    tk_arena *arena;
} gatherer;

static tk_importance *entry_for(gatherer *g, const tk_input *input, tk_report *report)
{
    tk_importance **slot = &g->entries[input->layer * TK_ROLE_COUNT + input->role];
    if (*slot)
        return *slot;
    size_t planes = input->matrix->dims[2], size = planes * input->plain.width;
    bool is_folded = input->basis.block > 0;
    float *sums = tk_arena_alloc(g->arena, planes + size * (1U + is_folded), sizeof *sums, report);
    if (!sums)
        return NULL;
    *slot = &g->imatrix->entries[g->imatrix->entry_count++];
    **slot = (tk_importance){input->matrix, input->basis, sums + planes,
                             is_folded ? sums + planes + size : NULL, sums};
    return *slot;
}

static bool add_input(void *context, const tk_input *input, tk_report *report)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    const tk_routing *routing = input->routing;
    tk_importance *entry = entry_for(context, input, report);
    size_t width = input->plain.width;
    for (size_t i = 0; entry && i < (routing ? routing->count : input->plain.columns); i++) {
        size_t plane = routing ? routing->experts[i] : 0,
               at = (routing ? tk_column_of_choice(input, i) : i) * width;
        const float *plain = input->plain.values + at, *folded = input->rotated.values + at;
        entry->counts[plane]++;
        math->add_products(entry->plain + plane * width, plain, plain, width);
        if (entry->folded)
            math->add_products(entry->folded + plane * width, folded, folded, width);
    }
    return entry != NULL;
}

static bool check_entries(const gatherer *g, tk_report *report)
{
    const tk_imatrix *imatrix = g->imatrix;
    size_t unused = 0;
    const char *example = NULL;
    for (const tk_importance *e = imatrix->entries; e < imatrix->entries + imatrix->entry_count;
         e++) {
        size_t planes = e->matrix->dims[2];
        for (size_t i = 0; i < planes * e->matrix->dims[0]; i++)
            if (!isfinite(e->plain[i]))
                return tk_refuse_not_finite(g->network, report);
        for (size_t plane = 0; plane < planes; plane++)
            if (e->counts[plane] == 0 && unused++ == 0)
                example = e->matrix->name;
    }
    if (unused > 0)
        tk_warning(
            report, "imatrix.unused_experts", tk_at_tensor(example),
            "No token went to %zu of the experts' matrices, such as some of %s, so their fit "
            "will not be weighted. Give a longer text, or a more varied one.",
            unused, example);
    return true;
}

bool tk_gather_importance(const tk_batch_job *job, tk_imatrix *imatrix, tk_arena *arena,
                          tk_work *work, tk_report *report)
{
    const tk_network *network = job->networks[0];
    size_t most = network->layer_count * TK_ROLE_COUNT;
    gatherer g = {network, imatrix, tk_arena_alloc(arena, most, sizeof(tk_importance *), report),
                  arena};
    tk_batch_job watched = *job;
    watched.observer = (tk_observer){NULL, add_input, &g};
    *imatrix = (tk_imatrix){tk_arena_alloc(arena, most, sizeof(tk_importance), report),
                            .chunk_count = job->chunks.count, job->chunks.length};
    return g.entries && imatrix->entries && tk_run_batches(&watched, "gathering", work, report) &&
           check_entries(&g, report);
}
