/* How each tensor gets to the type that choose.c gives it: its step's encoding, and its fallback.
 *
 * A low-bit type holds only weights that lie on its levels, and whether they do is known only once
 * they are read. So such a step tries the exact encoding, and has a fallback for the engine to take
 * if that misses: the tensor as it is, Q8_0, or a lossy fit. With no fallback, a miss is refused.
 */
#include "convert/quantize/quantize.h"

#include "convert/lora/lora.h"
#include "gguf/provider.h"

#include <inttypes.h>

typedef struct planner {
    const tk_type_request *request;
    const tk_quantize_options *options;
    const tk_header *header;
    bool spares_plain;
    tk_report *report;
} planner;

static bool is_lossy(const planner *p)
{
    return p->options->method != TK_METHOD_EXACT;
}

static bool is_absmean(const planner *p)
{
    return p->options->method == TK_METHOD_ABSMEAN;
}

/* The least change: rotated weights need a float type, and others keep theirs. */
static tk_encoding as_it_is(const tk_step *step)
{
    return tk_step_awaits_type(step) && !tk_type_is_float(step->encoding.type)
               ? (tk_encoding){TK_F16}
               : step->encoding;
}

static bool stays_low_bit(const tk_step *step)
{
    return tk_type_has_levels(step->encoding.type) && !tk_step_awaits_type(step);
}

/* Q8_0 is nearly lossless, but there is no point in widening a narrower type to it. */
static tk_encoding as_q8_0(const tk_step *step)
{
    bool wider = tk_type_about(step->encoding.type)->class != TK_CLASS_QUANTIZED ||
                 tk_type_has_levels(step->encoding.type) || tk_step_awaits_type(step);
    return wider && tk_tensor_fits(step->source, TK_Q8_0, NULL) ? (tk_encoding){TK_Q8_0}
                                                                : as_it_is(step);
}

static void plan_misfit_rows(const planner *p, tk_step *step, tk_type type)
{
    tk_type stand_in = tk_stand_in_for(type);
    step->reason = TK_ROW_LENGTH;
    if (stand_in != TK_UNKNOWN || (p->request->mix && !tk_type_is_low_bit(type))) {
        bool fits = stand_in != TK_UNKNOWN && tk_tensor_fits(step->source, stand_in, NULL);
        step->encoding = (tk_encoding){fits ? stand_in : TK_F16, p->options->method};
        return;
    }
    if (is_absmean(p) || (!is_lossy(p) && stays_low_bit(step)))
        tk_error(p->report, "quantize.row_length", tk_at_tensor(step->name),
                 "%s has rows of %" PRIu64 " weights, which do not divide into the groups of %u "
                 "that %s has." TK_CURE "Choose a type with a smaller group, %s.",
                 step->name, step->source->dims[0], tk_type_about(type)->group, tk_type_name(type),
                 is_absmean(p) ? "such as Q2_0"
                               : "or give --lossy, which stores such tensors as Q8_0");
    step->encoding = is_lossy(p) && tk_type_is_low_bit(type) ? as_q8_0(step) : as_it_is(step);
}

/* Levels that an earlier planner asked for are reached as it asked, but in the new type. */
static void plan_transcoding(const planner *p, tk_step *step, tk_type type)
{
    if (step->fallback.type == step->encoding.type)
        step->fallback.type = type;
    else if (step->fallback.type == TK_UNKNOWN && is_lossy(p))
        step->fallback = (tk_encoding){type, p->options->method};
    step->encoding.type = type;
}

static void plan_packing(const planner *p, tk_step *step, const tk_tensor *tensor, tk_type type,
                         bool is_named)
{
    bool is_spared =
        (tk_is_embedding(tensor) || tk_is_head(tensor)) && !is_named && !p->options->pure;
    step->fallback = (tk_encoding){TK_UNKNOWN};
    if (!is_lossy(p) && !is_named && !tk_type_is_low_bit(tensor->type))
        step->fallback = as_it_is(step);
    else if (is_lossy(p) && is_spared)
        step->fallback = as_q8_0(step);
    else if (is_absmean(p)) /* on weights that have had it once, it would shrink the scale */
        step->fallback = (tk_encoding){type, TK_METHOD_ABSMEAN};
    step->encoding =
        (tk_encoding){type, is_spared || is_absmean(p) ? TK_METHOD_EXACT : p->options->method};
}

static void plan_encoding(const planner *p, tk_step *step, const tk_tensor *tensor, tk_type type,
                          bool is_named)
{
    if (type == TK_UNKNOWN)
        step->encoding = as_it_is(step);
    else if (!tk_tensor_fits(tensor, type, NULL))
        plan_misfit_rows(p, step, type);
    else if (!tk_type_is_low_bit(type))
        step->encoding = (tk_encoding){type, p->options->method};
    else if (stays_low_bit(step))
        plan_transcoding(p, step, type);
    else
        plan_packing(p, step, tensor, type, is_named);
    if (!tk_type_is_low_bit(step->encoding.type))
        step->fallback = (tk_encoding){TK_UNKNOWN};
}

/* A file that is labelled with a float type must need no decoder that ternkit lacks. Otherwise the
 * matrices beside a model's low-bit ones are left as they are anyway. */
static bool must_decode(const planner *p, const tk_tensor *tensor)
{
    const tk_quantize_options *o = p->options;
    bool is_packed = tensor->type == TK_UNKNOWN || tk_type_about(tensor->type)->group > 1 ||
                     tk_tensor_is_quantizable(tensor);
    return o->type != TK_UNKNOWN && !o->spare_plain && is_packed &&
           !(o->leave_output && tk_is_head(tensor)) &&
           (tk_type_is_float(o->type) || !p->spares_plain);
}

/* `tensor` is what the step makes so far. */
static void plan_step(const planner *p, tk_step *step, const tk_tensor *tensor,
                      tk_type_choice choice)
{
    tk_type type = choice.type;
    bool is_named = choice.is_named;
    if (p->options->type != TK_UNKNOWN || is_named || tk_step_awaits_type(step))
        step->layout = NULL;
    if (type != TK_UNKNOWN)
        step->reason = TK_AS_ASKED;

    if (tk_can_decode(tk_tensor_values(tensor)->type))
        plan_encoding(p, step, tensor, type, is_named);
    else if (tk_step_rotates(step) || type != TK_UNKNOWN || must_decode(p, tensor))
        tk_require_decodable(tensor, p->report);
    else if (p->options->type != TK_UNKNOWN && tensor->type == TK_UNKNOWN)
        step->reason = TK_UNDECODABLE;
    step->is_typed = true;
}

static void warn_of_requantizing(const tk_plan *plan, tk_report *report)
{
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {

        if (tk_type_about(tk_tensor_values(step->source)->type)->class == TK_CLASS_QUANTIZED &&
            tk_step_converts(step) && !tk_type_is_float(step->encoding.type) &&
            !tk_demands_fit(step->encoding)) {
            tk_warning(
                report, "quantize.requantized", tk_at_tensor(step->name),
                "%s is %s already, so it is rounded a second time." TK_CURE
                "Start from the F16 edition if there is one; --allow-requantize accepts this.",
                step->name, tk_type_name(step->source->type));
            return;
        }
    }
}

static void warn_of_idle_options(const planner *p)
{
    const tk_quantize_options *o = p->options;
    if (o->output_type != TK_UNKNOWN && !tk_header_tensor(p->header, TK_OUTPUT_HEAD))
        tk_warning(p->report, "quantize.type_unused", tk_nowhere(),
                   "The model has no " TK_OUTPUT_HEAD "." TK_CURE
                   "So --output-tensor-type does nothing. Where the embedding is also the head, "
                   "use --token-embedding-type.");
    if (o->embedding_type != TK_UNKNOWN && !tk_header_tensor(p->header, TK_EMBEDDING))
        tk_warning(p->report, "quantize.type_unused", tk_nowhere(),
                   "The model has no " TK_EMBEDDING "." TK_CURE
                   "So --token-embedding-type does nothing. Leave it out.");
    if (o->method == TK_METHOD_FOUR_LEVEL && tk_top_level(o->type) < 2)
        tk_note(
            p->report, "quantize.no_level_two", tk_nowhere(),
            "%s has no level +2, so four-level is the same as best here. PQ2_0 and Q2_0 have it.",
            tk_type_name(o->type));
}

/* A fold in this plan has checked its own keys. */
static bool check_rotation(tk_plan *plan, const tk_header *planned, tk_report *report)
{
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].fold.block > 0)
            return true;
    return tk_plan_adopt(plan, tk_rotation_read(planned, report), report) != NULL;
}

static bool quantize(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    const tk_type_request *request = given;
    const tk_quantize_options *options = &request->options;
    planner p = {request, options, planned, tk_spares_plain_tensors(planned, options), report};
    const tk_type_choice *choices = check_rotation(plan, planned, report)
                                        ? tk_choose_types(plan, planned, request, report)
                                        : NULL;
    if (!choices)
        return false;
    if (options->type != TK_UNKNOWN) {
        plan->target = options->type;
        plan->conclude = tk_conclude_quantize;
        plan->mix = request->mix;
    }
    warn_of_idle_options(&p);
    for (size_t i = 0; i < plan->step_count; i++)
        plan_step(&p, &plan->steps[i], &planned->tensors[i], choices[i]);
    if (!options->allow_requantize)
        warn_of_requantizing(plan, report);
    return true;
}

bool tk_plan_set_types(tk_plan *plan, const tk_type_request *request, tk_report *report)
{
    return tk_plan_apply(plan, quantize, request, report);
}

bool tk_plan_finish_types(tk_plan *plan, tk_weighing by, tk_report *report)
{
    return tk_plan_weigh(plan, by, report) &&
           (plan->adapters.size == 0 || tk_plan_judge_merge(plan, report));
}

bool tk_plan_quantize_by(tk_plan *plan, const tk_quantize_options *options, tk_weighing by,
                         tk_report *report)
{
    tk_type_request request = {*options, options->mix ? tk_mix_named(options->mix) : NULL};
    if (options->mix && !request.mix)
        return TK_FAIL(report, "usage.type", tk_nowhere(),
                       "'%s' is no mix. Name one such as Q4_K_M, or give a type instead.",
                       options->mix);
    if (request.mix)
        request.options.type = request.mix->type;
    return tk_plan_set_types(plan, &request, report) && tk_plan_finish_types(plan, by, report);
}

bool tk_plan_quantize(tk_plan *plan, const tk_quantize_options *options, tk_report *report)
{
    const char *path = options->imatrix;
    tk_model *imatrix = path ? tk_open_importance(plan, path, NULL, report) : NULL;
    bool ok = (!path || imatrix) &&
              tk_plan_quantize_by(plan, options,
                                  (tk_weighing){imatrix ? imatrix->header : NULL, path}, report);
    tk_model_close(imatrix);
    return ok;
}

const char *tk_quantize_name(const tk_quantize_options *options)
{
    if (options->mix && !options->pure)
        return options->mix;
    return options->type == TK_UNKNOWN ? "COPY" : tk_type_name(options->type);
}
