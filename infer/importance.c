#include "infer/importance.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"

#include <math.h>

bool tk_start_gathering(tk_gatherer *gatherer, const tk_network *network, tk_header *imatrix,
                        tk_report *report)
{
    *gatherer =
        (tk_gatherer){network, imatrix,
                      tk_arena_alloc(tk_header_arena(imatrix), network->layer_count * TK_ROLE_COUNT,
                                     sizeof(tk_importance), report)};
    return gatherer->entries != NULL;
}

bool tk_gather_input(void *context, const tk_input *input, tk_report *report)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    const tk_routing *routing = input->routing;
    const tk_gatherer *g = context;
    tk_importance *entry = &g->entries[input->layer * TK_ROLE_COUNT + input->role];
    if (!entry->matrix &&
        !tk_imatrix_add_entry(g->imatrix, input->matrix, &input->basis, entry, report))
        return false;
    size_t width = input->plain.width;
    for (size_t i = 0; i < (routing ? routing->count : input->plain.columns); i++) {
        size_t plane = routing ? routing->experts[i] : 0,
               at = (routing ? tk_column_of_choice(input, i) : i) * width;
        const float *plain = input->plain.values + at, *folded = input->rotated.values + at;
        entry->counts[plane]++;
        math->add_products(entry->plain + plane * width, plain, plain, width);
        if (entry->folded)
            math->add_products(entry->folded + plane * width, folded, folded, width);
    }
    return true;
}

bool tk_check_gathered(const tk_gatherer *gatherer, tk_report *report)
{
    const tk_importance *end = gatherer->entries + gatherer->network->layer_count * TK_ROLE_COUNT;
    size_t unused = 0;
    const char *example = NULL;
    for (const tk_importance *e = gatherer->entries; e < end; e++) {
        size_t planes = e->matrix ? e->matrix->dims[2] : 0;
        for (size_t i = 0; planes > 0 && i < planes * e->matrix->dims[0]; i++)
            if (!isfinite(e->plain[i]))
                return tk_refuse_not_finite(gatherer->network, report);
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

bool tk_gather_importance(const tk_batch_job *job, tk_header *imatrix, tk_work *work,
                          tk_report *report)
{
    tk_gatherer g;
    tk_batch_job watched = *job;
    watched.observer = (tk_observer){NULL, tk_gather_input, &g};
    return tk_start_gathering(&g, job->networks[0], imatrix, report) &&
           tk_run_batches(&watched, "gathering", work, report) && tk_check_gathered(&g, report);
}
