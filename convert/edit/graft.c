/* The planner that grafts tensors from another file, the donor.
 *
 * Ordinary layers keep their numbers, and the donor's MTP layers are renumbered to follow the
 * model's last ordinary one. A folded tensor stays folded if the model's rotation would give it the
 * same basis, and is then added to the rotation's lists. Otherwise it is unfolded, as is every
 * tensor of an MTP layer. */
#include "convert/edit/edit.h"

#include "convert/edit/update_keys.h"
#include "convert/plan/bases.h"
#include "convert/plan/planner.h"
#include "convert/quantize/choose.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "hadamard/keys.h"
#include "model/family.h"
#include "model/names.h"

#include <inttypes.h>

typedef struct grafting {
    tk_plan *plan;
    const tk_graft_options *options;
    const char *path; /* of the donor */
    const tk_header *donor;
    tk_hyperparameters model, donor_model;
    const tk_rotation *donor_rotation;
    uint64_t donor_mtp; /* the number of its first MTP layer */

    const tk_header *before;     /* the planned header before the graft */
    tk_rotation *rotation;       /* of `before`; NULL if it is faulty */
    uint64_t layers, mtp_layers; /* `layers` counts only the ordinary ones */
    size_t unfolded;
    tk_buffer listings;
    tk_report *report;
} grafting;

/* Reads the model's rotation as if the listed tensors that only the donor has were in place, since
 * the graft may be what restores them. */
static bool read_own_rotation(grafting *g)
{
    static const char *const lists[] = {TK_KEY_WEIGHT_NAMES, TK_KEY_INVERSE_NAMES};
    tk_header *whole = tk_header_copy(g->before, g->report);
    bool ok = whole != NULL;
    for (size_t i = 0; ok && i < TK_COUNT(lists); i++) {
        const tk_value *list = tk_header_get(g->before, lists[i]);
        if (!tk_value_is_array_of(list, TK_VALUE_STRING))
            continue;
        for (tk_value rest = *list, name; ok && tk_value_next(&rest, &name);) {
            const tk_tensor *spare = tk_header_tensor_named(g->donor, &name);
            if (spare && !tk_header_tensor(whole, spare->name))
                ok = tk_header_add_tensor(whole, spare, g->report);
        }
    }
    ok = ok && tk_rotation_peek(whole, &g->rotation, NULL, g->report) &&
         (!g->rotation || tk_plan_adopt(g->plan, g->rotation, g->report));
    tk_header_free(whole);
    return ok;
}

/* Passes on the warnings about the donor's rotation, except that of a folded MTP layer, which the
 * graft unfolds. */
static bool read_donor_rotation(grafting *g)
{
    tk_report *found = tk_report_begin(g->report);
    if (!found)
        return false;
    g->donor_rotation = tk_plan_adopt(g->plan, tk_rotation_read(g->donor, found), found);
    for (size_t i = 0; g->donor_rotation && i < tk_report_size(found); i++) {
        const tk_finding *warning = tk_report_at(found, i);
        if (strcmp(warning->code, "hadamard.mtp_folded") != 0)
            tk_quote(g->report, TK_WARNING, warning->code,
                     tk_label_format("In the donor %.180s: ", g->path).text, warning);
    }
    if (!g->donor_rotation && !tk_report_blames_environment(found))
        tk_error(found, "graft.basis_unknown", tk_nowhere(),
                 "The rotation of %s cannot be read, so the basis of its tensors is unknown. "
                 "Repair that file first.",
                 g->path);
    tk_report_end(g->donor_rotation ? NULL : g->report, found);
    return g->donor_rotation != NULL;
}

/* Compares only the keys that both have, since a file of loose tensors may have none. A drafter
 * takes tensors from its target, whose architecture differs. */
static void compare_with_donor(const grafting *g)
{
    static const struct {
        const char *key, *what;
    } keys[] = {{TK_KEY_ARCHITECTURE, "architecture"}, {TK_KEY_TOKENS, "vocabulary"}};
    bool borrows = tk_architecture_can(tk_architecture_of(g->before), TK_IS_DRAFTER);
    for (size_t i = 0; i < TK_COUNT(keys); i++) {
        const tk_value *ours = tk_header_get(g->before, keys[i].key),
                       *theirs = tk_header_get(g->donor, keys[i].key);
        if (ours && theirs && !tk_value_equal(ours, theirs) && !(i == 0 && borrows))
            tk_error_unless_allowed(
                g->report, g->plan->allows_errors, "graft.other_model", tk_at_key(keys[i].key),
                "%s has another %s than the model, so its tensors were trained for another, and "
                "the result will probably talk nonsense. Graft from an edition of the same model.",
                g->path, keys[i].what);
    }
}

static bool check_donor(grafting *g)
{
    uint64_t ours = g->model.width, theirs = g->donor_model.width;
    if (ours && theirs && ours != theirs)
        return TK_FAIL(g->report, "graft.foreign", tk_nowhere(),
                       "%s has the width %" PRIu64 " and the model %" PRIu64
                       ", so its tensors do not fit. Graft from an edition of the same model.",
                       g->path, theirs, ours);
    compare_with_donor(g);
    return read_donor_rotation(g) &&
           tk_selection_check(g->options->only, g->options->donor, g->report);
}

/* UINT64_MAX if there is none. The keys of a file of loose tensors may not tell, so this also goes
 * by the "nextn." tensors that only MTP layers have. */
static uint64_t first_mtp_layer(const tk_hyperparameters *model)
{
    const tk_header *header = model->header;
    uint64_t first = UINT64_MAX, layer;
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        const char *rest = tk_name_in_layer(t->name, &layer);
        if (rest && (tk_name_about(t->name).is_mtp || tk_name_is_mtp(model, t->name)))
            first = tk_min(first, layer);
    }
    return first;
}

static bool is_wanted(const grafting *g, const tk_tensor *tensor, const char *name)
{
    return g->options->only.count ? tk_selects(g->options->only, tensor->name)
                                  : !tk_header_tensor(g->before, name);
}

/* Counts the ordinary layers that the result will have, since the MTP layers go after them. */
static bool count_layers(grafting *g)
{
    uint64_t declared = g->model.layers, layer;
    g->mtp_layers = tk_min(g->model.mtp_layers, declared);
    g->layers = declared ? declared - g->mtp_layers : g->donor_mtp;
    for (size_t i = 0; i < g->donor->tensor_count; i++) {
        const tk_tensor *t = &g->donor->tensors[i];
        if (!tk_name_in_layer(t->name, &layer) || layer < g->layers || layer >= g->donor_mtp ||
            !is_wanted(g, t, t->name))
            continue;
        if (g->mtp_layers > 0)
            return TK_FAIL(g->report, "graft.after_mtp", tk_at_tensor(t->name),
                           "%s is in an ordinary block of %s, and would come at or after the "
                           "model's MTP block. Drop that first, and graft it back afterwards.",
                           t->name, g->path);
        g->layers = layer + 1;
    }
    return true;
}

/* Whether the model's rotation, if it listed the tensor, would give it this basis. */
static bool shares_basis(const grafting *g, const tk_tensor *tensor, const tk_basis *basis,
                         bool *shares)
{
    tk_rotation *ours = g->rotation;
    if (!ours || ours->version == 0 ||
        (ours->sign_count > 0 && !tk_rotation_signs(ours, basis->width)))
        return true;
    ours->embedding = true;
    if (!tk_rotation_add_weight(ours, tensor->name, g->report))
        return false;
    tk_basis would_be = tk_rotation_basis(ours, tensor);
    *shares = tk_basis_equal(&would_be, basis);
    return true;
}

static bool graft_tensor(grafting *g, const tk_tensor *tensor, const char *name, bool is_mtp)
{
    tk_basis basis = tk_rotation_basis(g->donor_rotation, tensor);
    bool stays_folded = false;
    if (basis.block && !is_mtp && !shares_basis(g, tensor, &basis, &stays_folded))
        return false;
    tk_step *step = tk_plan_add(g->plan, tensor, g->report);
    if (!step || !tk_step_know_basis(g->plan, step, &basis, g->report))
        return false;
    step->name = name;
    if (basis.block && !stays_folded) {
        step->unfold = basis;
        step->layout = NULL;
        step->is_typed = true;
        step->encoding.type = g->options->type ? g->options->type : tk_float_type_for(tensor->type);
        g->unfolded++;
    }
    const tk_tensor *replaced = tk_header_tensor(g->before, name);
    if (replaced) {
        step->shard = replaced->shard;
        g->plan->steps[replaced - g->before->tensors] = g->plan->steps[--g->plan->step_count];
    }
    tk_listing listing = {name, stays_folded ? name : NULL, stays_folded};
    return tk_buffer_append(&g->listings, &listing, sizeof listing, g->report);
}

static bool graft_tensors(grafting *g)
{
    for (size_t i = 0; i < g->donor->tensor_count; i++) {
        const tk_tensor *tensor = &g->donor->tensors[i];
        uint64_t layer;
        bool is_mtp = tk_name_in_layer(tensor->name, &layer) && layer >= g->donor_mtp;
        const char *name = !is_mtp ? tensor->name
                                   : tk_move_to_layer(g->plan, tensor->name,
                                                      g->layers + layer - g->donor_mtp, g->report);
        if (!name)
            return false;
        if (!is_wanted(g, tensor, name))
            continue;
        if (is_mtp)
            g->mtp_layers = tk_max(g->mtp_layers, layer - g->donor_mtp + 1);
        if (!graft_tensor(g, tensor, name, is_mtp))
            return false;
    }
    return g->listings.size > 0 || TK_FAIL(g->report, "graft.nothing", tk_nowhere(),
                                           "%s has no tensor that the model lacks." TK_CURE
                                           "To replace some, name them with --only.",
                                           g->path);
}

static bool graft(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    const tk_graft_options *options = given;
    const tk_model *donor = options->donor;
    grafting g = {.plan = plan,
                  .options = options,
                  .path = tk_file_path(donor->shards[0].file),
                  .donor = donor->header,
                  .before = planned,
                  .model = tk_hyperparameters_read(planned),
                  .donor_model = tk_hyperparameters_read(donor->header),
                  .report = report};
    g.donor_mtp = first_mtp_layer(&g.donor_model);
    bool ok = tk_plan_protect_model(plan, donor, report) && tk_model_check_data(donor, report) &&
              check_donor(&g) && read_own_rotation(&g) && count_layers(&g) && graft_tensors(&g) &&
              tk_update_lists(plan, &g.listings, report) &&
              tk_update_layer_counts(plan, g.layers + g.mtp_layers, g.mtp_layers, report);
    if (ok && g.unfolded > 0)
        tk_note(report, "graft.unfolded", tk_nowhere(),
                "%zu tensor%s of %s had to be unfolded, being in an MTP block or in a basis that "
                "no valid rotation of the model declares." TK_CURE
                "--type chooses how to store them.",
                g.unfolded, tk_plural(g.unfolded), g.path);
    tk_buffer_free(&g.listings);
    return ok;
}

bool tk_plan_graft(tk_plan *plan, const tk_graft_options *options, tk_report *report)
{
    return tk_plan_apply(plan, graft, options, report);
}
