/* The planner that weights a fit by an importance matrix. */
#include "convert/quantize/quantize.h"

#include "formats/imatrix.h"
#include "quant/search/grids.h"

#include <inttypes.h>
#include <string.h>

/* Estimates the mean squares of the folded inputs. Each is a signed sum over its rotation block, so
 * if the plain inputs are uncorrelated, it has the mean of their squares. A fold with blocks of 1
 * only reorders the heads. `scratch` holds a row. */
static void fold_squares(tk_basis basis, float *squares, size_t count, float *scratch)
{
    size_t block = basis.block;
    tk_fold_rows(&(tk_basis){1, basis.width, NULL, basis.key_heads, basis.repeats}, squares,
                 count / basis.width, scratch);
    for (float *run = squares; run < squares + count; run += block) {
        float mean = (float)(tk_sum_of_magnitudes(run, block) / (double)block);
        for (size_t i = 0; i < block; i++)
            run[i] = mean;
    }
}

/* `into` is the basis that a plain entry must be folded into. */
static bool load(tk_plan *plan, tk_step *step, const tk_tensor *entry, tk_basis into,
                 tk_report *report)
{
    const tk_tensor *tensor = step->source;
    uint64_t width = tensor->dims[0], wanted = tensor->count / tensor->dims[1];
    if (entry->count != wanted || entry->type != TK_F32)
        return TK_FAIL(report, "imatrix.mismatch", tk_at_tensor(tensor->name),
                       "%s has %" PRIu64 " %s values for %s, which needs %" PRIu64 " F32: it was "
                       "made for another model. Make one for this model.",
                       tk_file_path(entry->file), entry->count, tk_type_name(entry->type),
                       tensor->name, wanted);
    float *values =
        tk_arena_alloc(&plan->arena, wanted + (into.block ? width : 0), sizeof *values, report);
    if (!values || !tk_imatrix_read(entry, width, values, report))
        return false;
    if (into.block > 0)
        fold_squares(into, values, wanted, values + wanted);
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
    return (tk_step_encodes_floats(step) && is_least_squares(step->encoding)) ||
           is_least_squares(step->fallback);
}

typedef struct weighing {
    const tk_model *imatrix;
    const tk_rotation *rotation;
    size_t weighed;
    size_t unfolded; /* of the weighed tensors, those that the plan unfolds */
    size_t even;     /* folded so that all columns of a group matter equally */
    size_t lacking;  /* with no entry in the file */
    const char *first_lacking;
} weighing;

static void explain(const weighing *w, tk_report *report)
{
    if (w->even > 0)
        tk_note(report, "imatrix.moot", tk_nowhere(),
                "The importance matrix was not used for %zu folded tensor%s. It was not made with "
                "this rotation, which mixes the columns so that all matter about equally.",
                w->even, tk_plural(w->even));
    if (w->unfolded > 0 && !tk_imatrix_is_plain(w->imatrix))
        tk_note(report, "imatrix.basis", tk_nowhere(),
                "The importance matrix does not say which basis it is in, and was taken as "
                "plain. That is wrong if it was made on the folded model." TK_CURE
                "If so, make one with gguf-run imatrix.");
    if (w->lacking > 0)
        tk_warning(
            report, "imatrix.lacks_tensor", tk_at_tensor(w->first_lacking),
            "The importance matrix has nothing for %zu tensor%s, such as %s, so their fit is "
            "not weighted. Check that it was made for this model.",
            w->lacking, tk_plural(w->lacking), w->first_lacking);
    if (w->weighed + w->even + w->lacking == 0)
        tk_note(report, "imatrix.unused", tk_nowhere(),
                "The importance matrix was not used: it serves the K-quants and their relatives, "
                "and lossy fits with the method best or four-level.");
}

static bool weigh_step(weighing *w, tk_plan *plan, tk_step *step, tk_report *report)
{
    tk_tensor result = tk_step_result(step);
    tk_basis basis = tk_rotation_basis(w->rotation, &result), into = {0};
    const tk_tensor *entry = tk_imatrix_entry(w->imatrix, step->name, &basis);
    if (tk_name_is_lookup(step->name) || step->source->count == 0)
        return true;
    if (!entry && basis.block >= tk_type_about(step->encoding.type)->group) {
        w->even++;
        return true;
    }
    if (!entry) {
        entry = tk_imatrix_entry(w->imatrix, step->name, &into);
        into = basis;
    }
    /* llama-imatrix leaves the head out, unless it is asked. */
    if (!entry && tk_grid_of(step->encoding.type) && strcmp(step->name, TK_OUTPUT_HEAD) == 0)
        return true;
    if (!entry) {
        w->first_lacking = w->lacking++ ? w->first_lacking : step->name;
        return true;
    }
    w->weighed++;
    w->unfolded += step->unfold.block > 0 && basis.block == 0;
    return load(plan, step, entry, into, report);
}

static bool weigh_steps(tk_plan *plan, const tk_header *planned, const void *imatrix,
                        tk_report *report)
{
    /* The rotation's findings were reported when the types were planned. */
    weighing w = {imatrix,
                  tk_plan_adopt(plan, tk_rotation_read(planned, tk_report_quiet(report)), report)};
    if (!w.rotation)
        return false;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (is_fitted(step) && !weigh_step(&w, plan, step, report))
            return false;
    explain(&w, report);
    return w.weighed == 0 || tk_imatrix_credit(imatrix, plan->keys, report);
}

bool tk_plan_weigh(tk_plan *plan, const char *path, tk_report *report)
{
    tk_model *imatrix = tk_imatrix_open(path, report);
    bool ok = imatrix && tk_plan_protect(plan, path, report) &&
              tk_plan_apply(plan, weigh_steps, imatrix, report);
    tk_model_close(imatrix);
    return ok;
}
