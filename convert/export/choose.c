/* Which tensors an export takes, and in what form. */
#include "convert/export/export.h"

#include "convert/plan/planner.h"
#include "formats/npy.h"
#include "gguf/names.h"
#include "gguf/provider.h"

#include <stdlib.h>

static bool check_options(const tk_export_options *options, tk_report *report)
{
    if (options->type != TK_UNKNOWN && !tk_type_is_float(options->type))
        return TK_FAIL(report, "usage.type", tk_nowhere(),
                       "An export cannot hold %s." TK_CURE "Choose F32, F16 or BF16, or --levels.",
                       tk_type_name(options->type));
    if (options->type == TK_BF16 && options->format == TK_NPZ)
        return TK_FAIL(report, "usage.type", tk_nowhere(),
                       "NumPy has no BF16. Choose F32 or F16, or write a .safetensors file.");
    return !options->levels || !options->unfold ||
           TK_FAIL(report, "usage.arguments", tk_nowhere(),
                   "Unfolded weights lie on no levels." TK_CURE
                   "Give --levels or --unfold, not both.");
}

/* A step that keeps a low-bit type stands for levels and scales. */
static bool shape_step(const tk_export *job, tk_step *step, tk_report *report)
{
    const tk_export_options *options = &job->options;
    const tk_tensor *tensor = step->source = tk_tensor_values(step->source);
    if (options->unfold)
        step->unfold = tk_rotation_basis(job->rotation, tensor);
    step->layout = NULL;
    if (options->levels && tk_type_is_low_bit(tensor->type))
        return true;
    if (tk_can_decode(tensor->type)) {
        step->encoding.type = options->type ? options->type : TK_F32;
        return true;
    }
    /* Integers and doubles are copied as they are. */
    return (tk_npy_dtype(tensor->type) && !tk_step_rotates(step)) ||
           TK_FAIL(
               report, "export.undecodable", tk_at_tensor(tensor->name),
               "%s is %s, which ternkit cannot decode." TK_CURE
               "Leave it out with --exclude, or turn the model into F16 with llama-quantize first.",
               tensor->name, tk_tensor_type_label(tensor).text);
}

static bool choose_steps(const tk_export *job, tk_report *report)
{
    const tk_export_options *options = &job->options;
    tk_plan *plan = job->plan;
    size_t kept = 0, low_bit = 0;
    bool ok = true;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if ((options->only.count > 0 && !tk_selects(options->only, step->name)) ||
            tk_selects(options->exclude, step->name))
            continue;
        ok &= shape_step(job, step, report);
        low_bit += tk_type_is_low_bit(step->source->type);
        plan->steps[kept++] = *step;
    }
    plan->step_count = kept;
    if (options->unfold)
        tk_header_remove_prefix(plan->keys, TK_ROTATION_PREFIX);
    if (options->keep_split)
        tk_plan_keep_split(plan);
    if (kept == 0)
        return TK_FAIL(report, "export.nothing", tk_nowhere(),
                       "No tensor of %s is left to export. Exclude less, or name another file.",
                       tk_plan_path(plan));
    return ok && (!options->levels || low_bit > 0 ||
                  TK_FAIL(report, "export.no_levels", tk_nowhere(),
                          "No chosen tensor has a low-bit type, so there are no levels." TK_CURE
                          "Leave out --levels, or pack the model with gguf-quantize first."));
}

static bool choose(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    tk_export *job = (tk_export *)given;
    return tk_selection_check_in(job->options.only, planned, tk_plan_path(plan), report) &&
           tk_selection_check_in(job->options.exclude, planned, tk_plan_path(plan), report) &&
           (job->rotation = tk_plan_adopt(plan, tk_rotation_read(planned, report), report)) &&
           choose_steps(job, report);
}

tk_export *tk_export_new(const tk_model *model, const tk_export_options *options, tk_report *report)
{
    tk_export *job = check_options(options, report) ? tk_alloc(1, sizeof *job, report) : NULL;
    if (!job)
        return NULL;
    *job = (tk_export){tk_plan_new(model, report), *options};
    if (job->plan && tk_plan_apply(job->plan, choose, job, report))
        return job;
    tk_export_free(job);
    return NULL;
}

void tk_export_free(tk_export *job)
{
    if (job)
        tk_plan_free(job->plan);
    free(job);
}
