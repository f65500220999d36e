/* The planners that fold a Hadamard rotation into a model's weights, and unfold it again.
 *
 * Neither reads a weight. Folding decides which tensors to fold, builds a tk_rotation for them from
 * a seed or from another model, writes that as keys, and gives each step its basis. Unfolding gives
 * each step the basis that the keys declare, and removes the keys. The engine then rotates the
 * rows. */
#include "ternkit/convert/fold.h"

#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/family.h"
#include "model/names.h"
#include "quant/source.h"

#include <inttypes.h>

enum { LARGEST_DEFAULT_BLOCK = 1024 };

/* A step can unfold from one basis and fold into one other. Only keys that were edited in mid-plan
 * can call for more. */
static bool refuse_second_rotation(const tk_step *step, tk_report *report)
{
    return TK_FAIL(report, "usage.plan", tk_at_tensor(step->name),
                   "%s has been rotated in this plan, and the keys have since been changed to say "
                   "otherwise. Run the plan, and go on from its output.",
                   step->name);
}

static bool unfold_step(tk_step *step, const tk_basis *basis, tk_report *report)
{
    if (step->fold.block > 0 && tk_basis_equal(&step->fold, basis))
        step->fold = (tk_basis){0};
    else if (tk_step_rotates(step))
        return refuse_second_rotation(step, report);
    else
        step->unfold = *basis;
    step->is_typed = false;
    return true;
}

static bool unfold(tk_plan *plan, const tk_header *planned, const void *unused, tk_report *report)
{
    (void)unused;
    const tk_rotation *rotation = tk_plan_adopt(plan, tk_rotation_read(planned, report), report);
    if (!rotation)
        return false;
    if (rotation->version == 0)
        return TK_FAIL(report, "fold.not_folded", tk_nowhere(),
                       "%s has no prism.hadamard key, so there is nothing to unfold." TK_CURE
                       "To change only its type, use gguf-quantize without --unfold.",
                       tk_plan_path(plan));
    for (size_t i = 0; i < plan->step_count; i++) {
        tk_basis basis = tk_rotation_basis(rotation, &planned->tensors[i]);
        if (basis.block > 0 && !unfold_step(&plan->steps[i], &basis, report))
            return false;
    }
    tk_header_remove_prefix(plan->keys, TK_ROTATION_PREFIX);
    return true;
}

bool tk_plan_unfold(tk_plan *plan, tk_report *report)
{
    return tk_plan_apply(plan, unfold, NULL, report);
}

/* Whether a tensor is folded, and if not, why. */
typedef enum {
    FOLDED,
    NO_MATRIX,
    NOT_FOLDABLE,
    MTP,
    EXCLUDED,
    PLAIN_IN_OTHER,
    BAD_WIDTH,
    VERDICT_COUNT
} verdict;

typedef struct folding {
    tk_plan *plan;
    const tk_header *planned;
    tk_hyperparameters model;
    const tk_fold_options *options;
    const tk_rotation *like;
    tk_rotation *rotation;
    tk_report *report;
} folding;

static verdict judge(const folding *f, const tk_tensor *tensor)
{
    if (!tk_name_is_foldable(tensor->name) && strcmp(tensor->name, TK_EMBEDDING) != 0)
        return tk_tensor_is_quantizable(tensor) ? NOT_FOLDABLE : NO_MATRIX;
    if (tensor->count == 0)
        return NO_MATRIX;
    if (tk_name_is_mtp(&f->model, tensor->name))
        return MTP;
    if (tk_selects(f->options->exclude, tensor->name))
        return EXCLUDED;
    if (f->like)
        return tk_rotation_lists(f->like, tensor->name) ? FOLDED : PLAIN_IN_OTHER;
    return tensor->dims[0] % tk_max(f->rotation->block, 2) == 0 ? FOLDED : BAD_WIDTH;
}

/* The largest power of two, up to the default limit, that divides every width to be folded. */
static uint32_t choose_block(const folding *f)
{
    uint64_t widths = LARGEST_DEFAULT_BLOCK;
    for (size_t i = 0; i < f->plan->step_count; i++)
        if (judge(f, &f->planned->tensors[i]) == FOLDED)
            widths |= f->planned->tensors[i].dims[0];
    return (uint32_t)1 << __builtin_ctzll(widths);
}

/* The signs of a width depend on the seed and on that width alone. */
static bool add_seeded_signs(const folding *f, uint32_t width)
{
    if (f->options->identity || tk_rotation_signs(f->rotation, width))
        return true;
    float *signs = tk_rotation_add_signs(f->rotation, width, f->report);
    uint64_t state = f->options->seed;
    state = tk_random(&state) ^ width;
    for (size_t i = 0; signs && i < width; i++)
        signs[i] = tk_random(&state) >> 63 ? -1.0F : 1.0F;
    return signs != NULL;
}

static bool fits_like(const folding *f, const tk_tensor *tensor)
{
    uint64_t width = tensor->dims[0];
    return (width % f->like->block == 0 &&
            (f->like->sign_count == 0 || tk_rotation_signs(f->like, width))) ||
           TK_FAIL(f->report, "fold.unlike", tk_at_tensor(tensor->name),
                   "%s has the width %" PRIu64
                   ", for which %s has no rotation: it is another model." TK_CURE
                   "Fold without --like.",
                   tensor->name, width, tk_file_path(f->options->like->shards[0].file));
}

static bool add_to_rotation(const folding *f, const tk_tensor *tensor)
{
    tk_rotation *rotation = f->rotation;
    if (!tensor || judge(f, tensor) != FOLDED || tk_rotation_lists(rotation, tensor->name))
        return true;
    if (!tk_require_short_rows(tensor, f->report) ||
        !(f->like ? fits_like(f, tensor) : add_seeded_signs(f, (uint32_t)tensor->dims[0])))
        return false;

    uint64_t keys = rotation->key_heads, values = rotation->value_heads;
    if (!f->like && tk_name_has_value_heads(tensor->name))
        rotation->grouped_heads =
            keys > 0 && values > keys && values % keys == 0 && tensor->dims[0] % values == 0;
    if (strcmp(tensor->name, TK_EMBEDDING) != 0)
        return tk_rotation_add_weight(rotation, tensor->name, f->report);
    rotation->embedding = true;
    return true;
}

/* Takes over the other model's keys and lists in their order, so that folding an unfolded pack
 * like itself gives back its header. */
static bool copy_like(folding *f)
{
    const tk_header *other = f->options->like->header;
    f->like = tk_plan_adopt(f->plan, tk_rotation_read(other, f->report), f->report);
    if (!f->like || !tk_plan_protect_model(f->plan, f->options->like, f->report))
        return false;
    if (f->like->version == 0)
        return TK_FAIL(f->report, "fold.like_plain", tk_nowhere(),
                       "%s is not folded, so it has no rotation to copy." TK_CURE
                       "Give --like a folded pack.",
                       tk_file_path(f->options->like->shards[0].file));
    f->rotation->block = f->like->block;
    f->rotation->grouped_heads = f->like->grouped_heads;

    bool ok = true;
    for (size_t i = 0; ok && i < other->key_count; i++)
        if (tk_starts_with(other->keys[i].name, TK_ROTATION_PREFIX))
            ok = tk_header_add_key(f->plan->keys, &other->keys[i], f->report);
    for (size_t i = 0; ok && i < f->like->sign_count; i++) {
        const tk_signs *signs = &f->like->signs[i];
        float *copy = tk_rotation_add_signs(f->rotation, signs->width, f->report);
        ok = copy && memcpy(copy, signs->values, signs->width * sizeof *copy);
    }
    for (size_t i = 0; ok && i < f->like->weight_count; i++)
        ok = add_to_rotation(f, tk_header_tensor(f->planned, f->like->weights[i]));
    return ok;
}

static void note_unfolded(const folding *f)
{
    static const char *const reasons[VERDICT_COUNT] = {
        [NOT_FOLDABLE] = "because runtimes do not rotate that kind of tensor",
        [MTP] = "because llama.cpp refuses a folded MTP block unless MTP is on",
        [EXCLUDED] = "as excluded",
        [PLAIN_IN_OTHER] = "as in the other pack",
        [BAD_WIDTH] = "because the block size does not divide their width",
    };
    for (verdict v = 0; v < VERDICT_COUNT; v++) {
        tk_name_list left = {0};
        for (size_t i = 0; reasons[v] && i < f->plan->step_count; i++)
            if (judge(f, &f->planned->tensors[i]) == v)
                tk_name_list_add(&left, f->plan->steps[i].name);
        if (left.count > 0)
            tk_note(f->report, "fold.left_plain", tk_at_tensor(left.first),
                    "Left unfolded, %s: %s.", reasons[v], left.text);
    }
}

static bool check_foldable(const tk_plan *plan, const tk_header *header,
                           const tk_fold_options *options, tk_report *report)
{
    if (options->block != 0 && !tk_is_power_of_two(options->block))
        return TK_FAIL(report, "usage.block", tk_nowhere(),
                       "The block size %" PRIu32
                       " is no power of two. Choose one such as 128 or 1024.",
                       options->block);
    if (tk_rotation_is_declared(header)) {
        tk_error(report, "fold.already_folded", tk_nowhere(),
                 "%s is folded already. To give it another rotation, unfold it first.",
                 tk_plan_path(plan));
        tk_offer(report, header->shell_path, TK_DO_UNFOLD_TO_F32, NULL, NULL);
        return false;
    }
    return tk_architecture_can(tk_architecture_of(header), TK_FOLDS) ||
           TK_FAIL(report, "fold.architecture", tk_at_key(TK_KEY_ARCHITECTURE),
                   "Runtimes refuse a rotation on the architecture '%s'; they take %s. Leave this "
                   "model plain.",
                   tk_text_label(tk_header_get(header, TK_KEY_ARCHITECTURE)).text,
                   tk_architecture_list(TK_FOLDS).text);
}

static bool build_rotation(folding *f)
{
    f->rotation->block = f->options->block;
    if (f->options->like && !copy_like(f))
        return false;
    if (f->rotation->block == 0)
        f->rotation->block = choose_block(f);
    for (size_t i = 0; i < f->plan->step_count; i++)
        if (!add_to_rotation(f, &f->planned->tensors[i]))
            return false;
    note_unfolded(f);
    return f->rotation->weight_count > 0 || TK_FAIL(f->report, "fold.nothing", tk_nowhere(),
                                                    "No weight is left to fold." TK_CURE
                                                    "Choose a smaller --block, or exclude less.");
}

/* A rotation taken from another model may not suit this one's heads. */
static bool check_result(const tk_plan *plan, tk_report *report)
{
    tk_header *header = tk_plan_header(plan, report);
    tk_report *found = header ? tk_report_begin(report) : NULL;
    tk_rotation *rotation = found ? tk_rotation_read(header, found) : NULL;
    bool ok = rotation != NULL;
    tk_rotation_free(rotation);
    tk_report_end(ok ? NULL : report, found);
    tk_header_free(header);
    return ok;
}

static bool fold_step(tk_step *step, const tk_basis *basis, tk_report *report)
{
    if (step->fold.block > 0)
        return refuse_second_rotation(step, report);
    step->fold = *basis;
    step->is_typed = false;
    step->importance = NULL; /* it was for the columns before they were rotated */
    return true;
}

static bool fold(tk_plan *plan, const tk_header *planned, const void *options, tk_report *report)
{
    folding f = {plan, planned, tk_hyperparameters_read(planned), options, .report = report};
    if (!check_foldable(plan, planned, f.options, report) ||
        !tk_selection_check_in(f.options->exclude, planned, tk_plan_path(plan), report) ||
        !(f.rotation = tk_plan_adopt(plan, tk_rotation_new(planned, report), report)) ||
        !build_rotation(&f))
        return false;
    f.rotation->version =
        f.rotation->embedding && !tk_header_tensor(planned, TK_OUTPUT_HEAD) ? 2 : 1;
    for (size_t i = 0; i < plan->step_count; i++) {
        tk_basis basis = tk_rotation_basis(f.rotation, &planned->tensors[i]);
        if (basis.block > 0 && !fold_step(&plan->steps[i], &basis, report))
            return false;
    }
    return tk_rotation_write(f.rotation, plan->keys, report) && check_result(plan, report);
}

bool tk_plan_fold(tk_plan *plan, const tk_fold_options *options, tk_report *report)
{
    return tk_plan_apply(plan, fold, options, report);
}
