/* Written files carry these digests, so what goes into them, and in which order, must not change.
 */
#include "convert/plan/planner.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "verify/digest/hashing.h"

#include <inttypes.h>
#include <xxhash.h>

enum { SAMPLE_BYTES = 512 };

static bool changes_anything(const tk_plan *plan)
{
    const tk_header *input = plan->model->header, *keys = plan->keys;
    bool changes = plan->step_count != input->tensor_count || keys->key_count != input->key_count;
    for (size_t i = 0; !changes && i < plan->step_count; i++) {
        const tk_step *step = &plan->steps[i];
        changes = step->source != &input->tensors[i] || step->name != step->source->name ||
                  step->layout != step->source->layout || tk_step_converts(step) ||
                  step->clears_scales;
    }
    for (size_t i = 0; !changes && i < keys->key_count; i++)
        changes = !tk_value_equal(&keys->keys[i].value, tk_header_get(input, keys->keys[i].name));
    return changes;
}

static void mix(uint64_t *digest, const void *bytes, size_t size)
{
    *digest = XXH3_64bits_withSeed(bytes, size, *digest);
}

static void mix_basis(uint64_t *digest, const tk_basis *basis)
{
    const uint64_t sizes[] = {basis->block, basis->key_heads, basis->repeats};
    mix(digest, sizes, sizeof sizes);
    mix(digest, basis->signs, basis->signs ? basis->width * sizeof *basis->signs : 0);
}

/* Samples the middle, since fine-tuning often leaves the first rows of a vocabulary as they were.
 */
static bool mix_source(uint64_t *digest, const tk_tensor *source, tk_report *report)
{
    uint8_t bytes[SAMPLE_BYTES];
    size_t size = tk_min(source->size, sizeof bytes);
    tk_tensor stored = *source;
    stored.big_endian = false;
    if (!tk_tensor_read(&stored, (source->size - size) / 2, bytes, size, report))
        return false;
    mix(digest, bytes, size);
    return true;
}

static bool mix_step(uint64_t *digest, const tk_step *step, tk_report *report)
{
    const tk_tensor *source = step->source;
    const uint64_t choices[] = {source->type,          step->encoding.type,
                                step->encoding.method, step->fallback.type,
                                step->fallback.method, step->layout ? step->layout->id : 0,
                                step->shard,           step->clears_scales};
    mix(digest, step->name, strlen(step->name));
    mix(digest, choices, sizeof choices);
    mix_basis(digest, &step->unfold);
    mix_basis(digest, &step->fold);
    if (step->importance)
        mix(digest, step->importance, source->count / source->dims[1] * sizeof *step->importance);
    return source->size == 0 || mix_source(digest, source, report);
}

/* An input that is a pipe has no size or time, and counts by its samples alone. */
static void mix_inputs(uint64_t *digest, const tk_buffer *inputs)
{
    mix(digest, TK_VERSION, strlen(TK_VERSION));
    for (size_t i = 0; i < inputs->size / sizeof(char *); i++) {
        tk_status s;
        if (tk_path_status(((const char **)inputs->data)[i], &s) == 0 && s.kind == TK_NODE_FILE)
            mix(digest, (uint64_t[]){s.size, (uint64_t)s.written}, 2 * sizeof(uint64_t));
    }
}

bool tk_plan_digest(const tk_plan *plan, bool is_local, uint64_t *digest, tk_report *report)
{
    *digest = plan->target;
    for (const tk_key *key = plan->keys->keys; key < plan->keys->keys + plan->keys->key_count;
         key++) {
        mix(digest, key->name, strlen(key->name));
        mix(digest, key->value.data, key->value.size);
    }
    for (size_t i = 0; i < plan->step_count; i++)
        if (!mix_step(digest, &plan->steps[i], report))
            return false;
    if (is_local)
        mix_inputs(digest, &plan->inputs);
    return true;
}

bool tk_name_weights(const tk_model *model, const tk_header *header, tk_label *name, tk_work *work,
                     tk_report *report)
{
    tk_digest digest;
    tk_work_begin(work, "hashing", tk_model_size(model));
    bool ok = tk_hash_weights(header, &digest, NULL, work, report);
    if (ok)
        *name = tk_label_format("%s:%s", tk_digest_name(TK_DIGEST_WEIGHTS), digest.text);
    return ok;
}

bool tk_plan_name_weights(const tk_plan *plan, tk_label *name, tk_work *work, tk_report *report)
{
    tk_header *merged = tk_header_copy(plan->model->header, report);
    for (const tk_step *step = plan->steps; merged && step < plan->steps + plan->step_count;
         step++) {
        const tk_tensor *own =
            step->unmerged ? tk_header_tensor(merged, step->unmerged->name) : NULL;
        if (own) {
            tk_tensor *place = &merged->tensors[own - merged->tensors];
            *place = *step->source;
            place->name = step->unmerged->name;
        }
    }
    bool ok = merged && tk_name_weights(plan->model, merged, name, work, report);
    tk_header_free(merged);
    return ok;
}

bool tk_plan_mark_job(tk_plan *plan, tk_report *report)
{
    tk_label *mark = &plan->job;
    uint64_t digest;
    *mark = (tk_label){""};
    if (plan->shard_count == 1 || !changes_anything(plan))
        return true;
    if (!tk_plan_digest(plan, false, &digest, report))
        return false;
    *mark = tk_label_format("%016" PRIx64, digest);
    return true;
}
