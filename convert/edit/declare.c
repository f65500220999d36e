/* Copying the rotation keys of another pack, without changing a weight.
 *
 * That is right only if the weights are folded as the pack's are. So a few rows of each tensor are
 * compared with the pack's tensor of that name, and where they show which basis the tensor is in,
 * its step records that. tk_plan_vet later checks the new keys against those bases. */
#include "convert/edit/edit.h"

#include "convert/plan/bases.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "quant/source.h"

#include <math.h>

/* Rows count as the same above this. Rows in different bases give about 0, and a ternary fit of the
 * same row 0.9. */
#define LEAST_COSINE 0.8

enum { SAMPLE_WEIGHTS = 4096 };

typedef struct declaring {
    tk_plan *plan;
    const tk_rotation *theirs;
    tk_rotation *ours; /* NULL if it has errors */
    tk_reader *reader;
    tk_buffer floats;
    tk_report *report;
} declaring;

static double cosine(const float *a, const float *b, size_t count)
{
    double ab = 0, aa = 0, bb = 0;
    for (size_t i = 0; i < count; i++) {
        ab += (double)a[i] * b[i];
        aa += (double)a[i] * a[i];
        bb += (double)b[i] * b[i];
    }
    return aa * bb > 0 ? ab / sqrt(aa * bb) : 0;
}

static bool can_sample(const tk_tensor *tensor)
{
    return tensor->count > 0 && tensor->dims[0] <= TK_MAX_ROW && tk_can_decode(tensor->type) &&
           tk_tensor_fits(tensor, tensor->type, tensor->layout) &&
           (tensor->provider || tensor->position + tensor->size <= tk_file_size(tensor->file));
}

/* If the rows agree once each is unfolded by its own keys, the step's present keys are right. If
 * they agree as stored and the step is declared plain, it is in the pack's basis. Rows that agree
 * as stored under two valid rotations do not tell which is right. */
static bool find_basis(declaring *d, tk_step *step, const tk_tensor *tensor, const tk_tensor *other)
{
    tk_basis theirs = tk_rotation_basis(d->theirs, other);
    tk_basis ours =
        d->ours ? tk_rotation_basis(d->ours, tensor) : (tk_basis){.width = theirs.width};
    size_t rows = tk_min(tk_divide_up(SAMPLE_WEIGHTS, ours.width), tk_tensor_rows(other)),
           count = rows * ours.width;
    float *a = tk_buffer_scratch(&d->floats, 3 * count * sizeof *a, d->report);
    if (!a || !tk_read_floats(d->reader, step->source, 0, count, a, d->report) ||
        !tk_read_floats(d->reader, other, 0, count, a + count, d->report))
        return false;
    double as_stored = cosine(a, a + count, count);
    tk_unfold_rows(&ours, a, rows, a + 2 * count);
    tk_unfold_rows(&theirs, a + count, rows, a + 2 * count);
    double as_plain = cosine(a, a + count, count);
    if (as_plain > fmax(as_stored, LEAST_COSINE))
        return tk_step_know_basis(d->plan, step, &ours, d->report);
    return !(as_stored > LEAST_COSINE) || ours.block > 0 ||
           tk_step_know_basis(d->plan, step, &theirs, d->report);
}

static bool find_bases(declaring *d, const tk_header *planned, const tk_model *pack)
{
    bool ok = tk_rotation_peek(planned, &d->ours, NULL, d->report) &&
              (!d->ours || tk_plan_adopt(d->plan, d->ours, d->report)) &&
              (d->reader = tk_reader_new(d->report));
    for (size_t i = 0; ok && !pack->id42_is_ambiguous && i < planned->tensor_count; i++) {
        tk_step *step = &d->plan->steps[i];
        const tk_tensor *tensor = &planned->tensors[i],
                        *other = tk_header_tensor(pack->header, tensor->name);
        if (other && tk_tensor_same_shape(tensor, other) && !tk_step_rotates(step) &&
            !step->source_basis && tk_rotation_lists(d->theirs, other->name) &&
            can_sample(step->source) && can_sample(other))
            ok = find_basis(d, step, tensor, other);
    }
    tk_reader_free(d->reader);
    tk_buffer_free(&d->floats);
    return ok;
}

/* Whether `other` has every rotation key of `header`. */
static bool covers(const tk_header *other, const tk_header *header)
{
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        if (tk_starts_with(key->name, TK_ROTATION_PREFIX) && !tk_header_get(other, key->name))
            return false;
    return true;
}

static bool declare_like(tk_plan *plan, const tk_header *planned, const void *options,
                         tk_report *report)
{
    const tk_model *pack = options;
    const tk_header *from = pack->header;
    const char *path = tk_file_path(pack->shards[0].file);
    const tk_rotation *rotation = tk_plan_adopt(plan, tk_rotation_read(from, report), report);
    if (!rotation || rotation->version == 0)
        return TK_FAIL(report, "edit.no_rotation", tk_nowhere(),
                       "%s has no valid rotation to copy. Name a folded pack of the same model.",
                       path);
    if (!find_bases(&(declaring){plan, rotation, .report = report}, planned, pack))
        return false;
    if (!covers(from, plan->keys) || !covers(plan->keys, from))
        tk_header_remove_prefix(plan->keys, TK_ROTATION_PREFIX);
    for (const tk_key *key = from->keys; key < from->keys + from->key_count; key++)
        if (tk_starts_with(key->name, TK_ROTATION_PREFIX) &&
            !tk_header_set(plan->keys, key->name, &key->value, report))
            return false;
    tk_note(report, "edit.declared", tk_nowhere(),
            "The rotation of %s was declared, and no weight was changed. That is right only if "
            "they were folded in the same way." TK_CURE "Test the result with gguf-verify --run.",
            path);
    return tk_plan_protect_model(plan, pack, report);
}

bool tk_plan_declare_like(tk_plan *plan, const tk_model *pack, tk_report *report)
{
    return tk_plan_apply(plan, declare_like, pack, report);
}
