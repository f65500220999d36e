/* The last word on a quantization. Types can change while a plan runs, as steps fall back, so only
 * here are general.file_type set and the notes on the result written. */
#include "convert/quantize/quantize.h"

#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/departures.h"

typedef struct census {
    uint64_t weights[TK_TYPE_COUNT];
    const tk_layout *layouts[TK_TYPE_COUNT];

    size_t low_bit, quantized, changed;
    uint64_t as_asked; /* weights in matrices of the target type */
    size_t reasons[TK_REASON_COUNT];
    const tk_step *first[TK_REASON_COUNT];
    const tk_step *worst; /* by relative error */
    size_t rounded, by_codebook;
    bool four_levels, is_weighted;
} census;

const char *tk_reason_text(tk_reason reason)
{
    static const char *const texts[TK_REASON_COUNT] = {
        [TK_AS_ASKED] = "",
        [TK_OFF_LEVELS] = "no exact fit",
        [TK_ROW_LENGTH] = "rows are not whole groups",
        [TK_UNDECODABLE] = "cannot be decoded",
    };
    return texts[reason];
}

static void count_step(census *c, const tk_step *step, tk_type target)
{
    tk_type type = step->encoding.type;
    c->weights[type] += step->source->count;
    c->layouts[type] = step->layout ? step->layout : c->layouts[type];
    uint64_t weights = step->source->rank >= 2 ? step->source->count : 0;
    c->as_asked += type == target || type == tk_stand_in_for(target) ? weights : 0;
    c->changed += tk_step_converts(step) || step->layout != step->source->layout;
    c->low_bit += tk_type_is_low_bit(type);
    c->quantized += tk_type_about(type)->group > 1;
    if (c->reasons[step->reason]++ == 0)
        c->first[step->reason] = step;

    double error = tk_relative_error(step->loss);
    c->rounded += error > 0;
    if (error > 0 && (!c->worst || error > tk_relative_error(c->worst->loss)))
        c->worst = step;
    c->by_codebook += error > 0 && tk_type_has_codebook(type);
    c->is_weighted |= step->importance || step->is_calibrated;
    c->four_levels |= tk_type_is_low_bit(type) && error > 0 && tk_top_level(type) == 2 &&
                      step->encoding.method == TK_METHOD_FOUR_LEVEL;
}

static bool refuse_unpackable(const tk_plan *plan, const census *c, tk_report *report)
{
    const char *path = tk_plan_path(plan), *name = tk_type_name(plan->target);
    if (c->reasons[TK_OFF_LEVELS] == 0)
        return TK_FAIL(report, "quantize.nothing_fits", tk_nowhere(),
                       "%s has no matrix that %s can hold, which takes a decodable type and rows "
                       "that are a multiple of %u. Choose another type.",
                       path, name, tk_type_about(plan->target)->group);
    tk_error(
        report, "quantize.not_ternary", tk_nowhere(),
        "No matrix in %s lies on the levels of %s, so it is not a ternary model, or not in this "
        "basis. Plain rounding would turn most of its weights to zero and ruin it." TK_CURE
        "Choose Q8_0; or --fold --like PACK, if it was unfolded; or --lossy, to accept a much "
        "worse model.",
        path, name);
    tk_offer(report, plan->keys->shell_path, TK_DO_Q8_0, NULL, NULL);
    return false;
}

/* Whether nothing was converted, and no matrix has the type that was asked for. */
static bool misses_target(const census *c)
{
    return c->changed == 0 && c->as_asked == 0;
}

static const char *target_name(const tk_plan *plan)
{
    const tk_mix *mix = plan->mix;
    return mix ? mix->name : tk_type_name(plan->target);
}

/* general.file_type has no value for a plain K-quant, which takes that of the mix with its name. */
static int choose_file_type(const tk_plan *plan, const census *c)
{
    const tk_mix *mix = tk_mix_named(target_name(plan));
    if (mix && (c->weights[plan->target] || c->weights[tk_stand_in_for(plan->target)]))
        return mix->file_type;
    tk_type type = c->weights[plan->target] ? plan->target : tk_plan_main_type(plan);
    int file_type = tk_file_type_in(type, c->layouts[type]);
    if (file_type != TK_NO_FILE_TYPE && plan->step_count > 0)
        return file_type;
    return mix ? mix->file_type : tk_type_about(plan->target)->file_type;
}

static bool label(tk_plan *plan, const census *c, tk_report *report)
{
    tk_header *keys = plan->keys;
    int file_type = choose_file_type(plan, c);
    if (!plan->keeps_file_type && !misses_target(c) &&
        !tk_header_set_number(keys, TK_KEY_FILE_TYPE, TK_VALUE_U32, (uint64_t)file_type, report))
        return false;

    /* OxiBonsai's markers would make the new tensors be misread. */
    if (c->weights[TK_Q2_0_OXI] > 0)
        return true;
    tk_header_remove(keys, TK_KEY_OXI_FORMAT);
    const tk_value *version = tk_header_get(keys, TK_KEY_QUANTIZATION_VERSION);
    return (version ? version->type != TK_VALUE_STRING : c->quantized == 0) ||
           tk_header_set_number(keys, TK_KEY_QUANTIZATION_VERSION, TK_VALUE_U32,
                                TK_QUANTIZATION_VERSION, report);
}

static void explain_reasons(const tk_plan *plan, const census *c, tk_report *report)
{
    static const char *const codes[TK_REASON_COUNT] = {
        [TK_OFF_LEVELS] = "quantize.kept",
        [TK_ROW_LENGTH] = "quantize.fallback",
        [TK_UNDECODABLE] = "quantize.copied",
    };
    for (tk_reason reason = 0; reason < TK_REASON_COUNT; reason++) {
        const tk_step *first = c->first[reason];
        if (!first || reason == TK_AS_ASKED)
            continue;
        tk_tensor result = tk_step_result(first);
        const char *wanted = plan->mix ? "of the mix's type" : target_name(plan);
        tk_note(report, codes[reason], tk_at_tensor(first->name),
                "%zu %s not %s (%s); the first, %s, is %s.", c->reasons[reason],
                c->reasons[reason] == 1 ? "matrix is" : "matrices are", wanted,
                tk_reason_text(reason), first->name, tk_tensor_type_label(&result).text);
    }
}

static void explain_unchanged(const tk_plan *plan, const census *c, tk_report *report)
{
    const char *target = target_name(plan);
    if (misses_target(c))
        tk_warning(report, "quantize.unchanged", tk_nowhere(),
                   "No tensor was converted to %s, so the output is a copy: %s has no weight "
                   "matrix that takes it." TK_CURE
                   "To convert other tensors, name them with --tensor-type.",
                   target, tk_plan_path(plan));
    else if (c->changed == 0)
        tk_note(report, "quantize.unchanged", tk_nowhere(),
                "No tensor was converted: the weights are %s already.", target);
}

static void explain_loss(const tk_plan *plan, const census *c, tk_report *report)
{
    double overall = tk_relative_error(tk_plan_loss(plan));
    if (c->worst && !c->worst->is_calibrated && !tk_report_find(report, "quantize.lossy"))
        tk_note(
            report, "quantize.rounded", tk_at_tensor(c->worst->name),
            "%zu tensor%s rounded: the relative error is %.3g overall, and at most %.3g, in %s.",
            c->rounded, c->rounded == 1 ? " was" : "s were", overall,
            tk_relative_error(c->worst->loss), c->worst->name);
    /* A rotation makes the weights matter alike. */
    if (c->by_codebook > 0 && !c->is_weighted && !tk_rotation_is_declared(plan->keys))
        tk_warning(
            report, "quantize.unweighted", tk_nowhere(),
            "%zu tensor%s rounded to IQ2 or IQ3 as if all weights mattered alike. These types "
            "have no zero, and a few small weights can decide whether a model talks sense." TK_CURE
            "Give gguf-quantize --imatrix or --calibrate.",
            c->by_codebook, c->by_codebook == 1 ? " was" : "s were");
    if (c->four_levels)
        tk_note(
            report, "quantize.four_levels", tk_nowhere(),
            "The result uses level +2 and signed scales, so it is no longer ternary, and does not "
            "convert exactly to PTQ1_0 or TQ1_0.");
}

bool tk_conclude_quantize(tk_plan *plan, bool final, tk_report *report)
{
    census c = {0};
    for (size_t i = 0; i < plan->step_count; i++)
        count_step(&c, &plan->steps[i], plan->target);
    if (tk_type_is_low_bit(plan->target) && c.low_bit == 0)
        return refuse_unpackable(plan, &c, report);
    if (!label(plan, &c, report))
        return false;
    if (!final)
        return true;

    explain_reasons(plan, &c, report);
    explain_unchanged(plan, &c, report);
    explain_loss(plan, &c, report);
    tk_hyperparameters model = tk_hyperparameters_read(plan->keys);
    tk_report_departures(&model, report);
    if (tk_rotation_is_declared(plan->keys) && !plan->has_runtime &&
        c.weights[TK_PQ2_0] + c.weights[TK_PTQ1_0] + c.weights[TK_UNKNOWN] == 0)
        tk_warning(
            report, "quantize.folded_mainline", tk_nowhere(),
            "The output is folded and has only mainline types, so older runtimes (llama.cpp "
            "before b11556, and the apps built on it) will load it and compute nonsense." TK_CURE
            "Use a newer one, or unfold it for them, as --for RUNTIME does.");
    return true;
}
