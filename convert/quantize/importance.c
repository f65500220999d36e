/* The planner that weights a fit by an importance matrix. */
#include "convert/quantize/quantize.h"

#include "formats/sensitivity.h"
#include "gguf/names.h"
#include "quant/search/grids.h"

#include <stdlib.h>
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
bool tk_read_importance(const tk_tensor *const entries[2], const tk_tensor *tensor, tk_basis into,
                        float *values, tk_report *report)
{
    size_t width = tensor->dims[0], count = tensor->count / tensor->dims[1];
    float *spare = tk_alloc(count, sizeof *spare, report);
    bool ok = spare && tk_imatrix_read(entries[0], tensor->name, count, values, report) &&
              (!entries[1] || tk_imatrix_read(entries[1], tensor->name, count, spare, report));
    for (size_t i = 0; ok && i < count; i++)
        values[i] += spare[i];
    if (ok)
        tk_imatrix_normalize(values, count, width);
    if (ok && into.block > 0)
        fold_squares(into, values, count, spare);
    free(spare);
    return ok;
}

void tk_find_fisher(const tk_header *imatrix, const tk_header *planned, const char *name,
                    const char *ending, const tk_tensor *entries[2])
{
    bool is_tied = strcmp(name, TK_EMBEDDING) == 0 && !tk_header_tensor(planned, TK_OUTPUT_HEAD);
    entries[0] = tk_sensitivity_array(imatrix, name, ending);
    entries[1] = is_tied ? tk_sensitivity_array(imatrix, TK_OUTPUT_HEAD, ending) : NULL;
}

static bool load(tk_plan *plan, tk_step *step, const tk_tensor *const entries[2], tk_basis into,
                 tk_report *report)
{
    const tk_tensor *tensor = step->source;
    float *values =
        tk_arena_alloc(&plan->arena, tensor->count / tensor->dims[1], sizeof *values, report);
    step->importance = values;
    return values && tk_read_importance(entries, tensor, into, values, report);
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
    const tk_header *imatrix, *planned;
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
    const tk_tensor *fisher[2];
    tk_find_fisher(w->imatrix, w->planned, step->name, TK_IN_FISHER, fisher);
    if ((tk_name_is_lookup(step->name) && !fisher[0]) || step->source->count == 0)
        return true;
    if (!entry && basis.block >= tk_type_about(step->encoding.type)->group) {
        w->even++;
        return true;
    }
    if (!entry || (fisher[0] && basis.block == 0)) {
        entry = fisher[0] ? fisher[0] : tk_imatrix_entry(w->imatrix, step->name, &into);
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
    return load(plan, step, (const tk_tensor *[]){entry, entry == fisher[0] ? fisher[1] : NULL},
                into, report);
}

static bool weigh_steps(tk_plan *plan, const tk_header *planned, const void *given,
                        tk_report *report)
{
    const tk_weighing *by = given;
    /* The rotation's findings were reported when the types were planned. */
    weighing w = {by->imatrix, planned,
                  tk_plan_adopt(plan, tk_rotation_read(planned, tk_report_quiet(report)), report)};
    if (!w.rotation)
        return false;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (is_fitted(step) && !weigh_step(&w, plan, step, report))
            return false;
    if (!by->path)
        return true;
    explain(&w, report);
    return tk_plan_protect(plan, by->path, report) &&
           (w.weighed == 0 || tk_imatrix_credit(by->imatrix, by->path, plan->keys, report));
}

bool tk_plan_weigh(tk_plan *plan, tk_weighing by, tk_report *report)
{
    return !by.imatrix || tk_plan_apply(plan, weigh_steps, &by, report);
}

tk_model *tk_open_importance(const tk_plan *plan, const char *path, tk_work *work,
                             tk_report *report)
{
    tk_model *imatrix = tk_imatrix_open(path, report);
    if (!imatrix || !tk_is_sensitivity(imatrix->header))
        return imatrix;
    tk_label own;
    const tk_value *named = tk_header_get(imatrix->header, TK_KEY_SENSITIVITY_MODEL);
    if (tk_plan_name_weights(plan, &own, work, report) &&
        (tk_value_is_text(named, own.text) ||
         TK_FAIL(report, "imatrix.other_model", tk_at_key(TK_KEY_SENSITIVITY_MODEL),
                 "%s was measured on other weights (%s) than those of %s (%s)." TK_CURE
                 "Measure this model with gguf-run sensitivity, with any --lora too.",
                 path, tk_text_label(named).text, tk_plan_path(plan), own.text)))
        return imatrix;
    tk_model_close(imatrix);
    return NULL;
}
