/* The words of --against: one finding for each cause of a mismatch. */
#include "verify/against/pair.h"

#include "core/report/commands.h"
#include "gguf/names.h"
#include "hadamard/keys.h"

#include <inttypes.h>
#include <string.h>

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
    [TK_CAUSE_TRANSPOSED] = "against.transposed",
    [TK_CAUSE_ROW_ORDER] = "against.row_order",
    [TK_CAUSE_DIGIT_ORDER] = "against.digit_order",
    [TK_CAUSE_OFFSET] = "against.offset",
};

const char *tk_cause_name(tk_cause cause)
{
    return codes[cause] ? codes[cause] + strlen("against.") : NULL;
}

typedef struct finding {
    const tk_header *const *headers;
    const tk_pair *pair;
    const tk_mismatch *figures;
    const tk_diagnosis *diagnosis;
    size_t count;
    tk_arena arena;
    tk_report *report;
} finding;

/* The cause and its cure in words, or NULL if memory is short. */
static const char *explain(finding *f)
{
    const tk_diagnosis *d = f->diagnosis;
    const char *path = f->headers[d->side]->shell_path;
    if (d->mistake)
        return d->mistake;
    if (d->residue > 0)
        return tk_arena_format(
            &f->arena, f->report,
            "That is not rounding alone: some weights differed by about %.2g%% before it, as when "
            "one file lacks a fine-tune. Check that it was made from this reference. If another "
            "program calibrated it, set a tolerance yourself.",
            100 * d->residue);
    switch (d->cause) {
    case TK_CAUSE_UNDECLARED_ROTATION:
        return tk_arena_format(
            &f->arena, f->report,
            "The weights in %s are rotated, in blocks of %zu, but not declared so, and runtimes "
            "compute nonsense from them. Restore its prism.hadamard keys.%s",
            path, d->block,
            d->stored_alike
                ? " (If you know that they are plain, the other file is wrong to declare them.)"
                : "");
    case TK_CAUSE_NOT_ROTATED:
        return tk_arena_format(
            &f->arena, f->report,
            "The weights in %s are declared as rotated, but are plain, and runtimes compute "
            "nonsense from them. Take them off the prism.hadamard lists, or fold them.",
            path);
    case TK_CAUSE_BLOCK_SIZE:
        return tk_arena_format(&f->arena, f->report,
                               "They agree if %s is read with another block size: %zu, not the %zu "
                               "that it declares. Correct prism.hadamard.block_size%s.",
                               path, d->block, f->pair->bases[d->side].block,
                               d->other_signs ? ", and restore the signs, which differ too" : "");
    case TK_CAUSE_SCALE:
        return tk_arena_format(&f->arena, f->report,
                               "The weights are the reference's times %.4g, so a scale was lost or "
                               "applied twice. Convert the file again.",
                               d->amount);
    case TK_CAUSE_OFFSET:
        return tk_arena_format(
            &f->arena, f->report,
            "The weights are the reference's %s 1. Some checkpoints store a norm less 1, and the "
            "converter added it %s. Convert the file again.",
            d->amount > 0 ? "plus" : "minus",
            d->amount > 0 ? "once too often" : "once too few times");
    case TK_CAUSE_HEAD_ORDER:
        return "They agree with the value heads in the other order, and other signs. Restore "
               "prism.hadamard.gdn_v_grouped and sign_values.";
    case TK_CAUSE_SIGNS:
        return "They agree but for the signs of some inputs, so one file is read, or was unfolded, "
               "with other signs than it was folded with. Restore its sign_mode and sign_values.";
    case TK_CAUSE_ROWS:
        return "Other rows agree, so some rows were damaged, moved or edited. Convert or download "
               "the file again.";
    case TK_CAUSE_QUANTIZATION:
        return "That is what the types lose of these weights: ordinary quantization loss, with no "
               "fault in the rotation.";
    case TK_CAUSE_NON_FINITE:
        return "One of the files has NaN, infinite or enormous weights.";
    default:
        return tk_arena_format(&f->arena, f->report,
                               "No rotation, order, factor or rounding accounts for it. Its cosine "
                               "with the reference is %.4g, and its norm %.3g times as large. "
                               "Check that both files are the same model, revision and fine-tune.",
                               f->figures->cosine, d->amount);
    }
}

static bool is_fault_of_rotation(tk_cause cause)
{
    return cause == TK_CAUSE_UNDECLARED_ROTATION || cause == TK_CAUSE_NOT_ROTATED ||
           cause == TK_CAUSE_BLOCK_SIZE || cause == TK_CAUSE_HEAD_ORDER || cause == TK_CAUSE_SIGNS;
}

static void report_mismatch(finding *f)
{
    const char *name = f->pair->tensors[TK_TESTED]->name, *reason = explain(f);
    const tk_mismatch *m = f->figures;
    tk_label how_many = tk_label_format("%zu tensors differ; the worst, ", f->count);
    tk_error(f->report, codes[m->cause], tk_in_tensor(name, "row", m->worst_row),
             "%s%s%s by %.3g%%, and by %.3g%% in row %" PRIu64 ". %s",
             f->count > 1 ? how_many.text : "", name, f->count > 1 ? "," : " differs",
             100 * m->relative_error, 100 * m->worst_error, m->worst_row, reason ? reason : "");
    if (m->cause == TK_CAUSE_QUANTIZATION)
        tk_advise(f->report, "Choose a wider type, or accept it with a larger --tolerance.");
    else if (m->cause == TK_CAUSE_NON_FINITE)
        tk_advise(f->report,
                  "Check each with gguf-verify, and convert or download the faulty one again.");
    /* If only the keys are wrong, the reference's keys repair the file. */
    if (!is_fault_of_rotation(m->cause) || !f->diagnosis->stored_alike ||
        f->pair->bases[TK_REFERENCE].block == 0)
        return;
    const tk_header *tested = f->headers[TK_TESTED];
    tk_offer(f->report, tested->shell_path, TK_DO_RESTORE_ROTATION, NULL,
             f->headers[TK_REFERENCE]->shell_path);
    if (tk_header_get(tested, TK_KEY_ROTATION_VERSION))
        tk_offer(f->report, tested->shell_path, TK_DO_OVERRULE, NULL, NULL);
}

void tk_report_cause(const tk_header *const headers[TK_SIDES], const tk_pair *pair,
                     const tk_mismatch *figures, const tk_diagnosis *diagnosis, size_t count,
                     tk_report *report)
{
    const tk_tensor *a = pair->tensors[TK_TESTED], *b = pair->tensors[TK_REFERENCE];
    const char *code = codes[figures->cause], *path = headers[TK_REFERENCE]->shell_path;
    tk_label more = tk_label_format(" (And %zu more like it.)", count - 1);
    const char *others = count > 1 ? more.text : "";
    finding f = {headers, pair, figures, diagnosis, count, .report = report};
    if (figures->cause == TK_CAUSE_UNDECODABLE)
        tk_error(report, code, tk_at_tensor(a->name),
                 "%s is %s here and %s in %s. They are not the same bytes, and ternkit cannot "
                 "decode both. Convert them to F16 with the tools of their runtime.%s",
                 a->name, tk_tensor_type_label(a).text, tk_tensor_type_label(b).text, path, others);
    else if (figures->cause == TK_CAUSE_SHAPE)
        tk_error(report, code, tk_at_tensor(a->name), "%s is %s here and %s in %s. %s%s", a->name,
                 tk_shape_label(a).text, tk_shape_label(b).text, path,
                 diagnosis->mistake
                     ? diagnosis->mistake
                     : "It cannot be compared: check that both files are the same model.",
                 others);
    else if (figures->cause == TK_CAUSE_EXTRA)
        tk_error(report, code, tk_at_tensor(a->name),
                 "%s is missing from the reference %s, so nothing vouches for it.%s" TK_CURE
                 "Check that both files are the same model; gguf-diff lists what each lacks.",
                 a->name, path, others);
    else
        report_mismatch(&f);
    tk_arena_free(&f.arena);
}
