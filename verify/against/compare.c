/* gguf-verify --against: compares two models tensor by tensor.
 *
 * Each tensor is measured (tensor_error.c) and held to a tolerance, which by default follows from
 * what its two types lose. A tensor that fails is diagnosed (diagnose.c). One that passes only
 * because its type is coarse is searched for a change that the rounding hides (residue.c). Tensors
 * are then grouped by cause, and each cause gets one finding (causes.c), about its worst tensor. */
#include "verify/against/pair.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "gguf/provider.h"
#include "model/names.h"
#include "quant/factors.h"
#include "verify/run/runnable.h"

#include <math.h>

/* The tensors that have one cause, and the worst of them. */
typedef struct group {
    size_t count;
    tk_pair pair;
    const tk_mismatch *figures;
    tk_diagnosis diagnosis;
} group;

typedef struct comparison {
    const tk_header *headers[TK_SIDES];
    tk_rotation *rotations[TK_SIDES];
    tk_hyperparameters model;
    tk_pair_sweep *sweep;
    tk_compare_options options;
    group groups[TK_CAUSE_COUNT];
    bool met_calibration;
    tk_report *report;
    tk_arena arena;
} comparison;

/* Trained weights have outliers, and an importance matrix spares some at the cost of others, so
 * they lose more than Gaussian ones. docs/verify.md has the measurements. */
#define TRAINED_ERROR_FACTOR 3.0
#define MAX_TOLERANCE 0.7 /* unrelated weights differ by 1 or more */

/* Calibration moves weights on purpose, to make up for the errors of earlier ones, and may move a
 * row of small weights by any amount. Distillation also moves the norms and the embedding. */
static bool is_calibrated(const tk_header *header, const tk_tensor *tensor)
{
    bool is_distilled = tk_header_get(header, TK_KEY_DISTILLED_TOKENS) != NULL;
    if (tk_type_is_float(tensor->type))
        return is_distilled && tk_ends_with(tensor->name, "norm.weight");
    return tk_header_get(header, TK_KEY_CALIBRATION_METHOD) && !tk_type_is_low_bit(tensor->type) &&
           (is_distilled || !tk_name_is_lookup(tensor->name));
}

/* A low-bit type is meant to hold its weights exactly. */
static double expected_loss(const tk_header *header, const tk_tensor *tensor)
{
    if (tk_type_is_low_bit(tensor->type) || !tk_can_decode(tensor->type))
        return 0;
    return is_calibrated(header, tensor) ? MAX_TOLERANCE
                                         : TRAINED_ERROR_FACTOR * tk_usual_error(tensor->type);
}

static bool allows_for_calibration(const comparison *c, const tk_pair *pair)
{
    return !c->options.has_tolerance &&
           (is_calibrated(c->headers[TK_TESTED], pair->tensors[TK_TESTED]) ||
            is_calibrated(c->headers[TK_REFERENCE], pair->tensors[TK_REFERENCE]));
}

static double tolerance_for(const comparison *c, const tk_pair *pair)
{
    double losses = hypot(expected_loss(c->headers[TK_TESTED], pair->tensors[TK_TESTED]),
                          expected_loss(c->headers[TK_REFERENCE], pair->tensors[TK_REFERENCE]));
    return c->options.has_tolerance ? c->options.tolerance
                                    : fmin(fmax(losses, TK_DEFAULT_TOLERANCE), MAX_TOLERANCE);
}

static bool is_within_tolerance(const comparison *c, const tk_pair *pair, const tk_mismatch *result)
{
    return result->relative_error <= pair->tolerance &&
           (result->worst_error <= tk_row_tolerance(pair->tolerance) ||
            allows_for_calibration(c, pair));
}

static bool compare_pair(const comparison *c, const tk_pair *pair, tk_mismatch *result,
                         tk_diagnosis *diagnosis)
{
    const tk_tensor *a = pair->tensors[TK_TESTED], *b = pair->tensors[TK_REFERENCE];
    bool can_decode = tk_can_decode(a->type) && tk_can_decode(b->type);
    /* The diagnosis adds the types' rounding itself. Given the default tolerance on top of that, it
     * would accept wrong causes. */
    double slack = c->options.has_tolerance ? pair->tolerance : TK_DEFAULT_TOLERANCE;
    if (!tk_tensor_same_shape(a, b)) {
        diagnosis->cause = TK_CAUSE_SHAPE;
        return !can_decode || a->count != b->count ||
               tk_diagnose_pair(pair, result, slack, diagnosis, c->report);
    }
    if (can_decode)
        return tk_measure_error(c->sweep, pair, c->options.quick, result, c->report) &&
               (is_within_tolerance(c, pair, result) ||
                tk_diagnose_pair(pair, result, slack, diagnosis, c->report));
    bool same = false;
    if (tk_basis_equal(&pair->bases[TK_TESTED], &pair->bases[TK_REFERENCE]) &&
        !tk_same_bytes(a, b, &same, c->report))
        return false;
    if (same)
        *result = (tk_mismatch){.cosine = 1, .rows = tk_tensor_rows(a)};
    else
        diagnosis->cause = TK_CAUSE_UNDECODABLE;
    return true;
}

/* A type's default tolerance is meant for its rounding, and must not hide that the weights were
 * different to begin with. A tensor that was calibrated or has a codebook is skipped: it was not
 * rounded to the nearest level, so the two cannot be told apart. */
static bool check_residue(const comparison *c, const tk_pair *pair, const tk_mismatch *result,
                          tk_diagnosis *diagnosis)
{
    double losses[TK_SIDES], residue;
    for (size_t side = 0; side < TK_SIDES; side++)
        losses[side] = expected_loss(c->headers[side], pair->tensors[side]);
    size_t coarser = losses[TK_REFERENCE] > losses[TK_TESTED] ? TK_REFERENCE : TK_TESTED;
    if (c->options.has_tolerance || !(result->relative_error > TK_DEFAULT_TOLERANCE) ||
        losses[coarser] < TK_DEFAULT_TOLERANCE ||
        tk_type_has_codebook(pair->tensors[coarser]->type) ||
        (diagnosis->cause != TK_CAUSE_NONE && diagnosis->cause != TK_CAUSE_QUANTIZATION) ||
        allows_for_calibration(c, pair))
        return true;
    if (!tk_measure_residue(pair, coarser, &residue, c->report))
        return false;
    if (residue > fmax(TK_DEFAULT_TOLERANCE, losses[!coarser]))
        *diagnosis = (tk_diagnosis){TK_CAUSE_VALUES, .residue = residue};
    return true;
}

static bool compare_tensor(comparison *c, const tk_tensor *tensor, tk_mismatch *result)
{
    const tk_tensor *reference = tk_header_tensor(c->headers[TK_REFERENCE], tensor->name);
    tk_pair pair = {{tk_tensor_values(tensor), tk_tensor_values(reference ? reference : tensor)},
                    .model = &c->model};
    for (size_t side = 0; side < TK_SIDES; side++)
        pair.bases[side] = tk_rotation_basis(c->rotations[side], pair.tensors[side]);
    pair.tolerance = tolerance_for(c, &pair);
    tk_diagnosis diagnosis = {0};
    *result = (tk_mismatch){NAN, NAN, NAN};
    for (size_t side = 0; reference && side < TK_SIDES; side++)
        if (!(pair.tensors[side] =
                  tk_factored_values(c->headers[side], pair.tensors[side], &c->arena, c->report)))
            return false;
    if (tk_is_factor(c->headers[TK_TESTED], tensor)) /* it counts in its matrix */
        *result = (tk_mismatch){.cosine = 1, .rows = 1};
    else if (!reference)
        diagnosis.cause = TK_CAUSE_EXTRA;
    else if (!compare_pair(c, &pair, result, &diagnosis) ||
             !check_residue(c, &pair, result, &diagnosis))
        return false;

    c->met_calibration |= result->relative_error > 0 && allows_for_calibration(c, &pair);
    if (diagnosis.cause == TK_CAUSE_QUANTIZATION && !c->options.has_tolerance &&
        tk_type_is_float(pair.tensors[TK_TESTED]->type) &&
        tk_type_is_float(pair.tensors[TK_REFERENCE]->type))
        diagnosis.cause = TK_CAUSE_VALUES; /* the default already covers all that floats lose */
    result->cause = diagnosis.cause;
    result->tolerance = pair.tolerance;
    group *g = &c->groups[result->cause];
    if (g->count++ == 0 || result->worst_error > g->figures->worst_error)
        *g = (group){g->count, pair, result, diagnosis};
    return true;
}

static void report_all(comparison *c)
{
    const tk_header *tested = c->headers[TK_TESTED], *reference = c->headers[TK_REFERENCE];
    for (const group *g = c->groups; g < c->groups + TK_CAUSE_COUNT; g++)
        if (g->count > 0 && g->figures->cause != TK_CAUSE_NONE)
            tk_report_cause(c->headers, &g->pair, g->figures, &g->diagnosis, g->count, c->report);
    if (c->met_calibration)
        tk_warning(c->report, "against.calibrated", tk_nowhere(),
                   "Calibration moves weights on purpose, so their comparison finds only matrices "
                   "that are unrelated. Run both models to see how close they are.");
    for (size_t i = 0; i < reference->tensor_count; i++) {
        const char *name = reference->tensors[i].name;
        if (tk_header_tensor(tested, name) || tk_is_factor(reference, &reference->tensors[i]))
            continue;
        tk_error(c->report, "against.missing", tk_at_tensor(name),
                 "%s is in the reference, but is missing from %s." TK_CURE
                 "Convert the file again, or copy the tensor with gguf-edit --graft.",
                 name, tested->shell_path);
        tk_offer(c->report, tested->shell_path, TK_DO_GRAFT, NULL, reference->shell_path);
    }
}

bool tk_compare_models(const tk_model *model, const tk_model *reference,
                       const tk_compare_options *options, tk_mismatch *results, tk_work *work,
                       tk_report *report)
{
    comparison c = {.headers = {model->header, reference->header},
                    .model = tk_hyperparameters_read(reference->header),
                    .sweep = tk_pair_sweep_new(work, report),
                    .options = *options,
                    .report = report};
    bool ok = c.sweep != NULL;
    for (size_t side = 0; ok && side < TK_SIDES; side++)
        ok = (c.rotations[side] = tk_rotation_as_applied(c.headers[side], NULL, report)) != NULL;
    tk_work_begin(work, "comparing", options->quick ? 0 : tk_model_size(model));
    for (size_t i = 0; ok && i < model->header->tensor_count; i++)
        ok = compare_tensor(&c, &model->header->tensors[i], &results[i]);
    ok = ok && tk_model_check_unchanged(model, report) &&
         tk_model_check_unchanged(reference, report);
    if (ok) {
        tk_compare_keys(model->header, reference, report);
        report_all(&c);
    }
    tk_rotation_free(c.rotations[TK_TESTED]);
    tk_rotation_free(c.rotations[TK_REFERENCE]);
    tk_pair_sweep_free(c.sweep);
    tk_arena_free(&c.arena);
    return ok;
}
