/* How a calibration hands over to a distillation (convert/distill/). The student is the quantized
 * network, all of whose trained tensors are in the state file by then. */
#include "convert/calibrate/calibration.h"

#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "verify/run/runnable.h"

#define KEY_RATE TK_CALIBRATION_PREFIX "learning_rate"
#define KEY_TEACHER TK_CALIBRATION_PREFIX "teacher"

/* The head is counted as the embedding, if they are one. */
static size_t factors_of(const tk_calibration *c, size_t layer, tk_role role)
{
    const tk_calibration_tensor *t = c->by_role[layer][role];
    return !t || (role == TK_ROLE_OUTPUT && t == c->by_role[layer][TK_ROLE_EMBEDDING])
               ? 0
               : tk_factor_count(c->planned, role, &t->result);
}

static bool has_scales(const tk_calibration *c)
{
    for (size_t layer = 0; layer <= c->layer_count; layer++)
        for (tk_role role = 0; role < TK_ROLE_COUNT; role++)
            if (factors_of(c, layer, role) > 0 &&
                !tk_type_is_float(c->by_role[layer][role]->result.type))
                return true;
    return false;
}

static bool read_teacher(tk_calibration *c, const tk_model *model, tk_report *report)
{
    return tk_plan_protect_model(c->plan, model, report) &&
           (c->teacher = tk_with_rotation(tk_network_of(model, report), report)) &&
           tk_require_same_vocabulary(c->networks[TK_ORIGINAL], c->teacher, report);
}

bool tk_plan_training(tk_calibration *c, tk_report *report)
{
    const tk_model *teacher = c->distiller.options.teacher;
    if (c->distiller.options.is_optional && (!has_scales(c) || c->outcome.matrices == 0)) {
        c->distiller.options.tokens = 0;
        return true;
    }
    if (!has_scales(c))
        return TK_FAIL(report, "usage.plan", tk_nowhere(),
                       "No matrix of the result has F16 scales, so there is nothing to distill. "
                       "Choose a type such as PQ2_0 or Q4_K_M.");
    if (!teacher && c->outcome.matrices == 0)
        return TK_FAIL(
            report, "usage.plan", tk_nowhere(),
            "No matrix is rounded, so the result has nothing to learn from its source." TK_CURE
            "Name the model that it should be like with --teacher.");
    c->corpus->options.is_for_training = c->outcome.matrices == 0;
    return !teacher || read_teacher(c, teacher, report);
}

/* The keys are a part of the job's digest, and so tell one training from another. */
bool tk_set_training_keys(const tk_calibration *c, tk_report *report)
{
    const tk_distill_options *o = &c->distiller.options;
    tk_header *keys = c->plan->keys;
    tk_label teacher;
    tk_header_remove(keys, KEY_RATE);
    tk_header_remove(keys, KEY_TEACHER);
    return tk_header_set_number(keys, TK_KEY_DISTILLED_TOKENS, TK_VALUE_U64, o->tokens, report) &&
           (o->rate == 0 ||
            tk_header_set_text(keys, KEY_RATE, tk_label_format("%.9g", o->rate).text, report)) &&
           (!o->teacher ||
            (tk_name_weights(o->teacher, o->teacher->header, &teacher, c->progress, report) &&
             tk_header_set_text(keys, KEY_TEACHER, teacher.text, report)));
}

/* On its own text a calibration has left little to mend, and less than on any other. So that text
 * is used again only if the files have too little besides. */
static tk_chunks training_text(const tk_calibration *c)
{
    const tk_corpus *corpus = c->corpus;
    size_t seen = c->outcome.matrices > 0 ? corpus->chunks.count : 0,
           fresh = corpus->training - seen;
    bool is_enough = 2 * fresh >= tk_min(seen, corpus->options.training_chunks) && fresh > 0;
    return is_enough ? tk_chunks_from(corpus->chunks, seen, fresh)
                     : tk_chunks_from(corpus->chunks, 0, corpus->training);
}

void tk_choose_trained(tk_calibration *c)
{
    tk_distiller *d = &c->distiller;
    *d = (tk_distiller){d->options,
                        c->networks[TK_QUANTIZED],
                        c->teacher ? c->teacher : c->networks[TK_ORIGINAL],
                        c->corpus,
                        training_text(c),
                        &c->state,
                        .progress = c->progress,
                        &c->work};
    for (size_t layer = 0; d->options.tokens && layer <= c->layer_count; layer++) {
        for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
            size_t count = factors_of(c, layer, role);
            d->factor_count += count;
            if (count > 0)
                c->by_role[layer][role]->step->is_trained = true;
        }
    }
    c->outcome.distiller = d->options.tokens ? d : NULL;
}

bool tk_train(tk_calibration *c, tk_report *report)
{
    tk_distiller *d = &c->distiller;
    const tk_model *teacher = d->options.teacher;
    if (!tk_distill(d, report) || (teacher && !tk_model_check_unchanged(teacher, report)))
        return false;
    c->outcome.held = d->end;
    if (d->training.best.steps == 0)
        tk_warning(
            report, "distill.no_gain", tk_nowhere(),
            "Training made the model no better on the text that was held back, so its scales "
            "are left as they were." TK_CURE "Give more tokens, or a lower --learning-rate.");
    else if (d->training.undone > 0)
        tk_note(report, "distill.undone", tk_nowhere(),
                "The loss diverged %zu time%s. Each time, training went back to its best scales, "
                "and on "
                "at half the rate.",
                d->training.undone, tk_plural(d->training.undone));
    return true;
}
