#include "convert/plan/bases.h"

#define KEYS_CURE                                                                                  \
    TK_CURE "Leave the keys that describe the rotation as they are. To change it, use "            \
            "gguf-hadamard unfold and then fold."

bool tk_step_know_basis(tk_plan *plan, tk_step *step, const tk_basis *basis, tk_report *report)
{
    step->source_basis = (void *)tk_arena_copy(&plan->arena, basis, sizeof *basis, report);
    return step->source_basis != NULL;
}

static bool knows_basis(const tk_step *step)
{
    return tk_step_rotates(step) || step->source_basis;
}

/* The basis of the result, if knows_basis. The `fold` of a step that only unfolds is the plain
 * basis. */
static tk_basis known_basis(const tk_step *step)
{
    return tk_step_rotates(step) || !step->source_basis ? step->fold : *step->source_basis;
}

static const char *describe_difference(const tk_basis *real, const tk_basis *declared)
{
    if (real->block == 0 || declared->block == 0)
        return real->block ? "folded, but declared as plain" : "plain, but declared as folded";
    if (real->block != declared->block)
        return "folded with another block size than is declared";
    return real->repeats != declared->repeats || real->key_heads != declared->key_heads
               ? "folded with another order of heads than is declared"
               : "folded with other signs than are declared";
}

static bool check_known(const tk_plan *plan, const tk_header *planned, const tk_rotation *rotation,
                        tk_report *report)
{
    const char *first = NULL, *difference = NULL;
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        tk_basis real = known_basis(&plan->steps[i]);
        tk_basis declared = tk_rotation_basis(rotation, &planned->tensors[i]);
        if (knows_basis(&plan->steps[i]) && !tk_basis_equal(&real, &declared) && count++ == 0) {
            first = plan->steps[i].name;
            difference = describe_difference(&real, &declared);
        }
    }
    return count == 0 ||
           TK_FAIL(report, "convert.wrong_basis", tk_at_tensor(first),
                   "The keys would be wrong for %zu tensor%s, so runtimes would compute "
                   "nonsense: %s is %s." KEYS_CURE,
                   count, tk_plural(count), first, difference);
}

/* Whether the change is one that the warnings about a suspect rotation advise: declaring a low-bit
 * tensor as folded, or adding the order of its heads. */
static bool answers_suspicion(const tk_tensor *tensor, tk_basis from, const tk_basis *to)
{
    if (from.block == 0)
        return tk_type_is_low_bit(tensor->type);
    if (from.repeats > 0)
        return false;
    from.key_heads = to->key_heads;
    from.repeats = to->repeats;
    return tk_basis_equal(&from, to);
}

/* `old` is NULL if the input's keys have errors. Then any declaration may be the repair. */
static void check_unknown(const tk_plan *plan, const tk_header *planned, const tk_rotation *old,
                          bool is_suspect, const tk_rotation *now, tk_report *report)
{
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        const tk_step *step = &plan->steps[i];
        if (knows_basis(step) || tk_step_is_graft(plan, step))
            continue;
        tk_basis to = tk_rotation_basis(now, &planned->tensors[i]);
        tk_basis from = old ? tk_rotation_basis(old, step->source) : to;
        bool differs = !tk_basis_equal(&from, &to) &&
                       !(is_suspect && answers_suspicion(step->source, from, &to));
        if ((differs || (!old && now->version == 0)) && count++ == 0)
            first = step->name;
    }
    if (count > 0 && now->version == 0)
        tk_error(report, "edit.rotation_removed", tk_nowhere(),
                 "The result declares no rotation. If a weight is still folded, runtimes "
                 "compute nonsense." TK_CURE "To get a plain model, use gguf-hadamard unfold.");
    else if (count > 0)
        tk_error(
            report, "edit.basis_changed", tk_at_tensor(first),
            "The keys now declare another rotation for %zu tensor%s, from %s on, but no "
            "weight was rotated: unless the old keys were wrong, runtimes compute nonsense." TK_CURE
            "To change a rotation, use gguf-hadamard unfold and then fold.",
            count, tk_plural(count), first);
}

void tk_check_bases(const tk_plan *plan, const tk_header *planned, tk_report *report)
{
    tk_rotation *old = NULL, *now = NULL;
    bool is_suspect;
    if (tk_rotation_peek(plan->model->header, &old, &is_suspect, report) &&
        tk_rotation_peek(planned, &now, NULL, report) && now &&
        check_known(plan, planned, now, report))
        check_unknown(plan, planned, old, is_suspect, now, report);
    tk_rotation_free(old);
    tk_rotation_free(now);
}

bool tk_require_known_bases(const tk_plan *plan, tk_report *report)
{
    bool knows_any = false, knows_folded = false;
    for (size_t i = 0; i < plan->step_count; i++) {
        knows_any |= knows_basis(&plan->steps[i]);
        knows_folded |= known_basis(&plan->steps[i]).block > 0;
    }
    if (!knows_any || plan->allows_errors)
        return true;

    /* Plain tensors may join a model whose keys have errors, but folded ones need them right. */
    tk_header *planned = tk_plan_header(plan, report);
    tk_rotation *rotation = NULL;
    bool ok = planned && tk_rotation_peek(planned, &rotation, NULL, report);
    if (ok && rotation)
        ok = check_known(plan, planned, rotation, report);
    else if (ok && knows_folded)
        ok = TK_FAIL(
            report, "convert.wrong_basis", tk_nowhere(),
            "Some tensors are folded, but the rotation's keys would have errors." KEYS_CURE);
    tk_rotation_free(rotation);
    tk_header_free(planned);
    return ok;
}
