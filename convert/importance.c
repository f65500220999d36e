/* The planner that weights a fit by an importance matrix. */
#include "ternkit/convert/imatrix.h"

#include "convert/planner.h"
#include "formats/imatrix.h"
#include "model/names.h"
#include "quant/search/grids.h"

#include <inttypes.h>
#include <string.h>

static bool load(tk_plan *plan, tk_step *step, const tk_tensor *entry, tk_report *report)
{
    const tk_tensor *tensor = step->source;
    uint64_t width = tensor->dims[0], wanted = tensor->count / tensor->dims[1];
    if (entry->count != wanted || entry->type != TK_F32)
        return TK_FAIL(report, "imatrix.mismatch", tk_at_tensor(tensor->name),
                       "%s has %" PRIu64 " %s values for %s, which needs %" PRIu64 " F32: it was "
                       "made for another model. Make one for this model with llama-imatrix.",
                       tk_file_path(entry->file), entry->count, tk_type_name(entry->type),
                       tensor->name, wanted);
    float *values = tk_arena_alloc(&tk_store_of(plan)->arena, wanted, sizeof *values, report);
    if (!values || !tk_imatrix_read(entry, width, values, report))
        return false;
    step->importance = values;
    return true;
}

static bool is_least_squares(tk_encoding encoding)
{
    if (tk_grid_of(encoding.type))
        return encoding.method != TK_METHOD_ABSMAX || encoding.type != TK_Q4_0;
    return tk_type_is_low_bit(encoding.type) &&
           (encoding.method == TK_METHOD_BEST || encoding.method == TK_METHOD_FOUR_LEVEL);
}

static bool is_fitted(const tk_step *step)
{
    bool is_encoded = tk_step_converts(step) && !tk_step_keeps_levels(step);
    return (is_encoded && is_least_squares(step->encoding)) || is_least_squares(step->fallback);
}

static void explain(size_t weighed, size_t folded, size_t lacking, const char *first_lacking,
                    tk_report *report)
{
    if (folded > 0)
        tk_note(report, "imatrix.moot", tk_nowhere(),
                "The importance matrix was not used for %zu folded tensor%s: the "
                "rotation mixes the columns, so they all matter about equally.",
                folded, tk_plural(folded));
    if (lacking > 0)
        tk_warning(
            report, "imatrix.lacks_tensor", tk_at_tensor(first_lacking),
            "The importance matrix has nothing for %zu tensor%s, such as %s, so their fit is "
            "not weighted. Check that it was made for this model.",
            lacking, tk_plural(lacking), first_lacking);
    if (weighed + folded + lacking == 0)
        tk_note(report, "imatrix.unused", tk_nowhere(),
                "The importance matrix was not used: it serves the K-quants and their relatives, "
                "and lossy fits with the method best or four-level.");
}

static bool weigh_steps(tk_plan *plan, const tk_header *planned, const void *imatrix,
                        tk_report *report)
{
    /* Its findings were reported when the types were planned. */
    tk_rotation *rotation =
        tk_plan_adopt(plan, tk_rotation_read(planned, tk_report_quiet(report)), report);
    if (!rotation)
        return false;
    size_t weighed = 0, folded = 0, lacking = 0;
    const char *first_lacking = NULL;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!is_fitted(step))
            continue;
        const tk_tensor *entry = tk_imatrix_entry(imatrix, step->name);
        if (tk_rotation_lists(rotation, step->name)) {
            folded++;
        } else if (tk_name_is_lookup(step->name) || step->source->count == 0 ||
                   (!entry && tk_grid_of(step->encoding.type) &&
                    strcmp(step->name, TK_OUTPUT_HEAD) == 0)) {
            continue; /* llama-imatrix leaves the head out, unless it is asked */
        } else if (!entry) {
            first_lacking = lacking++ ? first_lacking : step->name;
        } else if (load(plan, step, entry, report)) {
            weighed++;
        } else {
            return false;
        }
    }
    explain(weighed, folded, lacking, first_lacking, report);
    return true;
}

bool tk_plan_weigh(tk_plan *plan, const char *path, tk_report *report)
{
    tk_model *imatrix = tk_imatrix_open(path, report);
    bool ok = imatrix && tk_plan_protect(plan, path, report) &&
              tk_plan_apply(plan, weigh_steps, imatrix, report);
    tk_model_close(imatrix);
    return ok;
}
