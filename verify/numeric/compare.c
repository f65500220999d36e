/* Two models, tensor by tensor, with one finding for each cause of a mismatch. */
#include "verify/numeric/pair.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "gguf/model.h"
#include "gguf/names.h"
#include "ternkit/quant/codec.h"
#include "verify/applied.h"
#include "verify/same_bytes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const char *const codes[TK_CAUSE_COUNT] = {
    [TK_CAUSE_UNDECLARED_ROTATION] = "against.undeclared_rotation",
    [TK_CAUSE_NOT_ROTATED] = "against.not_rotated",
    [TK_CAUSE_BLOCK_SIZE] = "against.block_size",
    [TK_CAUSE_HEAD_ORDER] = "against.head_order",
    [TK_CAUSE_SIGNS] = "against.signs",
    [TK_CAUSE_ROWS] = "against.rows",
    [TK_CAUSE_SCALE] = "against.scale",
    [TK_CAUSE_QUANTIZATION] = "against.quantization",
    [TK_CAUSE_NON_FINITE] = "against.non_finite",
    [TK_CAUSE_VALUES] = "against.values",
    [TK_CAUSE_UNDECODABLE] = "against.undecodable",
    [TK_CAUSE_SHAPE] = "against.shape",
    [TK_CAUSE_EXTRA] = "against.extra",
};

const char *tk_cause_name(tk_cause cause)
{
    return codes[cause] ? codes[cause] + strlen("against.") : NULL;
}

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
    tk_error_meter *meter;
    double tolerance;
    group groups[TK_CAUSE_COUNT];
    tk_arena arena;
    tk_report *report;
} comparison;

static tk_pair make_pair(const comparison *c, const tk_tensor *tensor, const tk_tensor *twin)
{
    const tk_rotation *rotation = c->rotations[TK_REFERENCE];
    tk_pair pair = {
        {tensor, twin},
        {tk_rotation_basis(c->rotations[TK_SUBJECT], tensor), tk_rotation_basis(rotation, twin)}};
    uint64_t keys = rotation->key_heads, values = rotation->value_heads;
    if (tk_name_has_value_heads(tensor->name) && keys > 0 && values > 0 && values % keys == 0 &&
        tensor->dims[0] % values == 0) {
        pair.key_heads = keys;
        pair.repeats = values / keys;
    }
    return pair;
}

static bool compare_pair(const comparison *c, const tk_pair *pair, tk_mismatch *result,
                         tk_diagnosis *diagnosis)
{
    const tk_tensor *a = pair->tensors[TK_SUBJECT], *b = pair->tensors[TK_REFERENCE];
    if (tk_can_decode(a->type) && tk_can_decode(b->type))
        return tk_measure_error(c->meter, pair, result, c->report) &&
               (fmax(result->relative_error, result->worst_error / TK_ROW_ALLOWANCE) <=
                    c->tolerance ||
                tk_diagnose_pair(pair, result, diagnosis, c->report));
    bool same = false;
    if (tk_basis_equal(&pair->bases[TK_SUBJECT], &pair->bases[TK_REFERENCE]) &&
        !tk_same_bytes(a, b, &same, c->report))
        return false;
    if (same)
        *result = (tk_mismatch){.cosine = 1, .rows = tk_tensor_rows(a)};
    else
        diagnosis->cause = TK_CAUSE_UNDECODABLE;
    return true;
}

static bool compare_tensor(comparison *c, const tk_tensor *tensor, tk_mismatch *result)
{
    const tk_tensor *twin = tk_header_tensor(c->headers[TK_REFERENCE], tensor->name);
    tk_pair pair = make_pair(c, tensor, twin ? twin : tensor);
    tk_diagnosis diagnosis = {0};
    *result = (tk_mismatch){NAN, NAN, NAN};
    if (!twin || !tk_tensor_same_shape(tensor, twin))
        diagnosis.cause = twin ? TK_CAUSE_SHAPE : TK_CAUSE_EXTRA;
    else if (!compare_pair(c, &pair, result, &diagnosis))
        return false;

    result->cause = diagnosis.cause;
    group *g = &c->groups[result->cause];
    if (g->count++ == 0 || result->worst_error > g->figures->worst_error)
        *g = (group){g->count, pair, result, diagnosis};
    return true;
}

/* The cause and its cure. NULL for want of memory. */
static const char *explain(comparison *c, const group *g)
{
    const tk_diagnosis *d = &g->diagnosis;
    const char *path = c->headers[d->side]->shell_path;
    switch (d->cause) {
    case TK_CAUSE_UNDECLARED_ROTATION:
        return tk_arena_format(&c->arena, c->report,
                               "The weights in %s are rotated, in blocks of %zu, but not declared "
                               "so, and runtimes compute nonsense from them. Restore its "
                               "prism.hadamard keys.%s",
                               path, d->block,
                               d->stored_alike ? " (If you know that they are plain, the other "
                                                 "file is wrong to declare them.)"
                                               : "");
    case TK_CAUSE_NOT_ROTATED:
        return tk_arena_format(&c->arena, c->report,
                               "The weights in %s are declared as rotated, but are plain, and "
                               "runtimes compute nonsense from them. Take them off the "
                               "prism.hadamard lists, or fold them.",
                               path);
    case TK_CAUSE_BLOCK_SIZE:
        return tk_arena_format(&c->arena, c->report,
                               "They agree if %s is read with another block size: %zu, not the %zu "
                               "that it declares. Correct prism.hadamard.block_size.",
                               path, d->block, g->pair.bases[d->side].block);
    case TK_CAUSE_SCALE:
        return tk_arena_format(&c->arena, c->report,
                               "The weights are the reference's times %.4g, so a scale was lost or "
                               "applied twice. Convert the file again.",
                               d->gain);
    case TK_CAUSE_HEAD_ORDER:
        return "The value heads are in the other order. Correct prism.hadamard.gdn_v_grouped, in "
               "this file or in the one that it was unfolded from.";
    case TK_CAUSE_SIGNS:
        return "They agree but for the signs of some inputs, so one file is read, or was unfolded, "
               "with other signs than it was folded with. Restore its sign_mode and sign_values.";
    case TK_CAUSE_ROWS:
        return "Other rows agree, so some rows were damaged or edited. Convert or download the "
               "file again.";
    case TK_CAUSE_QUANTIZATION:
        return "This looks like ordinary quantization loss, with no fault in the rotation.";
    case TK_CAUSE_NON_FINITE:
        return "One of the files has NaN, infinite or enormous weights.";
    default:
        return "No rotation or rounding accounts for it: these are other weights. Check that both "
               "files are the same model and revision.";
    }
}

static void report_mismatch(comparison *c, const group *g)
{
    const tk_header *subject = c->headers[TK_SUBJECT], *reference = c->headers[TK_REFERENCE];
    const char *name = g->pair.tensors[TK_SUBJECT]->name, *reason = explain(c, g);
    const tk_mismatch *m = g->figures;
    tk_label how_many = tk_label_format("%zu tensors differ; the worst, ", g->count);
    tk_error(c->report, codes[m->cause], tk_in_tensor(name, "row", m->worst_row),
             "%s%s%s by %.3g%%, and by %.3g%% in row %" PRIu64 ". %s",
             g->count > 1 ? how_many.text : "", name, g->count > 1 ? "," : " differs",
             100 * m->relative_error, 100 * m->worst_error, m->worst_row, reason ? reason : "");
    tk_advise(c->report, m->cause == TK_CAUSE_QUANTIZATION ? TK_CURE_WIDER_TYPE
                         : m->cause == TK_CAUSE_NON_FINITE ? TK_CURE_VERIFY_BOTH
                                                           : TK_CURE_NONE);
    if (m->cause <= TK_CAUSE_SIGNS && g->diagnosis.stored_alike &&
        g->pair.bases[TK_REFERENCE].block > 0)
        tk_offer(c->report, subject->shell_path, TK_DO_RESTORE_ROTATION, NULL,
                 reference->shell_path);
}

static void report_uncompared(const comparison *c, const group *g)
{
    const tk_tensor *a = g->pair.tensors[TK_SUBJECT], *b = g->pair.tensors[TK_REFERENCE];
    const char *code = codes[g->figures->cause], *path = c->headers[TK_REFERENCE]->shell_path;
    tk_label more = tk_label_format(" (And %zu more like it.)", g->count - 1);
    const char *others = g->count > 1 ? more.text : "";
    if (g->figures->cause == TK_CAUSE_UNDECODABLE)
        tk_error(c->report, code, tk_at_tensor(a->name),
                 "%s is %s here and %s in %s. They are not the same bytes, and ternkit cannot "
                 "decode both. Convert them to F16 with the tools of their runtime.%s",
                 a->name, tk_tensor_type_label(a).text, tk_tensor_type_label(b).text, path, others);
    else if (g->figures->cause == TK_CAUSE_SHAPE)
        tk_error(c->report, code, tk_at_tensor(a->name),
                 "%s is %s here and %s in %s, so it cannot be compared. Check that both files "
                 "are the same model.%s",
                 a->name, tk_shape_label(a).text, tk_shape_label(b).text, path, others);
    else
        TK_ERROR_WITH(TK_CURE_SAME_MODEL, c->report, code, tk_at_tensor(a->name),
                      "%s is missing from the reference %s, so nothing vouches for it.%s", a->name,
                      path, others);
}

static void report_all(comparison *c)
{
    const tk_header *subject = c->headers[TK_SUBJECT], *reference = c->headers[TK_REFERENCE];
    for (tk_cause cause = TK_CAUSE_NONE + 1; cause < TK_CAUSE_COUNT; cause++) {
        if (c->groups[cause].count > 0 && cause < TK_CAUSE_UNDECODABLE)
            report_mismatch(c, &c->groups[cause]);
        else if (c->groups[cause].count > 0)
            report_uncompared(c, &c->groups[cause]);
    }
    for (size_t i = 0; i < reference->tensor_count; i++) {
        const char *name = reference->tensors[i].name;
        if (!tk_header_tensor(subject, name))
            TK_ERROR_WITH(TK_CURE_GRAFT_MISSING, c->report, "against.missing", tk_at_tensor(name),
                          "%s is in the reference, but is missing from %s.", name,
                          subject->shell_path);
    }
}

bool tk_compare_models(const tk_model *model, const tk_model *reference,
                       const tk_compare_options *options, tk_mismatch *results, tk_work *work,
                       tk_report *report)
{
    tk_compare_options settled = {options->tolerance == 0 ? TK_DEFAULT_TOLERANCE
                                                          : fmax(options->tolerance, 0),
                                  options->quick};
    comparison c = {.headers = {model->header, reference->header},
                    .meter = tk_error_meter_new(&settled, work, report),
                    .tolerance = settled.tolerance,
                    .report = report};
    bool ok = c.meter != NULL;
    for (size_t side = 0; ok && side < TK_SIDES; side++)
        ok = (c.rotations[side] = tk_rotation_as_applied(c.headers[side], NULL, report)) != NULL;
    tk_work_begin(work, "comparing", options->quick ? 0 : tk_model_size(model));
    for (size_t i = 0; ok && i < model->header->tensor_count; i++)
        ok = compare_tensor(&c, &model->header->tensors[i], &results[i]);
    ok = ok && tk_model_check_unchanged(model, report) &&
         tk_model_check_unchanged(reference, report);
    if (ok)
        report_all(&c);
    tk_rotation_free(c.rotations[TK_SUBJECT]);
    tk_rotation_free(c.rotations[TK_REFERENCE]);
    tk_error_meter_free(c.meter);
    tk_arena_free(&c.arena);
    return ok;
}
